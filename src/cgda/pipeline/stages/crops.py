"""Cutting the pools: training (ground truth, strong and weak detections), validation, reference and test."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from cgda.data.crops import as_tensor, cut
from cgda.data.dataset import CORNERS
from cgda.data.pools import UNLABELLED, CropSpec, write_pool
from cgda.detection.partition import partition_detections
from cgda.pipeline.dvc.stage import Stage
from cgda.pipeline.frames import Frames, read_spec
from cgda.progress import console, progress
from cgda.registry import METHODS


def crops(stage: Stage) -> None:
    settings = stage.config.crops
    index = _cut_pools(stage, settings.size, settings.context, with_unlabelled=True)
    console.print("  crops: " + ", ".join(f"{count} {source}" for source, count in index.source.value_counts().items()))


def recommended_crops(stage: Stage) -> None:
    settings = stage.config.recommended
    _cut_pools(stage, settings.size, settings.context, with_unlabelled=METHODS[settings.method].reads_unlabelled)


def _cut_pools(stage: Stage, size: int, context: float | None, with_unlabelled: bool) -> pd.DataFrame:
    partition = stage.input("partition")
    labelled = Frames.load(partition / "labelled")
    spec = read_spec(partition).model_copy(update={"size": size, "context": None if labelled.whole_images else context})
    bare = Frames.load(partition / "unlabelled").table
    index = _training_index(stage, labelled, bare)
    index["unit"] = index.image.map(pd.concat([labelled.table, bare]).set_index("image").unit)
    index = index if with_unlabelled else index[index.label != ""]
    _write(stage, stage.out / "training", labelled, index, spec)
    for role in ("validation", "reference", "test"):
        frames = Frames.load(partition / role)
        boxes = frames.boxes.assign(source="ground_truth")
        _write(stage, stage.out / role, frames, boxes.merge(frames.table[["image", "unit"]]), spec)
    return index


def _training_index(stage: Stage, labelled: Frames, bare: pd.DataFrame) -> pd.DataFrame:
    if labelled.whole_images:
        rest = bare[["image"]].assign(
            xmin=0.0, ymin=0.0, xmax=bare.width, ymax=bare.height, label="", source="unlabelled"
        )
    else:
        found, settings = pd.read_parquet(stage.input("detections") / "detections.parquet"), stage.config.crops
        rest = partition_detections(found, labelled.boxes, settings.min_confidence, settings.min_iou)
    return pd.concat([labelled.boxes.assign(source="ground_truth", confidence=1.0, iou=1.0), rest])


def _write(stage: Stage, folder: Path, frames: Frames, index: pd.DataFrame, spec: CropSpec) -> None:
    index = index.sort_values("image", kind="stable", ignore_index=True)
    labels = index.label.map({name: label for label, name in enumerate(spec.classes)} | {"": UNLABELLED})
    counts = index.groupby("image", sort=False).size()
    corners = torch.tensor(index[CORNERS].to_numpy(np.float32), device=stage.device).split(counts.tolist())

    def batches() -> Iterator[np.ndarray]:
        images = progress(frames.read(counts.index, stage.config), folder.name, len(counts))
        for image, boxes in zip(images, corners, strict=True):
            yield cut(as_tensor(image).to(stage.device), boxes, spec).cpu().numpy()

    write_pool(folder, spec, index.assign(label=labels.astype(np.int64)), batches())
