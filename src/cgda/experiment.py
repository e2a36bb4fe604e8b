"""The steps that join the algorithms: an arm's job, and a pool of synthetic images."""

from collections.abc import Mapping
from functools import reduce
from operator import add

import numpy as np
import torch

from cgda.arms import ARMS, SUPERVISED_METHODS
from cgda.config import Config, Training
from cgda.data.pools import Pool
from cgda.generators.base import ImageModel
from cgda.training.draws import Draws
from cgda.training.jobs import Job

# None stands for a pool that cannot exist, because the hard set is empty.
Pools = Mapping[str, Pool | None]


def split_training(training: Pool) -> dict[str, Pool]:
    """The papers' pools. Where the data brings no D_U, D_L's own images stand in for it."""
    labelled = training.only("ground_truth", "strong")
    unlabelled = training.only("u_low", "u_high", "unlabelled")
    return {"ground_truth": training.only("ground_truth"), "d_l": labelled, "d_u": unlabelled or labelled}


def make_job(name: str, pools: Pools, config: Config, seed: int) -> Job | None:
    """The arm's job, or None if it needs a pool that does not exist."""
    arm = ARMS[name]
    settings, method = (config.train, arm.method)
    if name == "recommended":
        settings, method = config.recommended, config.recommended.method  # type: ignore[assignment]
    names = () if method in SUPERVISED_METHODS else arm.unlabelled
    labelled, unlabelled = _joined(pools, arm.labelled), _joined(pools, names)
    if labelled is None or (names and unlabelled is None):
        return None
    if names and not unlabelled:  # K = 0 is the supervised model, as in both papers' Figure 2
        method, unlabelled = "supervised", None
    training = Training(**settings.model_dump(include=set(Training.model_fields)))
    validation = pools["validation"]
    assert validation is not None
    return Job(method, training, config.losses, seed, labelled, unlabelled, validation)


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


def _joined(pools: Pools, names: tuple[str, ...]) -> Pool | None:
    parts = [pool for name in names if (pool := pools[name]) is not None]
    return reduce(add, parts) if parts and len(parts) == len(names) else None
