"""Scores of a classifier, each with what its interval needs."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import log_softmax

METRICS = ("auc", "accuracy", "balanced_accuracy")


class Estimate(NamedTuple):
    """A score from 0 to 1, as a weighted mean over test items."""

    value: float
    deviations: np.ndarray  # how far each item pulls the score from its value
    weights: np.ndarray  # the most that each item could move it


def log_probabilities(logits: np.ndarray) -> np.ndarray:
    return log_softmax(logits.astype(np.float64), axis=1)


def log_loss(logits: np.ndarray, labels: np.ndarray, balance: bool = False) -> float:
    losses = -log_probabilities(logits)[np.arange(len(labels)), labels]
    return float(np.average(losses, weights=balancing_weights(labels) if balance else None))


def balancing_weights(labels: np.ndarray) -> np.ndarray:
    """Weights under which every class that is present counts the same."""
    return 1 / np.bincount(labels)[labels]


def weighted_mean(values: np.ndarray, weights: np.ndarray) -> Estimate:
    shares = weights / weights.sum()
    value = float(np.average(values, weights=weights).clip(0, 1))
    return Estimate(value, shares * (values - value), shares)


def estimates(logits: np.ndarray, labels: np.ndarray) -> dict[str, Estimate]:
    """Means over classes leave out those with no item. One class alone has no AUC."""
    right = logits.argmax(1) == labels
    return {
        **({"auc": _auc(logits, labels)} if np.ptp(labels) else {}),
        "accuracy": weighted_mean(right, np.ones(len(labels))),
        "balanced_accuracy": weighted_mean(right, balancing_weights(labels)),
    }


def score(logits: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    values = {name: estimate.value for name, estimate in estimates(logits, labels).items()}
    return {"auc": np.nan, **values, "log_loss": log_loss(logits, labels)}


def predicted_shares(logits: np.ndarray) -> np.ndarray:
    return np.bincount(logits.argmax(1), minlength=logits.shape[1]) / len(logits)


def has_collapsed(logits: np.ndarray, labels: np.ndarray) -> bool:
    """Whether one class takes so many predictions that the others get under a tenth of their true share."""
    shares = predicted_shares(logits)
    return bool(1 - shares.max() < 0.1 * np.mean(labels != shares.argmax()))


def relative_auc(auc: float, baseline: float) -> float | None:
    return 100 * (auc / baseline - 1) if baseline else None


def merit(validation: dict[str, Any]) -> tuple[float, float]:
    """The order in which validation scores are preferred: by AUC, then by loss. Too few labels leave none."""
    return (validation["auc"], -validation["log_loss"]) if validation else (0, 0)


def _auc(logits: np.ndarray, labels: np.ndarray) -> Estimate:
    """The mean of each class against the rest. The deviations are DeLong's (1988)."""
    # With two classes the margin ranks like the probability, and never saturates.
    scores = logits - logits[:, ::-1] if logits.shape[1] == 2 else log_probabilities(logits)
    present = np.unique(labels)
    own, deviations, weights = np.zeros((3, len(labels)))
    for label in present:
        inside, column = labels == label, scores[:, label]
        own[inside] = _share_below(column[inside], column[~inside])
        others = weighted_mean(1 - _share_below(column[~inside], column[inside]), np.ones((~inside).sum()))
        deviations[~inside] += others.deviations / len(present)
        weights[~inside] += others.weights / len(present)
    area = weighted_mean(own, balancing_weights(labels))
    return Estimate(area.value, area.deviations + deviations, area.weights + weights)


def _share_below(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each value, the share of `others` that it outscores, a tie counting half."""
    ordered = np.sort(others)
    return (np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")) / (2 * len(others))
