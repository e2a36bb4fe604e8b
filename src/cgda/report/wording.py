"""Numbers and verdicts in words. A difference is in points (hundredths), and only a ratio or a share has a % sign."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

Details = dict[str, Any]  # a fold's details.json
Scores = dict[str, Any]  # one model's, as `cgda evaluate --json` prints them

METRIC_NAMES = {"auc": "AUC", "accuracy": "accuracy", "balanced_accuracy": "balanced accuracy"}
VERDICTS = {
    "helped": "Helped",
    "hurt": "Hurt",
    "unclear": "Can’t be told from its control",
    None: "Differences, with no verdict",
}
UNDEFINED = "n/a"


def headline(details: Details) -> str:
    """The metric of the paper whose setting this is."""
    return "accuracy" if details["whole_images"] else "auc"


def number(value: float | None, spec: str) -> str:
    return UNDEFINED if value is None else format(value, spec).replace("-", "−")


def score(value: float | None, metric: str = "accuracy") -> str:
    return number(value, ".3f" if metric == "auc" else ".1%")


def score_range(bounds: Sequence[float] | None, metric: str = "accuracy") -> str:
    return " to ".join(score(bound, metric) for bound in bounds or ())


def points(difference: float) -> str:
    return number(100 * difference, "+.1f")


def points_range(bounds: Sequence[float] | None) -> str:
    return " to ".join(map(points, bounds or ()))


def relative(percent: float | None) -> str:
    return number(None if percent is None else percent / 100, "+.2%")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Iterable[str], most: int = 4) -> str:
    """As in a sentence: “a”, “b” and 7 more."""
    quoted = [f"“{shortened(name, 40)}”" for name in names]
    if len(quoted) > most:
        quoted[most - 1 :] = [f"{len(quoted) - most + 1:,} more"]
    return " and ".join(filter(None, [", ".join(quoted[:-1]), *quoted[-1:]]))


def shortened(name: str, longest: int) -> str:
    return name if len(name) <= longest else name[: longest - 1] + "…"


def item(scores: Scores | Details) -> str:
    """What one answer is about."""
    return "image" if scores["whole_images"] else "object"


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
    if verdicts[None] == verdicts.total():
        return f"These are only differences. {why_no_verdict(details)}"
    return (
        f"Of {counted(verdicts.total(), 'step')} compared with a control, {verdicts['helped'] or 'none'} helped, "
        f"{verdicts['hurt'] or 'none'} hurt and {verdicts['unclear'] or 'none'} stayed unclear."
        + (f" {verdicts[None]} had no verdict." if verdicts[None] else "")
    )


def more_labels(details: Details) -> list[str]:
    """A sentence, if the recommended recipe had more labels than the arm that it is measured against."""
    if "recommended" not in details["arms"]:
        return []
    pools = details["pools"]
    every = pools["ground_truth"] + pools["validation"] + pools["reference"]
    return [
        f"The arm recommended also learns from the validation and reference labels: {every:,} in all, where baseline "
        f"has {pools['ground_truth']:,}. A lead may come from that."
    ]


def why_no_verdict(details: Details) -> str:
    if details["compared_on"] == "leaked":
        return "Too little of the test set is new to training for a verdict."
    return "One run cannot tell a gain from luck. For a verdict, set train.seeds to [0, 1, 2] in params.yaml."


def seed_count(details: Details) -> int:
    return max(len(arm["by_seed"]) for arm in details["arms"].values())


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
