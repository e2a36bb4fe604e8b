"""Pools of synthetic images."""

import numpy as np
import torch

from cgda.data.pools import Pool
from cgda.draws import Draws
from cgda.generators.base import ImageModel
from cgda.generators.fitted import FittedVAE
from cgda.generators.vae import VAE
from cgda.training.inference import over_pool


def synthesise(model: ImageModel, count: int, seed: int, device: torch.device) -> Pool:
    """`count` unlabelled images from the prior. A smaller count gives a prefix of a larger one."""
    images, start = np.empty((count, *model.spec.shape), np.uint8), 0
    for batch in model.to(device).sample(count, Draws(seed, device)):
        images[start : (start := start + len(batch))] = batch
    return Pool.of(model.spec, images, "synthetic")


def reconstruct(model: VAE, real: Pool, device: torch.device) -> Pool:
    return Pool.of(real.spec, over_pool(model.to(device).reconstruct, real, device), "reconstruction", real.labels)


def synthesise_labelled(model: FittedVAE, real: Pool, count: int, seed: int, device: torch.device) -> Pool:
    """About `count` images, equally many like each class of `real`, whose label they keep."""
    draws, (classes, each) = Draws(seed, device), _shares(real, count)
    of_each_class = (model.to(device).like(real[real.labels == label]) for label in classes)
    batches = [batch for narrowed in of_each_class for batch in narrowed.sample(each, draws)]
    return Pool.of(model.spec, np.concatenate(batches), "synthetic", classes.repeat(each))


def repeated(real: Pool, count: int) -> Pool:
    """The control for `synthesise_labelled`: the real images themselves, repeated to the same numbers."""
    classes, each = _shares(real, count)
    return real[np.concatenate([np.resize(np.flatnonzero(real.labels == label), each) for label in classes])]


def _shares(real: Pool, count: int) -> tuple[np.ndarray, int]:
    classes = np.unique(real.labels)
    return classes, max(1, count // len(classes))
