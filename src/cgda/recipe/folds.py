"""Cross-validation that keeps related crops on one side."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self, TypeVar

import numpy as np
import pandas as pd
from scipy import stats

from cgda.data.pools import Pool
from cgda.evaluation.calibration import fit_temperature
from cgda.evaluation.metrics import balancing_weights, log_probabilities

Name = TypeVar("Name")
FEWEST_GROUPS = 4  # with fewer, their spread says nothing about an error


@dataclass(frozen=True, eq=False)
class Folds:
    """The labelled crops' folds, and judgements of logits that were each predicted without the crop's own fold."""

    labels: np.ndarray
    groups: np.ndarray
    numbers: np.ndarray

    @classmethod
    def of(cls, labelled: Pool, count: int, seed: int) -> Self:
        groups = groups_of(labelled.index)
        return cls(labelled.labels, groups, deal(labelled.labels, groups, count, seed))

    @cached_property
    def tested(self) -> np.ndarray:
        return testable(self.labels, self.numbers)

    @property
    def can_judge(self) -> bool:
        return len(np.unique(self.labels[self.tested])) > 1

    def held_out(self, predict: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """`predict` is given a mask of the rows to predict, and learns from the others."""
        parts = [predict(self.numbers == number) for number in np.unique(self.numbers)]
        return np.concatenate(parts)[np.argsort(np.argsort(self.numbers, kind="stable"))]

    def temperature(self, logits: np.ndarray) -> float:
        """Fitted with the rarer classes repeated, since the heads favour no class."""
        if not self.can_judge:
            return 1.0
        rows, counts = np.flatnonzero(self.tested), np.bincount(self.labels)
        rows = np.repeat(rows, (counts.max() // counts[self.labels[rows]]).clip(max=10))
        spread = float(logits.std()) + 1e-9  # which keeps the search inside its bounds
        return spread * fit_temperature(logits[rows] / spread, self.labels[rows])

    def losses(self, logits: np.ndarray) -> np.ndarray:
        """Each tested crop's part of the calibrated log loss, in which every class counts the same."""
        logs, labels = log_probabilities(logits / self.temperature(logits))[self.tested], self.labels[self.tested]
        weights = balancing_weights(labels)
        return -logs[np.arange(len(labels)), labels] * weights / weights.sum()

    def first_of_the_best(self, options: Mapping[Name, np.ndarray], confidence: float) -> Name:
        """The first option whose loss cannot be said, with this confidence, to exceed the lowest."""
        if not self.can_judge:
            return next(iter(options))
        losses = {name: self.losses(logits) for name, logits in options.items()}
        lowest, groups = min(losses.values(), key=np.sum), self.groups[self.tested]
        groups = groups if len(np.unique(groups)) >= FEWEST_GROUPS else np.arange(len(groups))
        errors = stats.t.ppf(confidence, len(np.unique(groups)) - 1)
        return next(name for name, loss in losses.items() if standard_errors(loss - lowest, groups) <= errors)


def groups_of(index: pd.DataFrame) -> np.ndarray:
    """Each crop's unit. Where most classes lie within one unit, its frame; failing that, the crop itself."""
    for name in ("unit", "image"):
        if name in index and index[name].notna().all() and (index.groupby("label")[name].nunique() > 1).mean() > 0.5:
            return pd.factorize(index[name])[0]
    return np.arange(len(index))


def deal(labels: np.ndarray, groups: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Each crop's fold, of at most `count`. A group goes to the fold that has least of its classes, largest first."""
    members = list(pd.Series(groups).groupby(groups).indices.values())
    shuffled = [members[position] for position in np.random.default_rng(seed).permutation(len(members))]
    shares, folds = balancing_weights(labels), np.zeros(len(labels), int)
    held = np.zeros((count, labels.max() + 1))
    for rows in sorted(shuffled, key=len, reverse=True):
        folds[rows] = fold = np.argmin(held[:, labels[rows]] @ shares[rows] + 1e-9 * held.sum(1))
        np.add.at(held[fold], labels[rows], shares[rows])
    return np.unique(folds, return_inverse=True)[1]


def testable(labels: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """The crops whose class is in another fold too. No model could get the others right."""
    return pd.Series(folds).groupby(labels).transform("nunique").to_numpy() > 1


def standard_errors(gains: np.ndarray, groups: np.ndarray) -> float:
    """How far the sum of the gains lies above zero, in standard errors that treat each group as one observation."""
    _, members, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    residuals = np.bincount(members, gains) - gains.mean() * sizes
    return float(gains.sum() / np.sqrt(residuals @ residuals * len(sizes) / (len(sizes) - 1) + 1e-12))


def evenly(labels: np.ndarray, count: int, seed: int) -> np.ndarray:
    """At most `count` rows, spread as evenly over the classes as they allow."""
    order = np.random.default_rng(seed).permutation(len(labels))
    order = order[np.argsort(labels[order], kind="stable")]
    ranks = np.arange(len(order)) - np.searchsorted(labels[order], labels[order])
    return np.sort(order[np.argsort(ranks, kind="stable")][:count])
