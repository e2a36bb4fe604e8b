"""Which of mirroring, flipping, turning and inverting leave a crop's class alone, judged from the data.

A change is allowed if it gives images like those that the data holds anyway, and if it confuses no classes.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, normalize

from cgda.config.recipe import Recommended
from cgda.data.pools import Pool
from cgda.recipe.features import quick_encoder
from cgda.recipe.folds import deal, evenly, groups_of, testable
from cgda.recipe.ridge import held_out, targets_of, weights_of
from cgda.training.augment import SYMMETRIES
from cgda.training.encoders import Encoder
from cgda.training.inference import device_of, over_pool

OF_POLICY = {"none": (), "shift": ("mirror",), "colour": ("mirror",), "thermal": tuple(SYMMETRIES)}
CROPS, FOLDS, PENALTY = 320, 8, 0.1
FEWEST_CROPS = 60  # with fewer, nothing can be told from anything, and every change would pass as natural
# A change is natural if this share of crops, changed or not, is taken for the other kind. A network that never saw
# the other polarity fails outright on it, so inverting needs less proof.
GREY = {"mirror": 0.0, "flip": 0.15, "turn": 0.15, "invert": 0.08}
# Photographs vary so much that a few hundred hardly show which way is up, so they must be near chance.
COLOUR = {"mirror": 0.0, "flip": 0.42, "turn": 0.42}
MARGIN_LEFT = 0.3  # it confuses a class if less than this share of the class's margin is left


def symmetries_for(
    labelled: Pool, unlabelled: Pool, settings: Recommended, seed: int, device: torch.device
) -> tuple[str, ...]:
    if settings.augment != "auto":
        return OF_POLICY[settings.augment]
    return choose_symmetries(labelled, unlabelled, quick_encoder(settings, device), seed)


def choose_symmetries(labelled: Pool, unlabelled: Pool, encoder: Encoder | None, seed: int) -> tuple[str, ...]:
    """Without a pretrained `encoder` only mirroring is tried: a short run from scratch cannot learn the others."""
    known = labelled[evenly(labelled.labels, int(np.clip(8 * len(labelled.spec.classes), CROPS, 3 * CROPS)), seed)]
    crops = known + unlabelled.sample(max(0, CROPS - len(known)), seed)
    folds = deal(known.labels, groups_of(known.index), FOLDS, seed)
    # Pretrained features hardly change in a mirror, so the pixels are asked too.
    lenses: list[Callable[[Tensor], Tensor]] = [_pixels, encoder] if encoder else [_pixels]
    device = device_of(encoder) if encoder else torch.device("cpu")
    plain = [over_pool(partial(_seen, lens, None), crops, device) for lens in lenses]

    needed = GREY if labelled.spec.channels == 1 else COLOUR

    def is_allowed(name: str) -> bool:
        changed = [over_pool(partial(_seen, lens, name), crops, device) for lens in lenses]
        kernels = list(map(_kernel, plain, changed))
        if confuses_classes(kernels, known.labels, folds):
            return False
        return mistaken_share(kernels[-1], folds) >= needed[name]

    names = list(needed) if encoder and len(crops) >= FEWEST_CROPS else ["mirror"]
    return tuple(name for name in names if is_allowed(name))


def mistaken_share(kernel: Tensor, folds: np.ndarray) -> float:
    """The held-out error in telling crops from their changed copies, which are the kernel's second half."""
    count = len(kernel) // 2
    folds = np.tile(np.r_[folds, np.arange(count - len(folds)) % FOLDS], 2)
    kinds = torch.tensor([1.0, -1.0]).repeat_interleave(count)[:, None]
    return float((held_out(kernel, kinds, torch.ones(2 * count), PENALTY, folds) * kinds <= 0).float().mean())


def confuses_classes(kernels: Sequence[Tensor], labels: np.ndarray, folds: np.ndarray) -> bool:
    """Whether, once the changed copies keep their labels, answers are near chance or a class loses its margin."""

    def margins(kernel: Tensor, copies: int) -> np.ndarray:
        rows = torch.cat([torch.arange(len(labels)) + copy * len(kernel) // 2 for copy in range(copies)])
        known = np.tile(labels, copies)
        targets = targets_of(known, max(2, labels.max() + 1))
        scores = held_out(kernel[rows[:, None], rows], targets, weights_of(known), PENALTY, np.tile(folds, copies))
        own = targets > 0
        return (scores[own] - scores.masked_fill(own, -torch.inf).amax(1))[: len(labels)].numpy()

    if not (tested := testable(labels, folds)).any():
        return True
    before, after = (
        pd.DataFrame([margins(kernel, copies)[tested] for kernel in kernels]).T.groupby(labels[tested])
        for copies in (1, 2)
    )
    # A change must be shown harmless: with few labels, left and right look just like classes that cannot be learnt.
    recall = max((after[lens].agg(lambda margins: (margins > 0).mean())).mean() for lens in range(len(kernels)))
    chance = 1 / after.ngroups
    if recall <= chance + 2 * np.sqrt(chance * (1 - chance) * (1 / after.size()).sum()) / after.ngroups:
        return True
    error = np.sqrt(before.var().fillna(0).mean().max() / before.size())
    margin = before.mean().max(axis=1)
    return bool(((margin > 3 * error) & (after.mean().max(axis=1) < MARGIN_LEFT * margin)).any())


def _seen(lens: Callable[[Tensor], Tensor], name: str | None, crops: Tensor) -> Tensor:
    return lens(SYMMETRIES[name](crops / 255) if name else crops / 255)


def _pixels(images: Tensor) -> Tensor:
    return adaptive_avg_pool2d(images, 12).flatten(1)


def _kernel(plain: np.ndarray, changed: np.ndarray) -> Tensor:
    features = torch.from_numpy(np.concatenate([plain, changed]))
    spread = features.std(0)
    features = normalize((features - features.mean(0)) / (spread + 0.1 * spread.mean() + 1e-6))
    return (2 * (features @ features.T - 1)).exp()  # to a linear kernel, a crop and its negative would cancel
