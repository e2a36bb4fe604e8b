"""Images in memory as the pools that training reads."""

from dataclasses import replace

import numpy as np
import pandas as pd
import torch

from cgda.config.recipe import Recommended
from cgda.data.crops import as_tensor, cut, shared_window
from cgda.data.dataset import CORNERS
from cgda.data.near_copies import scenes_of
from cgda.data.pools import UNLABELLED, CropSpec, Pool
from cgda.errors import CgdaError
from cgda.inference.inputs import Image, as_boxes, as_pixels
from cgda.recipe.crops import stored_side


def as_pool(images: list[Image], labels: np.ndarray, classes: tuple[str, ...], size: int | Recommended) -> Pool:
    """Each image as one crop. As in the pipeline, the labelled images alone decide the channels and the scaling."""
    bits = 8 if all(_holds_bytes(image) for image in images if isinstance(image, np.ndarray)) else 32
    decoded = [as_pixels(image, bits) for image in images]
    known = [pixels for pixels, label in zip(decoded, labels, strict=True) if label != UNLABELLED]
    corners = pd.DataFrame(np.concatenate([as_boxes(None, pixels) for pixels in known]), columns=CORNERS)
    deep = [pixels for pixels in known if pixels.dtype != np.uint8]
    spec = CropSpec(
        classes=classes,
        channels=3 if any((pixels != pixels[..., :1]).any() for pixels in known) else 1,
        bits=8 * max(pixels.itemsize for pixels in known),  # type: ignore[arg-type]
        window=shared_window(deep) if deep else None,
        size=size if isinstance(size, int) else stored_side(corners, None, size),
    )
    crops = torch.cat([cut(as_tensor(pixels), torch.from_numpy(as_boxes(None, pixels)), spec) for pixels in decoded])
    pool = Pool.of(spec, crops.numpy(), "ground_truth", labels)
    return replace(pool, index=pool.index.assign(source=np.where(labels == UNLABELLED, "unlabelled", "ground_truth")))


def with_units(pool: Pool) -> Pool:
    """Near-copies share a unit, which cross-validation keeps on one side."""
    return replace(pool, index=pool.index.assign(unit=scenes_of(pool.images().transpose(0, 2, 3, 1))))


def hold_out(pool: Pool, share: float, seed: int) -> tuple[Pool, Pool]:
    """A share of each class, and the rest. Every class keeps an image in the rest."""
    labels, random, held = pool.labels, np.random.default_rng(seed), np.zeros(len(pool), bool)
    for label in np.unique(labels[labels != UNLABELLED]):
        members = random.permutation(np.flatnonzero(labels == label))
        held[members[: min(max(1, round(share * len(members))), len(members) - 1)]] = True
    if len(np.unique(labels[held])) < 2:
        raise CgdaError("There are too few labels to hold some out. Label at least three images of each class.")
    return pool[held], pool[~held]


def _holds_bytes(image: np.ndarray) -> bool:
    return image.dtype.kind in "ui" and bool(((image >= 0) & (image <= 255)).all())
