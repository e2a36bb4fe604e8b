"""List and read a user's files. Standard library only, so that importing it costs nothing."""

import logging
import os
from collections import deque
from pathlib import Path

from cgda.data import limits
from cgda.errors import CgdaError

WORKSPACE_FILES = {"dvc.yaml", "params.yaml"}

logging.getLogger("bs4").addHandler(logging.NullHandler())  # it takes an empty file for a damaged one


def walk(folder: Path) -> list[Path]:
    """Every file under `folder`, sorted, without hidden files, __MACOSX and cgda workspaces.

    Links are followed, because people link image folders and DVC links files. Each folder is visited once, by its
    shortest route, and a link back to a folder above `folder` is not followed.
    """
    found: list[str] = []
    seen = {str(place) for place in (folder.resolve(), *folder.resolve().parents)}
    queue = deque([(str(folder), 0)])
    while queue:
        current, depth = queue.popleft()
        if depth > limits.NESTING:
            raise CgdaError(f"{folder}: folders are nested more than {limits.NESTING} deep. Flatten them.")
        entries = _entries(current)
        if depth and {entry.name for entry in entries} >= WORKSPACE_FILES:
            continue
        for entry in entries:
            if entry.is_file() or (entry.is_symlink() and not Path(entry).exists()):  # broken links get reported
                found.append(entry.path)
            elif entry.is_dir() and (real := os.path.realpath(entry)) not in seen:
                seen.add(real)
                queue.append((entry.path, depth + 1))
    return [Path(path) for path in sorted(found)]


def check_size(path: Path, limit: int) -> None:
    if path.stat().st_size > limit:
        raise CgdaError(f"{path}: is over the limit of {limit / limits.MEGABYTE:g} MB for its kind. Split it up.")


def read_bytes(path: Path, limit: int) -> bytes:
    """The content of a file of at most `limit` bytes."""
    try:
        check_size(path, limit)
        return path.read_bytes()
    except OSError as error:
        raise unreadable(path, error) from error


def unreadable(path: object, error: OSError) -> CgdaError:
    return CgdaError(f"{path}: cannot be read ({error.strerror}). Check the path and its permissions.")


def read_text(path: Path, limit: int) -> str:
    return decoded(path, limit)[0]


def decoded(path: Path, limit: int) -> tuple[str, str]:
    """A file's text and encoding: Unicode, or the Windows-1252 of Excel's plain CSV."""
    from bs4 import UnicodeDammit

    found = UnicodeDammit(read_bytes(path, limit), user_encodings=["utf-8", "windows-1252"])
    return found.unicode_markup or "", found.original_encoding or "utf-8"


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            visible = [entry for entry in entries if not entry.name.startswith(".") and entry.name != "__MACOSX"]
    except OSError as error:
        raise unreadable(folder, error) from error
    return sorted(visible, key=lambda entry: (entry.is_symlink(), entry.name))
