"""The files that params.yaml names: checking where they lie, and hashing them so that stages can depend on them."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

from cgda.config.params import flatten
from cgda.config.schema import Config
from cgda.data.files import walk
from cgda.data.layout import root_of
from cgda.errors import CgdaError
from cgda.pipeline.layout import OUTPUTS, PATH_KEYS, user_path
from cgda.storage import digest

DATASET_KEYS = ("data.path", "data.unlabelled")
MUST_EXIST = (*DATASET_KEYS, "data.corrections", "split.file")  # the others may be a hub's or an architecture's name


def check_paths(config: Config) -> None:
    if config.data.path is None and config.source.name == "own":
        raise CgdaError("params.yaml names no data. Set data.path to your dataset.")
    for key, path in _named(config):
        for output in OUTPUTS:
            if path.resolve().is_relative_to(output.resolve()):
                raise CgdaError(f"{key}: {path} lies in {output}/, which the pipeline overwrites. Move it elsewhere.")
        if key in MUST_EXIST and not path.exists():
            raise CgdaError(f"{key}: {path} does not exist. Correct it in params.yaml.")
        if key in DATASET_KEYS and Path.cwd().samefile(root_of(path)):
            raise CgdaError(f"{key} lies at the workspace's top, so outputs would be read as data. Move it into data/.")


def file_hashes(config: Config) -> dict[str, list[str]]:
    """A hash of each file or dataset, by the key that names it."""
    hashes: dict[str, list[str]] = {}
    for key, path in _named(config):
        if key in DATASET_KEYS or path.is_file():
            hashes.setdefault(key, []).append(_listing(path) if key in DATASET_KEYS else _content(path))
    return hashes


def _named(config: Config) -> Iterator[tuple[str, Path]]:
    values = dict(flatten(config.model_dump()))
    for key in PATH_KEYS:
        for name in filter(None, values[key] if isinstance(values[key], tuple) else [values[key]]):
            paths = dict.fromkeys(user_path(name.replace("{fold}", fold)) for fold in config.folds)
            yield from ((key, path) for path in paths)


def _listing(path: Path) -> str:
    """Sizes and times only: the next stage reads the content, and its output changes only if that has."""
    states = [(str(file), file.stat()) for file in walk(root_of(path)) if file.exists()]
    return digest([(name, state.st_size, state.st_mtime_ns, state.st_ctime_ns) for name, state in states])


def _content(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
