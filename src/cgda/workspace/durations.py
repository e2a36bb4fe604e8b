"""About how long a run will take on this machine.

Costs are seconds of one core that multiplies two 512 × 512 matrices in `REFERENCE_SECONDS`. Downloads are not counted.
"""

import os
import time
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from cgda.config.schema import Config, Training
from cgda.data.dataset import Dataset
from cgda.data.files import walk
from cgda.data.readers import read_dataset
from cgda.detection.sizes import Sizes, sizes_for
from cgda.experiment.arms import ARMS, RECIPE_ARMS, arms_to_run
from cgda.recipe.limits import FEWEST_LABELS, frozen_weights, unlabelled_limit, uses_pretrained_detector
from cgda.training import driver

REFERENCE_SECONDS = 0.0033
GPU_SPEED = 100  # in such cores; a guess, since no GPU has been timed
START, FOLD, FRAME = 12, 10, 0.0015  # work that uses one core: imports; DVC's stages and the report; reading a frame
TRAINING = {"small": 0.0004, "convnext_atto": 0.0026, "wide_resnet50_2": 0.25}  # an image of 32 pixels, with gradients
OTHER_TRAINING = 0.02
FROZEN, LOADING = 0.043, 4  # a frozen network: for a crop of 128 pixels, and to load and store it
CHOOSING = 15  # the symmetries and the heads
DETECTOR_PIXEL = 1.3e-6  # with gradients
PRETRAINED_PIXEL, SEARCHED_PIXEL = 1.1e-6, 4e-7  # of the delivered detector: with gradients, and without
GENERATOR = 0.0012  # an image of 32 pixels, at width 16
PASSES = {"supervised": 1, "mixup": 1, "fixmatch": 2.3, "freematch": 2.3}  # per labelled image; otherwise 3.6


class Amounts(NamedTuple):
    """Of one fold. The labelled, unlabelled and test counts are crops."""

    frames: int
    classes: int
    labelled: int
    unlabelled: int
    test: int
    whole_images: bool
    detector: Sizes = Sizes(640, 160)


OF_SOURCE = {
    "demo": Amounts(600, 2, 150, 1000, 200, False),
    "git": Amounts(2900, 2, 550, 3000, 2000, False),  # the hit-uav profile's
    "cifar100": Amounts(60_000, 100, 50_000, 0, 10_000, True),
    "stl10": Amounts(113_000, 10, 5000, 100_000, 8000, True),
}


def dataset_at(path: Path, config: Config) -> Dataset:
    return _read(path.resolve(), config.data.test_split, not config.data.range_pattern)


