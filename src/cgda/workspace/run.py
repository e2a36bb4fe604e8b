"""`cgda run`: bringing folds up to date, one run at a time in a workspace."""

import contextlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import psutil
from filelock import FileLock, Timeout

from cgda.config import params
from cgda.errors import CgdaError
from cgda.pipeline.dvc.parameters import OVERRIDES
from cgda.pipeline.dvc.repo import reproduce
from cgda.pipeline.dvc.worker import delegate
from cgda.pipeline.layout import PARAMS, PRIVATE
from cgda.progress import console
from cgda.workspace.upgrade import upgrade

EVERY_FOLD = "all"


def run(
    workspace: Path, fold: str, changes: Mapping[str, Any], overrides: Mapping[str, Any] | None = None
) -> list[str]:
    """Bring one fold, or all, up to date, and return the folds. `changes` go into params.yaml; `overrides` do not."""
    params.read_document(workspace / PARAMS)
    with contextlib.chdir(workspace), _our_turn():
        upgrade()
        if changes:
            params.update(PARAMS, changes)
        config = params.load(PARAMS, overrides)
        os.environ[OVERRIDES] = json.dumps(overrides or {})
        if fold == EVERY_FOLD:
            reproduce("publish")
            return list(config.folds)
        if fold not in config.folds:
            raise CgdaError(f"There is no fold {fold!r} in {workspace / PARAMS}. Use one of {', '.join(config.folds)}.")
        reproduce(f"report@{fold}")
        delegate("publish", fold, psutil.Process())
        return [fold]


def _our_turn() -> contextlib.AbstractContextManager[Any]:
    """Folds share their first stages, which DVC would refuse to run twice at once."""
    lock = FileLock(PRIVATE / "locks" / "workspace")
    try:
        return lock.acquire(blocking=False)
    except Timeout:
        console.print("Waiting for another run in this workspace to finish.")
        return lock.acquire()
