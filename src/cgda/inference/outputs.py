"""An output replaces only an earlier output of its own kind, so that a slip of the hand destroys nothing."""

import mmap
import re
from collections.abc import Iterable
from pathlib import Path

from cgda.errors import CgdaError


def check_output(path: Path, option: str, signature: bytes) -> None:
    """Refuse `path` if something is there without `signature`, a pattern that only this kind of output holds."""
    if path.exists() and not (path.is_file() and _is_empty_or_holds(path, signature)):
        raise CgdaError(
            f"{option} would overwrite {path}, which is not an earlier output of this command. "
            "Choose another name, or remove it yourself."
        )


def _is_empty_or_holds(path: Path, signature: bytes) -> bool:
    if not path.stat().st_size:  # as mktemp leaves it
        return True
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return bool(re.search(signature, content))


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
