"""Keeping what a command writes off what the user gave it."""

from collections.abc import Iterable
from pathlib import Path

from cgda.errors import CgdaError


def refuse_overwriting(outputs: Iterable[Path], inputs: Iterable[Path], option: str) -> None:
    """Files are compared by identity, so that neither a link nor another spelling hides one."""
    existing = {_identity(path): path for path in outputs if path.exists()}
    for path in inputs if existing else ():
        if path.exists() and (output := existing.get(_identity(path))):
            raise CgdaError(f"{option} would overwrite {output}, which is among the input files. Choose another place.")


def is_inside(path: Path, folder: Path) -> bool:
    return path.resolve().is_relative_to(folder.resolve())


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino
