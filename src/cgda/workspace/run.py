"""`cgda run`: DVC's reproduction without its chatter, one run at a time in a workspace."""

import contextlib
import logging
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import psutil
from filelock import FileLock, Timeout
from yaml import YAMLError

from cgda.config import params
from cgda.errors import CgdaError
from cgda.pipeline.dvc.stage import read_yaml
from cgda.pipeline.dvc.worker import delegate
from cgda.pipeline.layout import PARAMS, PRIVATE
from cgda.progress import console

EVERY_FOLD = "all"


def run(workspace: Path, fold: str, changes: Mapping[str, Any]) -> list[str]:
    """Bring one fold, or all, up to date. Returns the folds."""
    params.load(workspace / PARAMS)
    with contextlib.chdir(workspace), _our_turn():
        if changes:
            params.update(PARAMS, changes)
        config = params.load(PARAMS)
        if fold == EVERY_FOLD:
            _reproduce("publish")
            return list(config.folds)
        if fold not in config.folds:
            raise CgdaError(f"There is no fold {fold!r} in {workspace / PARAMS}. Use one of {', '.join(config.folds)}.")
        _reproduce(f"report@{fold}")
        delegate("publish", fold, psutil.Process())
        return [fold]


def match_dvc_to_git(workspace: Path) -> None:
    """DVC refuses to work without git unless it is told to."""
    from dvc.config import Config

    with Config(str(workspace / ".dvc"), validate=False).edit("local", validate=False) as local:
        if (workspace / ".git").exists():
            local["core"].pop("no_scm", None)
        else:
            local["core"]["no_scm"] = True


def _our_turn() -> contextlib.AbstractContextManager[Any]:
    """Folds share their first stages, which DVC would refuse to run twice at once."""
    lock = FileLock(PRIVATE / "locks" / "workspace")
    try:
        return lock.acquire(blocking=False)
    except Timeout:
        console.print("Waiting for another run in this workspace to finish.")
        return lock.acquire()


def _drop_torn_state() -> None:
    """DVC rewrites these in place, so a kill or a full disk can cut them short. Its run cache rebuilds the lock."""
    from dvc.schema import COMPILED_LOCKFILE_SCHEMA
    from voluptuous import Invalid

    for path, check in ((Path("dvc.lock"), COMPILED_LOCKFILE_SCHEMA), (Path(".dvc/tmp/rwlock"), dict)):
        try:
            if path.exists():
                check(read_yaml(path))
        except (YAMLError, Invalid, TypeError):
            path.unlink()


def _reproduce(target: str) -> None:
    from dvc.exceptions import DvcException
    from dvc.repo import Repo
    from dvc.stage.exceptions import StageCmdFailedError

    match_dvc_to_git(Path())
    _drop_torn_state()
    logging.getLogger("dvc").setLevel(logging.ERROR)
    # dvc.yaml says `python`, which must be this one even where its environment is not activated.
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', '')}"
    try:
        with Repo() as repo:
            repo.reproduce([target])
    except DvcException as error:
        cause = error.__cause__ or error
        if isinstance(cause, StageCmdFailedError):  # the stage has said why
            raise CgdaError("The run stopped. The same command carries on from here.") from None
        raise CgdaError(f"DVC: {error}" + (f": {cause}" if cause is not error else "")) from None
