"""Numbers and verdicts in words. A difference is in points (hundredths), and only a ratio or a share has a % sign."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from cgda.report.evidence import Details

METRIC_NAMES = {"auc": "AUC", "accuracy": "accuracy", "balanced_accuracy": "balanced accuracy"}
VERDICTS = {"helped": "Helped", "hurt": "Hurt", "unclear": "Can’t be told from its control"}
UNDEFINED = "n/a"


def headline(details: Details) -> str:
    """The metric of the paper whose setting this is."""
    return "accuracy" if details["whole_images"] else "auc"


def number(value: float | None, spec: str) -> str:
    return UNDEFINED if value is None else format(value, spec).replace("-", "−")


def score(value: float, metric: str) -> str:
    return number(value, ".3f" if metric == "auc" else ".2%")


def score_range(bounds: Sequence[float] | None, metric: str) -> str:
    return " to ".join(score(bound, metric) for bound in bounds) if bounds else "no interval"


def points(difference: float) -> str:
    return number(100 * difference, "+.2f")


def points_range(bounds: Sequence[float] | None) -> str:
    return " to ".join(map(points, bounds)) if bounds else "no interval"


def relative(percent: float | None) -> str:
    return number(None if percent is None else percent / 100, "+.2%")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def claims(details: Details) -> list[dict[str, Any]]:
    """Each claim under the headline metric, the largest gain first. Adding no detections is no step."""
    metric, arms = headline(details), details["arms"]
    found = [
        claim | claim[metric] | {"faulty": [claim[side] for side in ("arm", "control") if arms[claim[side]]["faults"]]}
        for claim in details["claims"]
        if claim["arm"] != "detector_labels" or details["pools"]["strong"]
    ]
    return sorted(found, key=lambda claim: -claim["difference"])


def tally(details: Details) -> str:
    verdicts = Counter(claim["verdict"] for claim in claims(details))
    if not verdicts:
        return "No step was compared with its control: add arms in params.yaml."
    return (
        f"Of {counted(verdicts.total(), 'step')} compared with a control, {verdicts['helped'] or 'none'} helped, "
        f"{verdicts['hurt'] or 'none'} hurt and {verdicts['unclear'] or 'none'} can’t be told from the control."
    )


def seed_count(details: Details) -> int:
    return len(details["arms"]["baseline"]["by_seed"])


def incidents(details: Details) -> list[str]:
    """Every run that was skipped, collapsed or diverged, sweep points included."""
    runs = details["arms"] | {
        f"{arm} {sweep}={point['setting']}": point
        for sweep, curves in details["sweeps"].items()
        for arm, curve in curves.items()
        for point in curve
    }
    names: dict[str, list[str]] = {}
    for name, run in runs.items():
        for fault, count in sorted(Counter(run["faults"]).items()):
            seeds = f" ({count} of {len(run['by_seed'])} seeds)" if len(run["by_seed"]) > 1 else ""
            names.setdefault(f"{fault.capitalize()}, so never delivered, though still scored", []).append(name + seeds)
    for name, reason in details["skipped"].items():
        names.setdefault(f"Skipped ({reason})", []).append(name)
    return [f"{what}: {', '.join(which)}." for what, which in names.items()]
