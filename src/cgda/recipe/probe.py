"""A linear head on frozen features, in which each layer counts as much as cross-validation finds it worth.

The last layers know objects, and the early ones know texture and heat. Which matters depends on the images.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from cgda.recipe.folds import evenly, testable
from cgda.recipe.ridge import held_out, ridge, targets_of, weights_of

MOST_CROPS, ROUNDS = 800, 30  # of the search for the layers' shares
PRIOR = 0.3  # pulls the shares towards equal ones, as hard as this many labels would
LOG_PENALTY = -1.0


@dataclass(frozen=True)
class Scaling:
    """Features are centred, then scaled so that each layer's mean square is its share."""

    centre: Tensor
    scale: Tensor
    penalty: float

    def __call__(self, features: np.ndarray) -> Tensor:
        return (torch.from_numpy(features).float() - self.centre) * self.scale

    def undone(self, coefficients: Tensor) -> tuple[Tensor, Tensor]:
        """The weight and bias that give the same scores from unscaled features."""
        weight = coefficients.T * self.scale
        return weight, -weight @ self.centre


@dataclass(frozen=True)
class Examples:
    """Scaled features with their labels."""

    features: Tensor
    labels: np.ndarray
    classes: int
    penalty: float
    balance: bool

    def __getitem__(self, rows: np.ndarray) -> Self:
        return replace(self, features=self.features[rows], labels=self.labels[rows])

    @property
    def targets(self) -> Tensor:
        return targets_of(self.labels, self.classes)

    @property
    def weights(self) -> Tensor:
        return weights_of(self.labels, self.balance)

    def head(self) -> Tensor:
        return ridge(self.features, self.targets, self.weights, self.penalty)


def fit_scaling(features: np.ndarray, widths: Sequence[int], labels: np.ndarray, folds: np.ndarray) -> Scaling:
    rows = evenly(labels, MOST_CROPS, 0)
    sample, labels, folds = torch.from_numpy(features[rows]).float(), labels[rows], folds[rows]
    # The head has no intercept, so its boundaries pass through the centre, which must not lie inside the largest class.
    centre, scales = weights_of(labels) @ sample / len(sample), []
    for layer in sample.split(list(widths), 1):
        spread = layer.std(0)
        scale = 1 / (spread + 0.1 * spread.mean() + 1e-6)  # a channel that hardly varies is not blown up
        scales.append(scale / (spread * scale).norm().clamp(min=1e-6))
    layers = ((sample - centre) * torch.cat(scales)).split(list(widths), 1)
    shares, penalty = _shares(torch.stack([layer @ layer.T for layer in layers]), labels, folds)
    return Scaling(
        centre, torch.cat([scale * share**0.5 for scale, share in zip(scales, shares, strict=True)]), penalty
    )


@torch.enable_grad()
def _shares(kernels: Tensor, labels: np.ndarray, folds: np.ndarray) -> tuple[list[float], float]:
    """The layers' shares and the ridge penalty, by descending the cross-validated loss."""
    logits, penalty, sharpness = torch.zeros(len(kernels)), torch.tensor(LOG_PENALTY), torch.tensor(2.0)
    optimiser = torch.optim.Adam([value.requires_grad_() for value in (logits, penalty, sharpness)], 0.2)
    targets, weights = targets_of(labels, max(2, labels.max() + 1)), weights_of(labels)
    counted = weights * torch.tensor(testable(labels, folds))
    for _ in range(ROUNDS if counted.any() else 0):
        scores = held_out(torch.tensordot(logits.softmax(0), kernels, 1), targets, weights, penalty.exp(), folds)
        loss = counted @ cross_entropy(scores * sharpness.exp(), torch.from_numpy(labels), reduction="none")
        optimiser.zero_grad()
        (loss + PRIOR * (logits.square().sum() + (penalty - LOG_PENALTY) ** 2)).backward()
        optimiser.step()
    return logits.softmax(0).tolist(), penalty.exp().item()
