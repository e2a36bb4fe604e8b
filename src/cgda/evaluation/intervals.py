"""95% intervals and verdicts, which allow for a small test set and for the luck of training.

`units` names each test item's frame or group. The items of one unit may all be right or wrong together.
"""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np
from scipy.special import betaincinv, stdtrit

from cgda.evaluation.metrics import Estimate, weighted_mean

TAIL = 0.025


def interval(seeds: Sequence[Estimate], units: np.ndarray) -> list[float]:
    """For one model's score, or for the mean of several seeds' scores."""
    values = [seed.value for seed in seeds]
    mean, variance, weight = fmean(values), _variance(_deviations(seeds), units), _unit_weight(seeds[0], units)
    training = _seed_margin(values) if len(seeds) > 1 else 0
    below, above = (np.hypot(_test_margin(side, variance, weight), training) for side in (mean, 1 - mean))
    return np.clip([mean - below, mean + above], 0, 1).tolist()


def share(hits: np.ndarray, units: np.ndarray) -> tuple[float, list[float]] | tuple[None, None]:
    """The share of items that are hits, and its interval."""
    if not len(hits):
        return None, None
    estimate = weighted_mean(hits, np.ones(len(hits)))
    return estimate.value, interval([estimate], units)


def contrast(arm: Sequence[Estimate], control: Sequence[Estimate], units: np.ndarray) -> dict[str, Any]:
    """An arm less its control, paired by seed and by test item. One seed cannot show how much of that is luck."""
    ours, theirs = (np.array([seed.value for seed in seeds]) for seeds in (arm, control))
    difference, count = float(ours.mean() - theirs.mean()), len(np.unique(units))
    if min(len(arm), len(control)) < 2:
        return {"difference": difference, "interval": None, "verdict": None}
    paired = len(arm) == len(control)
    training = _seed_margin(ours - theirs) if paired else np.hypot(_seed_margin(ours), _seed_margin(theirs))
    # As if on one more unit they had disagreed: arms that agree on a few images are not known to be equal.
    variance = _variance(_deviations(arm) - _deviations(control), units) + _unit_weight(arm[0], units) ** 2
    # Each part keeps its own t (Banerjee, 1961). Pooled degrees of freedom trust two seeds that agree by chance.
    margin = np.hypot(training, stdtrit(max(count - 1, 1), 1 - TAIL) * np.sqrt(variance))
    verdict = "unclear" if abs(difference) <= margin else "helped" if difference > 0 else "hurt"
    bounds = np.clip([difference - margin, difference + margin], -1, 1).tolist()
    return {"difference": difference, "interval": bounds, "verdict": verdict}


def _test_margin(value: float, variance: float, weight: float) -> float:
    """How far below `value` the truth may lie, had one more unit, of this weight, been wholly wrong.

    It is a quantile of the beta distribution with that mean and variance. For a share of independent items, that is
    exactly the bound of Clopper and Pearson.
    """
    mean = value / (1 + weight)
    if mean < 1e-12:
        return value
    spread = (variance + (weight * value) ** 2 / (1 + weight)) / (1 + weight) ** 2
    count = mean * (1 - mean) / spread
    return value - betaincinv(mean * count, (1 - mean) * count, TAIL)


def _seed_margin(values: Sequence[float] | np.ndarray) -> float:
    return stdtrit(len(values) - 1, 1 - TAIL) * np.std(values, ddof=1) / np.sqrt(len(values))


def _deviations(seeds: Sequence[Estimate]) -> np.ndarray:
    return np.mean([seed.deviations for seed in seeds], 0)


def _variance(deviations: np.ndarray, units: np.ndarray) -> float:
    return float(np.square(_by_unit(deviations, units)).sum())


def _unit_weight(estimate: Estimate, units: np.ndarray) -> float:
    """The weight of a unit of the kind that the variance comes from, such as the only image of a rare class."""
    weights = _by_unit(estimate.weights, units)
    return float((weights**3).sum() / (weights**2).sum())


def _by_unit(values: np.ndarray, units: np.ndarray) -> np.ndarray:
    return np.bincount(np.unique(units, return_inverse=True)[1], values)
