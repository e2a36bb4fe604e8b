"""The files that every workspace shares with the repository's root."""

import importlib.metadata
import json
from pathlib import Path

import cgda

SHARED = ("dvc.yaml", "MLproject", ".dvcignore", ".dvc/config", ".dvc/.gitignore", ".gitignore")


def template(name: str) -> str:
    """A wheel carries the root's files; a checkout has them at its root."""
    package = Path(cgda.__file__).parent
    folder = package / "template" if (package / "template").is_dir() else package.parents[1]
    return (folder / name).read_text(encoding="utf-8")


def requirement() -> str:
    """What pip needs to install this same cgda, which is on no index."""
    try:
        origin = json.loads(importlib.metadata.distribution("cgda").read_text("direct_url.json") or "{}")
    except importlib.metadata.PackageNotFoundError:
        origin = {"url": Path(cgda.__file__).parents[2].as_uri()}
    if vcs := origin.get("vcs_info"):
        return f"cgda @ {vcs['vcs']}+{origin['url']}@{vcs['commit_id']}"
    return f"cgda @ {origin['url']}" if origin else f"cgda=={importlib.metadata.version('cgda')}"
