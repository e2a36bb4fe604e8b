"""From every run's test logits to the figures of a fold: arms, claims, sweeps and the model to deliver."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cgda.evaluation.calibration import calibration_error
from cgda.evaluation.intervals import contrast, interval
from cgda.evaluation.metrics import METRICS, Estimate, estimates, merit, relative_auc, score
from cgda.experiment.claims import CLAIMS


@dataclass(frozen=True, eq=False)
class Outcome:
    """One model's scores. Choices may look at `validation` and `fault` only."""

    validation: dict[str, float]
    fault: str | None
    logits: np.ndarray
    labels: np.ndarray

    @cached_property
    def test(self) -> dict[str, float]:
        return score(self.logits, self.labels) | {"calibration_error": calibration_error(self.logits, self.labels)}


def mean_validation(seeds: Sequence[Outcome]) -> dict[str, float]:
    return _mean([outcome.validation for outcome in seeds])


def best_on_validation(candidates: dict[str, list[Outcome]]) -> str | None:
    """The candidate whose sound runs score best; None if every run collapsed or diverged."""
    sound = {name: kept for name, seeds in candidates.items() if (kept := [seed for seed in seeds if not seed.fault])}
    return max(sound, key=lambda name: merit(mean_validation(sound[name])), default=None)


def best_seed(seeds: Sequence[Outcome]) -> Outcome:
    return max((seed for seed in seeds if not seed.fault), key=lambda seed: merit(seed.validation))


def summarise(seeds: Sequence[Outcome], baseline_auc: float) -> dict[str, Any]:
    """Means over seeds, and each seed's own."""
    test, validation = _mean([outcome.test for outcome in seeds]), mean_validation(seeds)
    return {
        **test,
        "relative_auc": relative_auc(test["auc"], baseline_auc),
        **{f"validation_{name}": value for name, value in validation.items()},
        "by_seed": [outcome.test for outcome in seeds],
        "faults": [outcome.fault for outcome in seeds if outcome.fault],
    }


def arm_figures(arms: dict[str, list[Outcome]], units: np.ndarray) -> dict[str, dict[str, Any]]:
    baseline_auc = _mean([outcome.test for outcome in arms["baseline"]])["auc"]
    return {
        arm: summarise(seeds, baseline_auc)
        | {"intervals": {metric: interval(found, units) for metric, found in _estimates(seeds).items()}}
        for arm, seeds in arms.items()
    }


def compare(arms: dict[str, list[Outcome]], units: np.ndarray, clean: np.ndarray) -> dict[str, Any]:
    """Each claim whose arm and control both ran. Leaked crops favour an arm that memorises, so they judge none."""
    judged = len(np.unique(arms["baseline"][0].labels[clean])) > 1
    rows = clean if judged else slice(None)
    found = {arm: _estimates(seeds, rows) for arm, seeds in arms.items()}
    withheld = {} if judged else {"interval": None, "verdict": None}
    claims = [
        {"step": step, "arm": arm, "control": control}
        | {metric: contrast(found[arm][metric], found[control][metric], units[rows]) | withheld for metric in METRICS}
        for step, arm, control in CLAIMS
        if arm in arms and control in arms
    ]
    return {"claims": claims, "compared_on": "all" if clean.all() else "clean" if judged else "leaked"}


def _estimates(seeds: Sequence[Outcome], rows: np.ndarray | slice = slice(None)) -> dict[str, list[Estimate]]:
    by_seed = [estimates(outcome.logits[rows], outcome.labels[rows]) for outcome in seeds]
    return {metric: [seed[metric] for seed in by_seed] for metric in METRICS}


def _mean(scores: Sequence[dict[str, float]]) -> dict[str, float]:
    return {name: float(np.mean([each[name] for each in scores])) for name in scores[0]}
