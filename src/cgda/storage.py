"""Files that are either whole or absent, and the version of the formats that we store."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cgda.errors import CgdaError

FORMAT = 2  # the newest that we read


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary path that takes the place of `path` once the block has succeeded."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=1, ensure_ascii=False, allow_nan=False) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def write_versioned(path: Path, description: dict[str, Any], version: int = 1) -> None:
    """`version` is the oldest format that holds all of the description."""
    write_json(path, {"format": version, **description})


def read_versioned(path: Path) -> dict[str, Any]:
    """The description in a model's or a pool's JSON file, unless a newer release wrote it."""
    try:
        description = read_json(path)
        version = int(description.pop("format"))
    except (OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError, OverflowError) as error:
        raise CgdaError(f"{path} is missing or damaged ({error}). Copy the whole folder again.") from None
    if version > FORMAT:
        raise CgdaError(f"{path} has format version {version}, and this cgda reads up to {FORMAT}. Upgrade cgda.")
    return description


def digest(value: Any) -> str:
    """A short hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]
