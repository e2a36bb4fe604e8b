"""Small pools for the tests of training."""

import numpy as np
import torch

from cgda.config.schema import Losses, Training
from cgda.data.pools import CropSpec, Pool
from cgda.training.jobs import Job, train

CPU = torch.device("cpu")


def bars(count, seed=0, channels=1, size=16):
    """Noisy images of an upright bar (class 0) or a lying one (class 1)."""
    rng = np.random.default_rng(seed)
    labels = np.arange(count) % 2
    images = rng.normal(80, 12, (count, channels, size, size))
    for image, label in zip(images, labels, strict=True):
        start = rng.integers(3, size - 6)
        (image.swapaxes(1, 2) if label else image)[:, 2:-2, start : start + 3] += 110
    spec = CropSpec(classes=("upright", "lying"), channels=channels, size=size)
    return Pool.of(spec, images.clip(0, 255).astype(np.uint8), "ground_truth", labels)


def toy_job(method="supervised", seed=0, **training):
    settings = Training(**{"backbone": "small", "steps": 20, "batch": 8} | training)
    return Job(method, settings, Losses(), seed, bars(24), bars(40, 1), bars(20, 2))


def trained(job, checkpoints=None, log=None):
    return next(train([job], CPU, checkpoints, [log], "test"))


def same_weights(first, second):
    pairs = zip(first.state_dict().values(), second.state_dict().values(), strict=True)
    return all(torch.equal(one, other) for one, other in pairs)
