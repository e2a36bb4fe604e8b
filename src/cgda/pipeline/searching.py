"""What both detectors' stages share: tracked training, and the boxes of a fold's frames."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cgda.data.dataset import CORNERS
from cgda.data.lists import match_images, read_detections
from cgda.pipeline.dvc.stage import Stage
from cgda.pipeline.frames import Frames, read_spec
from cgda.pipeline.layout import WORK
from cgda.pipeline.tracking import tracker_for
from cgda.training.devices import out_of_memory_as

OnLoss = Callable[[int, dict[str, float]], None]


@contextmanager
def tracked(stage: Stage, facts: dict[str, Any]) -> Iterator[OnLoss]:
    """A detector's training, as a run that is named after the stage."""
    record, tracker = stage.record(stage.name, stage.config.detector.seed, facts), tracker_for(stage)
    with tracker.watching([record]) as (log,), out_of_memory_as("detector.batch or detector.size"):

        def on_loss(step: int, losses: dict[str, float]) -> None:
            record.history.append((step, losses))
            log(step, losses)

        yield on_loss
        record.save(stage.out)
        tracker.finish(record)


def with_boxes(stage: Stage, frames: Frames, names: Sequence[str]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    rows, corners = frames.boxes.groupby("image").indices, frames.boxes[CORNERS].to_numpy()
    return ((image, corners[rows.get(name, [])]) for name, image in _pictures(stage, frames, names))


def search(stage: Stage, model: Path, frames: Frames, names: Sequence[str], distinct: bool = False) -> pd.DataFrame:
    from cgda.detection.yolo import detect

    with out_of_memory_as("detector.size"):
        pictures, floor = _pictures(stage, frames, names), stage.config.detector.floor
        return detect(model, pictures, floor=floor, device=stage.device, distinct=distinct)


def listed_in(stage: Stage, file: Path, frames: pd.DataFrame) -> tuple[pd.DataFrame, int]:
    """The file's detections that lie inside these frames, clipped to them, and the count of its others."""
    listed = read_detections(file)
    listed["image"] = match_images(
        listed.image, Frames.load(stage.reading(WORK / "dataset")).table.image.tolist(), file
    )
    found = listed.merge(frames[["image", "width", "height"]], on="image")
    found[CORNERS] = found[CORNERS].to_numpy().clip(0, found[["width", "height"] * 2].to_numpy())
    found = found[
        (found.confidence >= stage.config.detector.floor) & (found.xmax > found.xmin) & (found.ymax > found.ymin)
    ]
    return found[["image", *CORNERS, "confidence"]], len(listed) - len(found)


def save_detections(stage: Stage, found: pd.DataFrame | None) -> None:
    if found is None:
        found = pd.DataFrame(columns=[*CORNERS, "confidence"], dtype=float).assign(image=pd.Series(dtype=str))
    found = found[["image", *CORNERS, "confidence"]].sort_values(["image", "confidence", *CORNERS])
    found.to_parquet(stage.out / "detections.parquet", index=False)


def _pictures(stage: Stage, frames: Frames, names: Sequence[str]) -> Iterator[tuple[str, np.ndarray]]:
    from cgda.inference.large_frames import displayable_in_bands

    spec = read_spec(stage.input("partition", "spec.json").parent)
    return zip(names, (displayable_in_bands(image, spec) for image in frames.read(names, stage.config)), strict=True)