def amounts_of(config: Config, workspace: Path) -> Amounts:
    if config.data.path is None:
        return OF_SOURCE[config.source.name]
    dataset, split = dataset_at(workspace / Path(config.data.path).expanduser(), config), config.split
    frames, boxes = dataset.frames, dataset.boxes
    extra = sum(1 for _ in walk(workspace / Path(config.data.unlabelled).expanduser())) if config.data.unlabelled else 0
    annotated = max(1, int(frames.annotated.sum()))
    test = int((frames.annotated & (frames.split == "test")).sum()) or annotated // 5
    labelled, ranges = annotated - test, max(len(fold.training) for fold in config.folds.values()) or 1
    if split.labelled_frames:
        others = (split.validation_frames or labelled // 5) + (split.reference_frames or labelled // 5)
        labelled = min(labelled, split.labelled_frames * ranges + others)
    everything, boxes_each = len(frames) + extra, len(boxes) / annotated
    crops = [round(boxes_each * count) for count in (labelled, everything - labelled - test, test)]
    amounts = Amounts(everything, boxes.label.nunique(), crops[0], crops[1], crops[2], dataset.whole_images)
    return amounts if dataset.whole_images or boxes.empty else amounts._replace(detector=sizes_for(boxes, frames))


def machine_speed(config: Config) -> tuple[float, float]:
    """Of one core, and of all that trains, in reference cores."""
    matrix, times = np.ones((512, 512), np.float32), []
    with threadpool_limits(1):
        for _ in range(15):
            began = time.perf_counter()
            matrix @ matrix
            times.append(time.perf_counter() - began)
    core = REFERENCE_SECONDS / float(np.median(times))
    if _has_working_gpu(config.device):
        return min(core, 1.5), GPU_SPEED
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    threads = min(cores, int(os.environ.get("OMP_NUM_THREADS") or cores))
    return min(core, 1.5), core * threads**0.75  # wider vectors do not speed Python up


def _has_working_gpu(device: str) -> bool:
    if device == "cpu" or driver.cuda_version() is None:  # without loading torch
        return False
    import torch

    from cgda.training.devices import gpu_fault

    return gpu_fault(torch.device("cuda" if device == "auto" else device)) is None


def seconds(config: Config, amounts: Amounts, speed: tuple[float, float]) -> float:
    """Of `cgda run`, for all the folds."""
    arms, seeds = arms_to_run(config), len(set(config.train.seeds))
    recipes = len(RECIPE_ARMS.intersection(arms))
    networks = len(frozen_weights(config.recommended)) if recipes else 0
    serial = FOLD + FRAME * amounts.frames + LOADING * networks
    work = _detector(config, amounts) + _papers_arms(config, arms, seeds)
    work += _recipe(config, amounts, recipes * seeds) if recipes else 0
    work += _delivered_detector(config, amounts) if "recommended" in arms else 0
    return START / speed[0] + len(config.folds) * (serial / speed[0] + work / speed[1])


def _recipe(config: Config, amounts: Amounts, fits: int) -> float:
    """Whole images are taken to end with the frozen networks, and boxes with the fine-tuned one."""
    settings = config.recommended
    crops = amounts.labelled
    if ends_frozen := amounts.whole_images or amounts.labelled < FEWEST_LABELS or settings.choose in ("frozen", "both"):
        copies = min(settings.frozen_views, (3 if amounts.whole_images else 16) * amounts.labelled)
        crops += min(amounts.unlabelled, unlabelled_limit(settings, amounts.classes)) + fits * (copies + amounts.test)
    frozen = len(frozen_weights(settings)) * crops * FROZEN * (settings.frozen_size / 128) ** 2
    tuning = 0 if settings.choose == "frozen" else _training(settings, settings.size, settings.method)
    choosing = CHOOSING if settings.weights else 0
    # Self-training adds a third. With the fine-tuned network alone, the second fit goes on from the first.
    return frozen + fits * (4 / 3 * tuning + choosing if ends_frozen else 2 / 3 * (tuning + choosing))


def _papers_arms(config: Config, arms: list[str], seeds: int) -> float:
    sweeps, generator = config.sweeps, config.generator
    methods = [ARMS[arm].method for arm in arms if arm not in RECIPE_ARMS]
    methods += ["mixmatch"] * (len(sweeps.k) * len(sweeps.k_arms) + len(sweeps.gamma) + len(sweeps.beta))
    methods = [config.losses.method if method == "mixmatch" else method for method in methods]
    steps = generator.pretrain_steps + generator.finetune_steps * (1 + len(sweeps.gamma))
    generates = sweeps.k or sweeps.gamma or any("synthetic" in ARMS[arm].unlabelled for arm in arms)
    image = GENERATOR * (generator.width / 16) ** 1.7 * (config.crops.size / 32) ** 2
    classifiers = sum(_training(config.train, config.crops.size, method) for method in methods)
    return seeds * classifiers + (steps * generator.batch * image if generates else 0)


def _training(settings: Training, size: int, method: str) -> float:
    image = TRAINING.get(settings.backbone, OTHER_TRAINING) * (size / 32) ** 2
    return settings.steps * settings.batch * PASSES.get(method, 3.6) * image


def _detector(config: Config, amounts: Amounts) -> float:
    settings = config.detector
    if amounts.whole_images or settings.model is None or settings.detections:
        return 0
    return DETECTOR_PIXEL * settings.size**2 * (settings.steps * settings.batch + amounts.frames / 5)


def _delivered_detector(config: Config, amounts: Amounts) -> float:
    settings, (side, window) = config.detector, amounts.detector
    if not (own := _detector(config, amounts)) or not uses_pretrained_detector(config):
        return own
    boxes = amounts.labelled + amounts.unlabelled + amounts.test
    searched = min(amounts.unlabelled, 1.5 * unlabelled_limit(config.recommended, amounts.classes))
    frames = (searched + min(amounts.labelled, 300)) * amounts.frames / boxes + min(100, amounts.test)
    return PRETRAINED_PIXEL * window**2 * 8 * settings.pretrained_steps + SEARCHED_PIXEL * side**2 * frames


@lru_cache(maxsize=1)
def _read(path: Path, test_split: str | None, ask: bool) -> Dataset:
    return read_dataset(path, test_split, ask=ask)
