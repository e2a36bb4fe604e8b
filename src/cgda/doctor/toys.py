"""Problems small enough to learn in a second."""

from typing import Literal

import numpy as np
import torch

from cgda.config.recipe import Recommended
from cgda.config.schema import Generator, Losses, Training
from cgda.data.pools import CropSpec, Pool
from cgda.generators import new_generator
from cgda.generators.base import GeneratorLearner
from cgda.recipe.student import Lesson, StudentLearner, Tuner, new_student
from cgda.registry import METHODS
from cgda.training.augment import SYMMETRIES
from cgda.training.jobs import ClassifierLearner, Job
from cgda.training.loop import Learner


def bars(count: int, seed: int = 0, channels: Literal[1, 3] = 1, size: int = 16) -> Pool:
    """Noisy images of an upright bar (class 0) or a lying one (class 1)."""
    rng = np.random.default_rng(seed)
    labels = np.arange(count) % 2
    images = rng.normal(80, 12, (count, channels, size, size))
    for image, label in zip(images, labels, strict=True):
        start = rng.integers(3, size - 6)
        (image.swapaxes(1, 2) if label else image)[:, 2:-2, start : start + 3] += 110
    spec = CropSpec(classes=("upright", "lying"), channels=channels, size=size)
    return Pool.of(spec, images.clip(0, 255).astype(np.uint8), "ground_truth", labels)


def toy_job(method: str = "supervised", seed: int = 0, size: int = 16, **training: object) -> Job:
    settings = Training.model_validate({"backbone": "small", "steps": 20, "batch": 8} | training)
    labelled, unlabelled, validation = (bars(count, draw, size=size) for draw, count in enumerate((24, 40, 20)))
    return Job(method, settings, Losses(), seed, labelled, unlabelled, validation)


def toy_learner(name: str, device: torch.device, **training: object) -> Learner:
    """Of a method, a generator or the recommended model. It takes 12 steps."""
    if name == "recommended":
        return _student(device)
    if name in METHODS:
        return ClassifierLearner(toy_job(name, steps=12, **training), device)  # type: ignore[arg-type]
    settings, pool = Generator(kind=name, width=4, batch=8), bars(24)
    return GeneratorLearner(new_generator(settings, pool.spec), pool, 12, settings, device)


def _student(device: torch.device) -> Learner:
    """With every part of its step: enlarging, each symmetry, and pseudo-labels."""
    settings = Recommended.model_validate({"backbone": "small", "weights": None, "size": 24, "batch": 8})
    unlabelled = bars(40, 1)
    lesson = Lesson(new_student(settings, 2, 0), 12, bars(24), unlabelled, np.eye(2)[unlabelled.labels])
    return StudentLearner(lesson, Tuner(settings, Losses(), tuple(SYMMETRIES), 0, device))
