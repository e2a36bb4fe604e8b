"""Choosing between the head on frozen features, the fine-tuned network, and the mean of the two."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from cgda.data.pools import Pool
from cgda.recipe.folds import Folds, evenly
from cgda.recipe.limits import FEWEST_LABELS
from cgda.training.encoders import Ensemble
from cgda.training.inference import pool_logits

CONFIDENCE = 0.99  # that tells two candidates apart
LARGEST_DEFICIT = 0.15  # in log loss, that speed may cost where a few uneven groups leave much in doubt
BOXES_DEFICIT = 0.1  # that it may cost even beyond doubt for boxes, of which a frame holds many
LEAST_SKILL = 0.6  # the share of the frozen head's gain over chance that makes the network worth averaging with it


@dataclass(frozen=True)
class Candidate:
    """A network, cross-validated logits of the labelled crops, and how many unlabelled crops it learnt from."""

    network: Ensemble
    held_out: np.ndarray
    unlabelled: int
    boldness: float = 1  # how much wider the network's logits are than the cross-validated ones


def choose(tuned: np.ndarray, frozen: np.ndarray, folds: Folds, boxes: bool = False) -> str:
    """From held-out logits on the same folds: the fastest that cannot be told from the best.

    Beside the frozen networks the small one costs next to nothing, so the mean of both comes before the head alone.
    """
    tuned, frozen = (logits / folds.temperature(logits) for logits in (tuned, frozen))
    own, theirs, chance = (folds.losses(logits).sum() for logits in (tuned, frozen, 0 * frozen))
    if boxes and speed_counts(folds):
        is_tied = folds.first_of_the_best({"tuned": tuned, "frozen": frozen}, CONFIDENCE) == "tuned"
        if own - theirs <= BOXES_DEFICIT * (2 if is_tied else 1):
            return "tuned"
    options = {"both": (tuned + frozen) / 2} if chance - own >= LEAST_SKILL * (chance - theirs) else {}
    options |= {"frozen": frozen}
    comes_first = speed_counts(folds) and own - theirs <= LARGEST_DEFICIT
    options = {"tuned": tuned} | options if comes_first else options | {"tuned": tuned}
    return folds.first_of_the_best(options, CONFIDENCE)


def speed_counts(folds: Folds) -> bool:
    return bool(folds.tested.sum() >= FEWEST_LABELS)


def calibrated(candidate: Candidate, temperature: float) -> Candidate:
    for parameter in candidate.network.head.parameters():
        parameter.div_(temperature)
    return replace(candidate, held_out=candidate.held_out / temperature)


def averaged(tuned: Candidate, frozen: Candidate, labelled: Pool) -> Candidate:
    """The mean of two calibrated candidates' logits. The fine-tuned one has grown surer than its scouts were."""
    seen = pool_logits(tuned.network, labelled[evenly(labelled.labels, 256, 0)])
    final, scouts, head = (float(each.var(1).mean() ** 0.5) for each in (seen, tuned.held_out, frozen.held_out))
    boldness = (final + head) / (scouts + head) if scouts else 1
    first, second = tuned.network.cpu(), frozen.network.cpu()
    network = Ensemble([*first.encoders, *second.encoders], first.head.out_features).requires_grad_(False)  # type: ignore[list-item]
    network.head.weight.copy_(torch.cat([first.head.weight, second.head.weight], 1) / 2)
    network.head.bias.copy_((first.head.bias + second.head.bias) / 2)
    held_out = (tuned.held_out + frozen.held_out) / 2
    return Candidate(network, held_out, max(tuned.unlabelled, frozen.unlabelled), boldness)
