"""Which model goes into models/<fold>/, and putting it there."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from cgda.evaluation.metrics import merit
from cgda.inference.provenance import Provenance
from cgda.pipeline.dvc.outputs import replace_own_files
from cgda.pipeline.dvc.stage import Stage
from cgda.pipeline.frames import Frames
from cgda.pipeline.layout import MODELS
from cgda.pipeline.records import RunRecord
from cgda.progress import console

# For `deliver: auto`. A few validation images choose badly, so they decide only where neither of these is sound.
PREFERRED = ("recommended", "cgda")


def preferred_arms(deliver: str) -> tuple[str, ...]:
    return PREFERRED if deliver == "auto" else (deliver,)


def write_model(stage: Stage, trained: Path, folder: Path) -> None:
    """The classifier in the folder `trained`, with the fold's detector and a record of its training data."""
    for name in ("model.json", "weights.safetensors"):
        shutil.copyfile(trained / name, folder / name)
    if (detector := stage.input("detector", "model")).is_dir():
        shutil.copytree(detector, folder / "detector", copy_function=shutil.copyfile)
    roles = (Frames.load(stage.input("partition", role)) for role in ("labelled", "validation", "reference"))
    digests, data = sorted({digest for role in roles for digest in role.table.digest}), stage.config.data
    Provenance(classes=data.classes, exclude=data.exclude, digests=digests).save(folder)


def deliver_early(stage: Stage, seeds: Sequence[RunRecord]) -> None:
    """Put these runs' best model in place now, if it is the one that `evaluate` will deliver after the other arms."""
    sound = [record for record in seeds if not record.fault and record.name == preferred_arms(stage.config.deliver)[0]]
    if sound:
        best, folder = max(sound, key=lambda record: merit(record.validation)), MODELS / stage.fold
        write_model(stage, stage.out / best.folder, stage.staged(folder))
        replace_own_files(stage.staged(folder), folder)
        console.print(f"  {folder} is ready to use. The stages that follow compare and score it.")
