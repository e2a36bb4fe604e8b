"""The ROC curve, for the report and for `dvc plots`."""

import numpy as np
from sklearn.metrics import roc_curve

from cgda.evaluation.metrics import log_probabilities


def roc(logits: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """False and true positive rates: of the second class of two, or else the mean of each class against the rest."""
    if logits.shape[1] == 2:
        return roc_curve(labels, logits[:, 1] - logits[:, 0])[:2]
    grid, scores = np.linspace(0, 1, 1001), log_probabilities(logits)
    curves = [np.interp(grid, *roc_curve(labels == label, scores[:, label])[:2]) for label in np.unique(labels)]
    return np.r_[0, grid], np.r_[0, np.mean(curves, 0)]
