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
    metric = headline(details)
    found = [
        claim | claim[metric] | {"faulty": _faulty(details, claim["arm"], claim["control"])}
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
        for fault in faults(run):
            names.setdefault(f"{fault.capitalize()} (such runs are scored, but never delivered)", []).append(name)
    for name, reason in details["skipped"].items():
        names.setdefault(f"Skipped ({reason})", []).append(name)
    return [f"{what}: {', '.join(which)}." for what, which in names.items()]


def faults(scores: dict[str, Any]) -> list[str]:
    """What went wrong with an arm or a sweep's point, and in how many of its seeds."""
    seeds, counts = len(scores["by_seed"]), sorted(Counter(scores["faults"]).items())
    return [fault if count == seeds else f"{fault} in {count} of {seeds} seeds" for fault, count in counts]


def _faulty(details: Details, *arms: str) -> list[str]:
    return [f"{arm} {fault}" for arm in arms for fault in faults(details["arms"][arm])]
