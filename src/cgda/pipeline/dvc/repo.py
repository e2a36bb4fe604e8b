"""DVC's reproduction without its chatter, and its link to git."""

import json
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import yaml

from cgda.errors import CgdaError
from cgda.pipeline.dvc.declarations import LOCK, PIPELINE, read_yaml
from cgda.storage import write_text


def reproduce(target: str) -> None:
    from dvc.exceptions import DvcException
    from dvc.repo import Repo
    from dvc.stage.exceptions import StageCmdFailedError

    link_to_git(Path())
    _drop_torn_state()
    logging.getLogger("dvc").setLevel(logging.ERROR)
    # dvc.yaml says `python`, which must be this one even where its environment is not activated.
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', '')}"
    try:
        with Repo() as repo, patch("dvc.dvcfile.modify_yaml", _modify_lock):
            repo.reproduce([target])
    except DvcException as error:
        cause = error.__cause__ or error
        if isinstance(cause, StageCmdFailedError):  # the stage has said why
            raise CgdaError("The run stopped. The same command carries on from here.") from None
        raise CgdaError(f"DVC: {error}" + (f": {cause}" if cause is not error else "")) from None


def link_to_git(workspace: Path, create: bool = False) -> None:
    """DVC compares experiments through git, and refuses to work without it unless it is told to.

    With `create`, a workspace that is in no repository, or is ignored by the one around it, gets its own.
    """
    from dvc.config import Config
    from scmrepo.exceptions import SCMError
    from scmrepo.git import Git

    try:
        with Git(workspace) as git:
            versioned = not git.is_ignored(str(workspace.resolve() / PIPELINE))
    except SCMError:
        versioned = False
    if create and not versioned:
        Git.init(str(workspace), _backend="dulwich").close()
    with Config(str(workspace / ".dvc"), validate=False).edit("local", validate=False) as local:
        if versioned or create:
            local["core"].pop("no_scm", None)
        else:
            local["core"]["no_scm"] = True


@contextmanager
def _modify_lock(path: str, fs: Any) -> Iterator[dict[str, Any]]:
    """DVC rewrites dvc.lock after every stage through a slow library that keeps comments, of which it has none.

    That took longer than most stages do.
    """
    lock = read_yaml(Path(path)) if Path(path).exists() else {}
    yield lock
    plain = json.loads(json.dumps(lock, default=str))  # DVC's entries are of its own types
    write_text(Path(path), yaml.dump(plain, Dumper=yaml.CSafeDumper, sort_keys=False, allow_unicode=True))


def _drop_torn_state() -> None:
    """DVC rewrites these in place, so a kill or a full disk can cut them short. Its run cache rebuilds the lock."""
    from dvc.schema import COMPILED_LOCKFILE_SCHEMA
    from voluptuous import Invalid

    for path, check in ((LOCK, COMPILED_LOCKFILE_SCHEMA), (Path(".dvc/tmp/rwlock"), dict)):
        try:
            if path.exists():
                check(read_yaml(path))
        except (yaml.YAMLError, Invalid, TypeError):
            path.unlink()
