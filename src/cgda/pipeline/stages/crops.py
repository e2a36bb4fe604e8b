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
from cgda.inference.large_frames import cut_in_bands, is_large
from cgda.pipeline.dvc.stage import Stage
from cgda.pipeline.frames import Frames, read_spec
from cgda.progress import console, progress


def crops(stage: Stage) -> None:
    partition, settings = stage.input("partition"), stage.config.crops
    labelled, bare = Frames.load(partition / "labelled"), Frames.load(partition / "unlabelled").table
    context = None if labelled.whole_images else settings.context
    spec = read_spec(partition).model_copy(update={"size": settings.size, "context": context})
    index = _training_index(stage, labelled, bare)
    index["unit"] = index.image.map(pd.concat([labelled.table, bare]).set_index("image").unit)
    write_crops(stage, stage.out / "training", labelled, index, spec)
    for role in ("validation", "reference", "test"):
        write_role(stage, role, spec)
    console.print("  crops: " + ", ".join(f"{count} {source}" for source, count in index.source.value_counts().items()))


def write_role(stage: Stage, role: str, spec: CropSpec) -> None:
    frames = Frames.load(stage.input("partition") / role)
    boxes = frames.boxes.assign(source="ground_truth")
    write_crops(stage, stage.out / role, frames, boxes.merge(frames.table[["image", "unit"]]), spec)


def whole_frames(table: pd.DataFrame) -> pd.DataFrame:
    """Each frame as one unlabelled crop."""
    return table[["image"]].assign(
        xmin=0.0, ymin=0.0, xmax=table.width, ymax=table.height, label="", source="unlabelled"
    )


def _training_index(stage: Stage, labelled: Frames, bare: pd.DataFrame) -> pd.DataFrame:
    if labelled.whole_images:
        rest = whole_frames(bare)
    else:
        found, settings = pd.read_parquet(stage.input("detections") / "detections.parquet"), stage.config.crops
        rest = partition_detections(found, labelled.boxes, settings.min_confidence, settings.min_iou)
    return pd.concat([labelled.boxes.assign(source="ground_truth", confidence=1.0, iou=1.0), rest])


def write_crops(stage: Stage, folder: Path, frames: Frames, index: pd.DataFrame, spec: CropSpec) -> None:
    index = index.sort_values("image", kind="stable", ignore_index=True)
    labels = index.label.map({name: label for label, name in enumerate(spec.classes)} | {"": UNLABELLED})
    counts = index.groupby("image", sort=False).size()
    corners = torch.tensor(index[CORNERS].to_numpy(np.float32), device=stage.device).split(counts.tolist())

    def batches() -> Iterator[np.ndarray]:
        images = progress(frames.read(counts.index, stage.config), folder.name, len(counts))
        for image, boxes in zip(images, corners, strict=True):
            if is_large(image):
                yield cut_in_bands(image, boxes.cpu(), spec).numpy()
            else:
                yield cut(as_tensor(image).to(stage.device), boxes, spec).cpu().numpy()

    write_pool(folder, spec, index.assign(label=labels.astype(np.int64)), batches())
