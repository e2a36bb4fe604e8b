"""Ridge regression on class targets. It has a closed form, and so has its cross-validation."""

import numpy as np
import torch
from torch import Tensor

from cgda.evaluation.metrics import balancing_weights


def targets_of(labels: np.ndarray, classes: int) -> Tensor:
    return torch.eye(classes)[labels] - 1 / classes


def weights_of(labels: np.ndarray, balance: bool = True) -> Tensor:
    """With a mean of one."""
    weights = balancing_weights(labels) if balance else np.ones(len(labels))
    return torch.tensor(weights / weights.mean(), dtype=torch.float32)


def ridge(features: Tensor, targets: Tensor, weights: Tensor, penalty: float) -> Tensor:
    """The features × classes coefficients, by whichever of the two normal equations is smaller."""
    roots = weights.sqrt()[:, None]
    features, targets = features * roots, targets * roots
    if len(features) < features.shape[1]:
        return features.T @ torch.linalg.solve(features @ features.T + penalty * torch.eye(len(features)), targets)
    return torch.linalg.solve(features.T @ features + penalty * torch.eye(features.shape[1]), features.T @ targets)


def held_out(kernel: Tensor, targets: Tensor, weights: Tensor, penalty: Tensor | float, folds: np.ndarray) -> Tensor:
    """Each row's prediction by the regression on the other folds, all from one inverse."""
    inverse = torch.linalg.inv(kernel + torch.diag(penalty / weights))
    duals, residuals = inverse @ targets, torch.zeros_like(targets)
    for fold in np.unique(folds):
        rows = torch.from_numpy(np.flatnonzero(folds == fold))
        residuals[rows] = torch.linalg.solve(inverse[rows[:, None], rows], duals[rows])
    return targets - residuals
