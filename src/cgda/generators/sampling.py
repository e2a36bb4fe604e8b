"""Pools of synthetic images."""

import numpy as np
import torch

from cgda.data.pools import Pool
from cgda.draws import Draws
from cgda.generators.base import ImageModel


def synthesise(model: ImageModel, count: int, seed: int, device: torch.device) -> Pool:
    """`count` unlabelled images from the prior. A smaller count gives a prefix of a larger one."""
    images, start = np.empty((count, *model.spec.shape), np.uint8), 0
    for batch in model.to(device).sample(count, Draws(seed, device)):
        images[start : (start := start + len(batch))] = batch
    return Pool.of(model.spec, images, "synthetic")


def synthesise_labelled(model: ImageModel, real: Pool, count: int, seed: int, device: torch.device) -> Pool:
    """About `count` images, equally many like each class of `real`, whose label they keep."""
    draws, (classes, each) = Draws(seed, device), _shares(real, count)
    batches = [batch for label in classes for batch in model.to(device).sample(each, draws, real[real.labels == label])]
    return Pool.of(model.spec, np.concatenate(batches), "synthetic", classes.repeat(each))


def repeated(real: Pool, count: int) -> Pool:
    """The control for `synthesise_labelled`: the real images themselves, repeated to the same numbers."""
    classes, each = _shares(real, count)
    return real[np.concatenate([np.resize(np.flatnonzero(real.labels == label), each) for label in classes])]


def _shares(real: Pool, count: int) -> tuple[np.ndarray, int]:
    classes = np.unique(real.labels)
    return classes, max(1, count // len(classes))
