"""Tables of our figures: the classes, every arm and the pools."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from cgda.evaluation.metrics import METRICS
from cgda.evaluation.predictions import Predictions
from cgda.report import wording
from cgda.report.glossary import arm_meaning
from cgda.report.wording import Details, Scores

CONFUSIONS = 8
POOLS = {
    "ground_truth": "Ground truth",
    "strong": "Strong detections",
    "u_low": "Weak detections: the detector was unsure",
    "u_high": "Weak detections: on no labelled box",
    "unlabelled": "Unlabelled images",
    "validation": "Validation",
    "reference": "Reference",
    "hard": "… of which hard",
    "errors": "… of which misclassified",
    "synthetic": "Synthetic",
    "test": "Test",
}


class Cell(NamedTuple):
    text: str
    aside: str = ""  # in small print under the text


class Table(NamedTuple):
    title: str
    note: str
    head: list[str]
    rows: list[list[Cell]]


def absent(details: Details, arm: str) -> Cell:
    return Cell("skipped" if arm in details["skipped"] else "not run")


def arm_meanings(folds: Sequence[Details]) -> dict[str, str]:
    return {arm: arm_meaning(arm, each["params"]) for fold in folds for arm, each in fold["arms"].items()}


def arm_table(details: Details) -> Table:
    rows = [
        [
            Cell(arm, _standing(details, arm)),
            *(with_interval(scores, metric) for metric in METRICS),
            Cell(wording.relative(scores["relative_auc"])),
            Cell(
                wording.score(scores.get("validation_auc"), "auc"),
                "cross-validated" if scores["params"].get("cross_validated") else "",
            ),
            Cell(wording.number(100 * scores["calibration_error"], ".1f")),
        ]
        for arm, scores in details["arms"].items()
    ]
    head = ["Arm", "AUC", "Accuracy", "Balanced accuracy", "Relative AUC", "Validation AUC", "Calibration error"]
    note = (
        "Test scores, as means over seeds with 95% intervals. Relative AUC is a ratio: AUC over the baseline’s, less "
        "one. Calibration error is the mean gap between confidence and accuracy, in points."
    )
    return Table("Every arm’s scores", note, head, rows)


def arms_across(folds: Sequence[Details], metric: str) -> Table:
    rows = []
    for arm in dict.fromkeys(arm for fold in folds for arm in fold["arms"]):
        values = [fold["arms"][arm][metric] for fold in folds if arm in fold["arms"]]
        cells = [
            Cell(wording.score(fold["arms"][arm][metric], metric), _standing(fold, arm))
            if arm in fold["arms"]
            else absent(fold, arm)
            for fold in folds
        ]
        mean = wording.score(fmean(values), metric) if len(values) == len(folds) else wording.UNDEFINED
        rows.append([Cell(arm), *cells, Cell(mean)])
    return Table(f"Test {wording.METRIC_NAMES[metric]}", "", ["Arm", *fold_names(folds), "Mean"], rows)


def pool_table(folds: Sequence[Details]) -> Table:
    rows = [
        [Cell(meaning), *(Cell(f"{fold['pools'][pool]:,}") for fold in folds)]
        for pool, meaning in POOLS.items()
        if pool == "hard" or any(fold["pools"][pool] for fold in folds)
    ]
    return Table("Pool sizes", "Crops in each pool that has any.", ["Pool", *fold_names(folds)], rows)


def class_table(scores: Scores) -> Table:
    """The weakest first."""
    rows = [
        [
            Cell(name, "one object only: means little" if name in scores["single_objects"] else ""),
            Cell(f"{each['count']:,}"),
            *(with_interval(each, metric) for metric in ("recall", "precision")),
        ]
        for name, each in sorted(scores["classes"].items(), key=lambda row: (not row[1]["count"], row[1]["recall"]))
    ]
    noun = wording.item(scores)
    note = (
        f"The weakest first, with 95% intervals. Recall is the share of a class’s {noun}s that the model names "
        "rightly. Precision is how often it is right when it gives that name."
    )
    return Table("Each class", note, ["Class", f"{noun.capitalize()}s", "Recall", "Precision"], rows)


def confusion_table(predictions: Predictions) -> Table:
    counts, names = predictions.confusion(), predictions.classes
    errors = counts - np.diag(counts.diagonal())
    commonest = np.argsort(-errors, None, kind="stable")[: min(CONFUSIONS, np.count_nonzero(errors))]
    rows = [
        [Cell(names[true]), Cell(names[given]), Cell(f"{errors[true, given]:,} of {counts[true].sum():,}")]
        for true, given in zip(*np.unravel_index(commonest, errors.shape), strict=True)
    ]
    note = "Look for pairs that need more labels, or that should be one class."
    return Table("The commonest confusions", note, ["True class", "Taken for", "Times"], rows)


def detection_table(detection: Scores) -> Table:
    def row(name: str, each: Scores, average_precision: float | None) -> list[Cell]:
        shares = (with_interval(each, metric) for metric in ("detector_recall", "recall", "precision"))
        return [Cell(name), Cell(f"{each['objects']:,}"), *shares, Cell(wording.number(average_precision, ".3f"))]

    present = {name: each for name, each in detection["classes"].items() if each["objects"] or each["false_alarms"]}
    rows = [row("All classes", detection, detection["map50"])]
    rows += [row(name, each, each["ap50"]) for name, each in present.items()]
    note = (
        "A box counts if it and the labelled one share half of their joint area. Detector’s recall is the share of "
        "objects that get a box; recall, that also get the right name. Precision is the share of boxes that are right. "
        f"These count boxes from a confidence of {detection['confidence']:g}, as cgda predict does. AP50, from 0 to 1, "
        "averages precision over every level of recall; its mean over classes is mAP50."
    )
    return Table(
        "Scores from frames", note, ["Class", "Objects", "Detector’s recall", "Recall", "Precision", "AP50"], rows
    )


def fold_names(folds: Sequence[Details]) -> list[str]:
    return [fold["fold"] for fold in folds]


def _standing(details: Details, arm: str) -> str:
    return ", ".join(["delivered"] * (arm == details["delivered"]) + wording.faults(details["arms"][arm]))


def with_interval(scores: Scores, metric: str) -> Cell:
    return Cell(wording.score(scores[metric], metric), wording.score_range(scores["intervals"][metric], metric))
