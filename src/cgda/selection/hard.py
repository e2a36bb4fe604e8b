"""The hard set D_REF^LOW (thermal paper, Eq. 5–8), from labels and logits alone."""

from typing import Literal, NamedTuple

import numpy as np

from cgda.evaluation.metrics import log_probabilities


class Selection(NamedTuple):
    gamma: float
    confidence: np.ndarray
    errors: np.ndarray
    hard: np.ndarray


def select_hard(logits: np.ndarray, labels: np.ndarray, gamma: float | Literal["fence"]) -> Selection:
    confidence = np.exp(log_probabilities(logits).max(1))
    threshold = lower_fence(confidence) if gamma == "fence" else gamma
    errors = logits.argmax(1) != labels  # Eq. 6
    # Eq. 7 has ≤, which would select every sample once the scores saturate.
    return Selection(threshold, confidence, errors, errors | (confidence < threshold))  # Eq. 5


def lower_fence(confidence: np.ndarray) -> float:
    """Eq. 8: Q1 − 1.5·IQR. It may be negative, and then only errors are hard."""
    first, third = np.percentile(confidence, [25, 75])
    return float(first - 1.5 * (third - first))
