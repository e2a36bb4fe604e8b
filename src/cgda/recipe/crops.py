"""Which crops the recipe learns from, and the copies that it makes of them."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torchvision.ops import nms

from cgda.config.recipe import Recommended
from cgda.data.crops import to_bytes
from cgda.data.dataset import CORNERS
from cgda.data.pools import Pool
from cgda.detection.partition import SAME_OBJECT_IOU
from cgda.recipe.limits import frozen_weights
from cgda.training.augment import SYMMETRIES

View = tuple[str, ...]  # names of symmetries, applied in turn


def stored_side(boxes: pd.DataFrame, context: float | None, settings: Recommended) -> int:
    """A side that holds most crops' own pixels. The networks enlarge it as they read it, so that the disk need not."""
    sides = np.maximum(boxes.xmax - boxes.xmin, boxes.ymax - boxes.ymin) * (context or 1)
    largest = max(settings.size, settings.frozen_size if frozen_weights(settings) else 0)
    return min(largest, max(32, 16 * math.ceil(np.quantile(sides, 0.75) / 16)))


def distinct_objects(detections: pd.DataFrame) -> pd.DataFrame:
    """Of detections that overlap, the most confident, in the order of the frames."""
    values = torch.tensor(detections[[*CORNERS, "confidence"]].to_numpy(float))
    frames = detections.groupby("image", sort=False).indices.values()
    kept = [rows[nms(values[rows, :4], values[rows, 4], SAME_OBJECT_IOU).numpy()] for rows in frames]
    return detections.iloc[np.concatenate([np.empty(0, int), *kept])]


def likeliest_objects(detections: pd.DataFrame, count: int, seed: int = 0) -> pd.DataFrame:
    """At most `count`, drawn by confidence from the more confident half: the rest is mostly clutter."""
    found = distinct_objects(detections)
    found = found[found.confidence >= found.confidence.median()]
    race = np.random.default_rng(seed).exponential(size=len(found)) / found.confidence.to_numpy().clip(1e-9)
    return found.iloc[np.sort(np.argsort(race)[:count])]


def views_of(symmetries: Sequence[str]) -> list[View]:
    """Every combination, starting with none."""
    return [view for count in range(len(symmetries) + 1) for view in combinations(symmetries, count)]


def changed(images: Tensor, view: View) -> Tensor:
    for name in view:
        images = SYMMETRIES[name](images)
    return images


def changed_copies(pool: Pool, symmetries: Sequence[str], count: int, seed: int) -> tuple[Pool, np.ndarray]:
    """At most `count` copies under the symmetries, and the row of each one's original."""
    views = views_of(symmetries)[1:]
    drawn = np.sort(np.random.default_rng(seed).permutation(len(pool) * len(views))[:count])
    kinds, rows = np.divmod(drawn, len(pool))
    images = torch.from_numpy(pool.images(rows)) / 255
    for kind, view in enumerate(views):
        images[kinds == kind] = changed(images[kinds == kind], view)
    return _with_images(pool[rows], to_bytes(255 * images).numpy()), rows


def bare_copies(pool: Pool) -> Pool:
    """The crops as `cut` makes them from a file that holds the box alone: with its mean all around it."""
    if not pool.spec.context or not set(CORNERS) <= set(pool.index):
        return pool[:0]
    corners, size, images = pool.index[CORNERS].to_numpy(float), pool.spec.size, pool.images()
    sides = corners[:, 2:] - corners[:, :2]
    margins = (size * (1 - sides / sides.max(1, keepdims=True) / pool.spec.context) / 2).round().astype(int)
    for image, (left, top) in zip(images, margins.clip(max=size // 2 - 1), strict=True):
        box = image[:, top : size - top, left : size - left].copy()
        image[:] = box.mean((1, 2), keepdims=True)
        image[:, top : size - top, left : size - left] = box
    return _with_images(pool, images)


def _with_images(pool: Pool, images: np.ndarray) -> Pool:
    return replace(pool, arrays=(images,), index=pool.index.assign(row=np.arange(len(pool))))
