"""Choosing between the head on frozen features, the fine-tuned network, and the mean of the two."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from cgda.recipe.folds import Folds
from cgda.recipe.limits import FEWEST_LABELS
from cgda.training.encoders import Ensemble

TUNED_SHARE = 0.35  # in a mean of the two: it is the weaker wherever it is not chosen alone
CONFIDENCE = 0.99  # that tells two candidates apart
LARGEST_DEFICIT = 0.15  # in log loss, that speed may cost where a few uneven groups leave much in doubt


@dataclass(frozen=True)
class Candidate:
    """A network, cross-validated logits of the labelled crops, and how many unlabelled crops it learnt from."""

    network: Ensemble
    held_out: np.ndarray
    unlabelled: int


def choose(tuned: np.ndarray, frozen: np.ndarray, folds: Folds, boxes: bool = False) -> str:
    """From held-out logits on the same folds: the fastest that cannot be told from the best."""
    tuned, frozen = (logits / folds.temperature(logits) for logits in (tuned, frozen))
    options = {"tuned": tuned, "frozen": frozen, "both": TUNED_SHARE * tuned + (1 - TUNED_SHARE) * frozen}
    deficit = (folds.losses(tuned) - folds.losses(frozen)).sum()
    if boxes and folds.tested.sum() >= FEWEST_LABELS:  # a frame holds many, so a slow model must clearly be better
        tied = folds.first_of_the_best({"tuned": tuned, "frozen": frozen}, CONFIDENCE) == "tuned"
        if tied or deficit <= LARGEST_DEFICIT:
            return "tuned"
    speed_counts = folds.tested.sum() >= FEWEST_LABELS and deficit <= LARGEST_DEFICIT
    order = ("tuned", "frozen", "both") if speed_counts else ("frozen", "both", "tuned")
    return folds.first_of_the_best({name: options[name] for name in order}, CONFIDENCE)


def calibrated(candidate: Candidate, temperature: float) -> Candidate:
    for parameter in candidate.network.head.parameters():
        parameter.div_(temperature)
    return replace(candidate, held_out=candidate.held_out / temperature)


def averaged(tuned: Candidate, frozen: Candidate) -> Candidate:
    """The weighted mean of two calibrated candidates' logits."""
    first, second = tuned.network.cpu(), frozen.network.cpu()
    network = Ensemble([*first.encoders, *second.encoders], first.head.out_features).requires_grad_(False)  # type: ignore[list-item]
    network.head.weight.copy_(torch.cat([TUNED_SHARE * first.head.weight, (1 - TUNED_SHARE) * second.head.weight], 1))
    network.head.bias.copy_(second.head.bias.lerp(first.head.bias, TUNED_SHARE))
    held_out = TUNED_SHARE * tuned.held_out + (1 - TUNED_SHARE) * frozen.held_out
    return Candidate(network, held_out, max(tuned.unlabelled, frozen.unlabelled))
