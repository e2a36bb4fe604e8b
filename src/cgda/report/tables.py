"""Tables of our figures: every arm, the pools and the classes."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from cgda.evaluation.metrics import METRICS
from cgda.report import wording
from cgda.report.evidence import Details

POOLS = {
    "ground_truth": "Ground truth",
    "strong": "Strong detections",
    "u_low": "Weak detections of low confidence, U_low",
    "u_high": "Weak detections of low overlap, U_high",
    "unlabelled": "Unlabelled images",
    "validation": "Validation",
    "reference": "Reference",
    "hard": "… of which hard, D_REF^LOW",
    "errors": "… of which misclassified",
    "synthetic": "Synthetic, K",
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


def arm_table(details: Details) -> Table:
    rows = [
        [
            Cell(arm, _standing(details, arm)),
            *(Cell(wording.score(scores[m], m), wording.score_range(scores["intervals"][m], m)) for m in METRICS),
            Cell(wording.relative(scores["relative_auc"])),
            Cell(wording.score(scores["validation_auc"], "auc")),
            Cell(wording.number(100 * scores["calibration_error"], ".1f")),
            Cell(f"{scores['params']['backbone']}", wording.counted(scores["params"]["steps"], "step")),
        ]
        for arm, scores in details["arms"].items()
    ]
    head = ["Arm", "AUC", "Accuracy", "Balanced accuracy", "Relative AUC", "Validation AUC", "Calibration error"]
    note = (
        "Test scores, as means over seeds with 95% intervals. Relative AUC is a ratio: AUC over the baseline’s, less "
        "one. Calibration error is the mean gap between confidence and accuracy, in points."
    )
    return Table("Every arm", note, [*head, "Network"], rows)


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


def class_table(classes: Sequence[str], arm: str, confusion: np.ndarray) -> Table:
    def share(hits: int, total: int) -> Cell:
        return Cell(wording.number(hits / total if total else None, ".1%"))

    counts = zip(classes, confusion.diagonal(), confusion.sum(1), confusion.sum(0), strict=True)
    rows = [
        [Cell(f"{number}: {name}"), Cell(f"{actual:,}"), share(hits, actual), share(hits, predicted)]
        for number, (name, hits, actual, predicted) in enumerate(counts, 1)
    ]
    note = "The figures number the classes in this order."
    return Table(f"Each class, under {arm}", note, ["Class", "Test crops", "Recall", "Precision"], rows)


def fold_names(folds: Sequence[Details]) -> list[str]:
    return [fold["fold"] for fold in folds]


def _standing(details: Details, arm: str) -> str:
    return ", ".join(["delivered"] * (arm == details["delivered"]) + wording.faults(details["arms"][arm]))
