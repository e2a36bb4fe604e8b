"""Starting values that suit a dataset and this machine, for `cgda init --data` without a profile."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from cgda.config.profiles import MANY_BOXES, Changes
from cgda.config.schema import Config
from cgda.data.dataset import Dataset
from cgda.errors import CgdaError
from cgda.training.devices import resolve_device
from cgda.workspace.durations import dataset_at

OBJECT_PIXELS = 32  # the side at which a detector finds a typical object easily
MANY = 400  # boxes
CPU_DETECTOR_PIXELS = 1.5e8  # in all of its training: a minute or two on two cores


def suited_to(path: Path, config: Config) -> Changes:
    dataset = dataset_at(path, config)
    if dataset.boxes.empty:
        raise CgdaError(f"{path} holds images but no labels. Give a labelled dataset, and this as data.unlabelled.")
    learnt_from = ~dataset.boxes.image.isin(dataset.frames.image[dataset.frames.split == "test"])
    dataset = replace(dataset, boxes=dataset.boxes[learnt_from]) if learnt_from.any() else dataset
    on_gpu = resolve_device(config.device).type == "cuda"
    return _classifiers(dataset, on_gpu) | _detector(dataset, on_gpu)


def _classifiers(dataset: Dataset, on_gpu: bool) -> Changes:
    """Budgets grow with the labels, up to what the hardware does in minutes."""
    crops = len(dataset.boxes)
    if on_gpu:
        return {
            "train.steps": _within(crops / 2, 1500, 20000),
            "recommended.steps": _within(crops / 2, 1500, 15000),
            "recommended.unlabelled": 50_000,
            "recommended.batch": 32 if crops < 5000 else 128,
        }
    least = MANY_BOXES if crops >= MANY and not dataset.whole_images else {"recommended.steps": 240}
    return least | {
        "train.backbone": "small",
        "train.steps": _within(crops / 4, 400, 2000),
        "train.batch": 32,
        "generator.width": 16,
        "generator.batch": 16,
        "generator.pretrain_steps": 4000,
        "generator.finetune_steps": 600,
        "synthetic.k": 5000,
        "recommended.steps": _within(crops / 4, least["recommended.steps"], 2000),
    }


def _detector(dataset: Dataset, on_gpu: bool) -> Changes:
    if dataset.whole_images:
        return {"detector.model": None, "recommended.context": None}
    boxes = dataset.boxes.merge(dataset.frames, on="image")
    sides = np.sqrt((boxes.xmax - boxes.xmin) * (boxes.ymax - boxes.ymin)) / boxes[["width", "height"]].max(axis=1)
    size = 32 * _within(OBJECT_PIXELS / sides.median() / 32, 4, 20 if on_gpu else 13)
    if on_gpu:
        steps = _within(2 * len(dataset.frames), 1200, 20000)
        return {"detector.size": size, "detector.steps": steps, "detector.pretrained_steps": steps}
    return {
        "detector.size": size,
        "detector.steps": _within(CPU_DETECTOR_PIXELS / (8 * size**2), 300, 800),
        "detector.batch": 8,
        "detector.lr": 0.004,
        "detector.pretrained_steps": _within(len(boxes) / 2, 300, 1200),
    }


def _within(value: float, low: int, high: int) -> int:
    return int(np.clip(round(value), low, high))
