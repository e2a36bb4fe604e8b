"""Which model goes into models/<fold>/, and putting it there."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from cgda.detection.screen import FILE as SCREEN
from cgda.evaluation.metrics import merit
from cgda.inference.provenance import Provenance
from cgda.pipeline.dvc.outputs import replace_own_files
from cgda.pipeline.dvc.stage import Stage
from cgda.pipeline.frames import annotated_frames
from cgda.pipeline.layout import MODELS
from cgda.pipeline.records import RunRecord

# For `deliver: auto`. A few validation images choose badly, so they decide only where neither of these is sound.
PREFERRED = ("recommended", "cgda")


def preferred_arms(deliver: str) -> tuple[str, ...]:
    return PREFERRED if deliver == "auto" else (deliver,)


def write_model(stage: Stage, trained: Path, folder: Path, detector: Path | None) -> None:
    """The classifier in the folder `trained`, with the detector, if there is one, and a record of its training data."""
    for name in ("model.json", "weights.safetensors"):
        shutil.copyfile(trained / name, folder / name)
    if detector and detector.is_dir():
        shutil.copytree(detector, folder / "detector", copy_function=shutil.copyfile)
        if (trained / SCREEN).exists():
            shutil.copyfile(trained / SCREEN, folder / "detector" / SCREEN)
    digests, data = sorted(set(annotated_frames(stage.input("partition")).table.digest)), stage.config.data
    Provenance(classes=data.classes, exclude=data.exclude, digests=digests).save(folder)


def deliver_early(stage: Stage, seeds: Sequence[RunRecord], detector: Path | None = None) -> bool:
    """Put these runs' best model in place now, if `evaluate` will deliver the recipe's after the other arms."""
    sound = [record for record in seeds if not record.fault]
    if not sound or preferred_arms(stage.config.deliver)[0] not in ("recommended", sound[0].name):
        return False
    best, folder = max(sound, key=lambda record: merit(record.validation)), MODELS / stage.fold
    write_model(stage, stage.out / best.folder, stage.staged(folder), detector)
    replace_own_files(stage.staged(folder), folder)
    return True
