"""Scores of a classifier. Each takes weights, so that one call scores every bootstrap draw."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import log_softmax

METRICS = ("auc", "accuracy", "balanced_accuracy")


def log_probabilities(logits: np.ndarray) -> np.ndarray:
    return log_softmax(logits.astype(np.float64), axis=1)


def log_loss(logits: np.ndarray, labels: np.ndarray, balance: bool = False) -> float:
    losses = -log_probabilities(logits)[np.arange(len(labels)), labels]
    return float(np.average(losses, weights=balancing_weights(labels) if balance else None))


def balancing_weights(labels: np.ndarray) -> np.ndarray:
    """Weights under which every class that is present counts the same."""
    return 1 / np.bincount(labels)[labels]


def weighted_scores(logits: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> dict[str, np.ndarray]:
    """Each metric under each column of the N×B weights. Means over classes leave out those with no weight."""
    right = logits.argmax(1) == labels
    totals, hits = _totals(labels, weights, logits.shape[1]), _totals(labels[right], weights[right], logits.shape[1])
    # With two classes the margin ranks like the probability, and never saturates.
    scores = logits - logits[:, ::-1] if logits.shape[1] == 2 else log_probabilities(logits)
    with np.errstate(invalid="ignore"):
        areas = np.array([_area(scores[:, label], labels == label, weights) for label in np.unique(labels)])
        return {
            "auc": _mean_of_defined(areas),
            "accuracy": hits.sum(0) / totals.sum(0),
            "balanced_accuracy": _mean_of_defined(hits / totals),
        }


def score(logits: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    scores = weighted_scores(logits, labels, np.ones((len(labels), 1)))
    return {name: float(value[0]) for name, value in scores.items()} | {"log_loss": log_loss(logits, labels)}


def predicted_shares(logits: np.ndarray) -> np.ndarray:
    return np.bincount(logits.argmax(1), minlength=logits.shape[1]) / len(logits)


def has_collapsed(logits: np.ndarray, labels: np.ndarray) -> bool:
    """Whether one class takes so many predictions that the others get under a tenth of their true share."""
    shares = predicted_shares(logits)
    return bool(1 - shares.max() < 0.1 * np.mean(labels != shares.argmax()))


def relative_auc(auc: float, baseline: float) -> float | None:
    return 100 * (auc / baseline - 1) if baseline else None


def merit(validation: dict[str, Any]) -> tuple[float, float]:
    """The order in which validation scores are preferred: by AUC, then by loss."""
    return validation["auc"], -validation["log_loss"]


def _area(scores: np.ndarray, positive: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The chance that a positive outscores a negative, a tie counting half."""
    levels = np.unique(scores[positive])
    # Odd bins hold the positives' scores, and even bins the gaps between them.
    bins = np.searchsorted(levels, scores, "left") + np.searchsorted(levels, scores, "right")
    count = 2 * len(levels) + 1
    negatives, positives = np.split(_totals(bins + count * positive, weights, 2 * count), 2)
    return (positives * (negatives.cumsum(0) - negatives / 2)).sum(0) / (positives.sum(0) * negatives.sum(0))


def _totals(bins: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    ones = np.ones(len(bins), weights.dtype)
    members = sparse.csc_array((ones, bins, np.arange(len(bins) + 1)), shape=(count, len(bins)))
    return (members @ weights).astype(np.float64)


def _mean_of_defined(values: np.ndarray) -> np.ndarray:
    return np.nansum(values, 0) / np.isfinite(values).sum(0)
