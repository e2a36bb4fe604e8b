"""Trained networks that outlive their stage, so that running it again for another arm does not repeat them.

DVC deletes a stage's outputs before it runs, so each network also lies in `.cgda/kept/<stage>/<its hash>/`. Beside
those, a file named after a stage's key says that they are that run's.
"""

import shutil
from pathlib import Path

from cgda.pipeline.layout import PRIVATE, WORK
from cgda.storage import read_json, write_json

KEPT = PRIVATE / "kept"


def open_for(title: str, key: str) -> Path:
    """The stage's folder. If it has run with this very key before, it is being forced, and keeps nothing."""
    folder = KEPT / title
    if _mark(title, key).exists():
        shutil.rmtree(folder)
    for earlier in folder.glob("*.json"):
        earlier.unlink()
    return folder


def keep_only(title: str, key: str, used: set[Path]) -> None:
    for folder in set((KEPT / title).glob("*/")) - used:
        shutil.rmtree(folder)
    write_json(_mark(title, key), True)


def adopt_outputs() -> None:
    """Keep the networks that DVC brought from its cache or a remote, which no stage has trained here."""
    for file in WORK.glob("*/*/*/seed*/run.json"):
        run, title = read_json(file), "@".join(file.parts[1:3])
        if run.get("kept") and not (folder := KEPT / title / run["kept"]).exists():
            partial = folder.with_suffix(".partial")
            shutil.copytree(file.parent, partial, copy_function=shutil.copyfile, dirs_exist_ok=True)
            partial.rename(folder)
            write_json(_mark(title, run["key"].partition("/")[0]), True)


def _mark(title: str, key: str) -> Path:
    return KEPT / title / f"{key}.json"
