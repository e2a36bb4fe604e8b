"""Simulating or downloading the data, for the profiles that bring none."""

import tempfile
from pathlib import Path

from cgda.errors import CgdaError
from cgda.pipeline.dvc.stage import Stage
from cgda.pipeline.layout import SOURCE, user_path


def source(stage: Stage) -> None:
    settings, folder = stage.config.source, stage.staged(SOURCE)
    folder.rmdir()  # each of these makes the folder itself
    if settings.name == "demo":
        from cgda.data.simulator import simulate

        simulate(folder, settings.frames_per_range, settings.seed)
    elif settings.name == "git":
        from cgda.data.public import fetch_git

        if not (settings.location and settings.revision):
            raise CgdaError("A git source needs source.location and source.revision. Set them in params.yaml.")
        fetch_git(settings.location, settings.revision, settings.folder, folder)
    elif settings.name != "own":
        from cgda.data.public import unpack_torchvision

        with tempfile.TemporaryDirectory(dir=folder.parent) as downloads:
            archive = user_path(settings.location) if settings.location else Path(downloads)
            unpack_torchvision(settings.name, archive, folder, download=not settings.location)
