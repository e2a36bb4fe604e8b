"""Hashes of the files that params.yaml names, so that stages depend on them wherever they lie."""

import hashlib
from pathlib import Path

from cgda.config.schema import Config
from cgda.data.files import walk
from cgda.data.layout import root_of
from cgda.errors import CgdaError
from cgda.pipeline.layout import detections_path, user_path
from cgda.storage import digest


def file_hashes(config: Config) -> dict[str, object]:
    return {
        "dataset": [_listing(user_path(name)) for name in (config.data.path, config.data.unlabelled) if name],
        "corrections": [_content(user_path(file), "data.corrections") for file in config.data.corrections],
        "split": config.split.file and _content(user_path(config.split.file), "split.file"),
        "detector": _content(user_path(config.detector.model or "")),
        "weights": _content(user_path(config.train.weights or "")),
        "recommended_weights": _content(user_path(config.recommended.weights or "")),
        "detections": [_content(path) for fold in config.folds if (path := detections_path(config, fold))],
    }


def _listing(path: Path) -> str:
    """Sizes and times only: the next stage reads the content, and its output changes only if that has."""
    states = [(str(file), file.stat()) for file in walk(root_of(path)) if file.exists()]
    return digest([(name, state.st_size, state.st_mtime_ns, state.st_ctime_ns) for name, state in states])


def _content(path: Path, required_by: str | None = None) -> str | None:
    if not path.is_file():
        if required_by:
            raise CgdaError(f"{required_by}: {path} does not exist. Correct it in params.yaml.")
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
