"""Fitting the detector on the labelled training frames, and running it over all the training frames."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from cgda.data.dataset import CORNERS
from cgda.data.lists import match_images, read_detections
from cgda.pipeline.dvc.stage import Stage
from cgda.pipeline.frames import Frames, read_spec
from cgda.pipeline.layout import WORK, detections_path, user_path
from cgda.pipeline.tracking import tracker_for
from cgda.progress import console
from cgda.training.devices import out_of_memory_as


def detector(stage: Stage) -> None:
    labelled, settings = Frames.load(stage.input("partition", "labelled")), stage.config.detector
    if labelled.whole_images or settings.model is None:
        return
    from cgda.detection.yolo import fit_detector

    rows, corners = labelled.boxes.groupby("image").indices, labelled.boxes[CORNERS].to_numpy()
    frames = ((image, corners[rows.get(name, [])]) for name, image in _pictures(stage, labelled))
    options = settings.model_dump(include={"steps", "batch", "size", "lr"})
    record = stage.record("detector", settings.seed, {"backbone": settings.model, **options, "labelled": len(corners)})
    tracker = tracker_for(stage)
    with tracker.watching([record]) as (log,), out_of_memory_as("detector.batch or detector.size"):

        def on_loss(step: int, losses: dict[str, float]) -> None:
            record.history.append((step, losses))
            log(step, losses)

        fit_detector(
            frames,
            model=str(user_path(settings.model)),
            seed=settings.seed,
            device=stage.device,
            out=stage.out / "model",
            scratch=stage.checkpoints,
            on_loss=on_loss,
            **options,
        )
        record.save(stage.out)
        tracker.finish(record)


def detections(stage: Stage) -> None:
    parts = [Frames.load(stage.input("partition", role)) for role in ("labelled", "unlabelled")]
    model, floor = stage.input("detector") / "model", stage.config.detector.floor
    if file := detections_path(stage.config, stage.fold):
        found = read_detections(file)
        found["image"] = match_images(
            found.image, Frames.load(stage.reading(WORK / "dataset")).table.image.tolist(), file
        )
        found = _harvested(found, pd.concat([part.table for part in parts]), floor)
    elif model.is_dir():
        from cgda.detection.yolo import detect

        with out_of_memory_as("detector.size"):
            found = detect(
                model, (frame for part in parts for frame in _pictures(stage, part)), floor=floor, device=stage.device
            )
    else:
        found = parts[0].boxes[:0].drop(columns="label").assign(confidence=0.0)
    found.sort_values(["image", "confidence", *CORNERS]).to_parquet(stage.out / "detections.parquet", index=False)


def _harvested(listed: pd.DataFrame, training: pd.DataFrame, floor: float) -> pd.DataFrame:
    """The listed detections that lie inside training frames, clipped to them."""
    found = listed.merge(training[["image", "width", "height"]], on="image")
    found[CORNERS] = found[CORNERS].to_numpy().clip(0, found[["width", "height"] * 2].to_numpy())
    found = found[(found.confidence >= floor) & (found.xmax > found.xmin) & (found.ymax > found.ymin)]
    if left_out := len(listed) - len(found):
        console.print(f"  {left_out} detections are under detector.floor, empty, or not in a training frame; left out")
    return found[["image", *CORNERS, "confidence"]]


def _pictures(stage: Stage, frames: Frames) -> Iterator[tuple[str, np.ndarray]]:
    from cgda.inference.large_frames import displayable_in_bands

    spec = read_spec(stage.input("partition", "spec.json").parent)
    images = frames.read(frames.table.image, stage.config)
    return zip(frames.table.image, (displayable_in_bands(image, spec) for image in images), strict=True)
