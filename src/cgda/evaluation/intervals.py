"""Paired bootstrap intervals, over whole frames and over seeds."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cgda.evaluation.metrics import METRICS, weighted_scores

Draws = dict[str, np.ndarray]
DRAWS = 1000


class Bootstrap:
    """One set of resamplings, shared by every arm so that differences are paired."""

    def __init__(self, labels: np.ndarray, units: np.ndarray, seeds: int) -> None:
        rng = np.random.default_rng(0)
        names, self.members = np.unique(units, return_inverse=True)
        self.labels = labels
        self.unit_counts = rng.multinomial(len(names), np.full(len(names), 1 / len(names)), DRAWS).T.astype(np.float32)
        self.seed_shares = rng.multinomial(seeds, np.full(seeds, 1 / seeds), DRAWS).T / seeds

    def draws(self, logits_by_seed: Sequence[np.ndarray]) -> Draws:
        """Each metric's mean over seeds, in every resampling."""
        per_seed = [self._resampled(logits) for logits in logits_by_seed]
        return {name: (np.array([seed[name] for seed in per_seed]) * self.seed_shares).sum(0) for name in METRICS}

    def _resampled(self, logits: np.ndarray) -> Draws:
        blocks = [weighted_scores(logits, self.labels, part[self.members]) for part in np.hsplit(self.unit_counts, 4)]
        return {name: np.concatenate([block[name] for block in blocks]) for name in METRICS}


def interval(draws: np.ndarray) -> list[float] | None:
    """The 95% interval; None if most resamplings lack a class, so that the score is undefined."""
    defined = draws[np.isfinite(draws)]
    return np.percentile(defined, [2.5, 97.5]).tolist() if len(defined) > len(draws) / 2 else None


def contrast(difference: float, draws: np.ndarray) -> dict[str, Any]:
    """A difference between an arm and its control, with its interval and what that allows us to say."""
    bounds = interval(draws)
    verdict = "unclear" if bounds is None or bounds[0] <= 0 <= bounds[1] else "helped" if bounds[0] > 0 else "hurt"
    return {"difference": difference, "interval": bounds, "verdict": verdict}
