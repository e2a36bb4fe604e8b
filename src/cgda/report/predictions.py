"""Charts of predictions: the confusion matrix, calibration and ROC curves."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm

from cgda.evaluation.calibration import calibration_error, reliability
from cgda.evaluation.curves import roc
from cgda.evaluation.metrics import score
from cgda.evaluation.predictions import Predictions
from cgda.report.drawing import BLUE, GREEN, GREY, INK, ORANGE, chart, class_key, class_labels
from cgda.report.evidence import Evidence, Picture

NAMED_CLASSES, COUNTED_CLASSES = 20, 8  # the most for which a matrix has room for names, and for counts
DRAWN_CLASSES = 500  # and for which a class still gets a pixel


def confusion_pictures(predictions: Predictions) -> list[Picture]:
    classes = predictions.classes
    if len(classes) > DRAWN_CLASSES:
        return []
    caption = (
        "Each row is a true class, shaded by the share of it that got each answer. Look for a dark diagonal; "
        "a dark cell off it is a common confusion."
    ) + (class_key(classes) if len(classes) <= NAMED_CLASSES else "")
    png = chart(_confusion, predictions.confusion(), classes)
    return [Picture("confusion_delivered", "What is taken for what", caption, png)]


def calibration_picture(predictions: Predictions) -> Picture:
    logits, labels = predictions.logits, predictions.labels
    caption = (
        "Confidence is the probability that the model gives its answer. It differs from accuracy by "
        f"{100 * calibration_error(logits, labels):.1f} points on average. Look for dots on the diagonal; under it, "
        "the model is too sure. A larger dot holds more answers."
    )
    return Picture("reliability", "Can its confidence be believed?", caption, chart(_reliability, logits, labels))


def roc_picture(evidence: Evidence) -> Picture:
    classes, shown = evidence.details["classes"], (evidence.details["delivered"], "cgda", "mixmatch", "baseline")
    compared = {arm: evidence.logits[arm] for arm in shown if arm in evidence.logits}
    sought = f"“{classes[1]}”" if len(classes) == 2 else "a class, on average,"
    caption = (
        f"How much of {sought} each arm finds as it accepts more false alarms. Look for the curve nearest the top "
        "left corner. The key gives the area under each, its AUC, for one seed."
    )
    return Picture("roc", "ROC curves", caption, chart(_roc, compared, evidence.labels))


def _roc(axes: Axes, compared: dict[str, np.ndarray], labels: np.ndarray) -> None:
    lines = zip(compared.items(), (BLUE, ORANGE, GREEN, INK), ("-", "--", "-.", ":"), strict=False)
    for (arm, logits), colour, dashes in lines:
        axes.plot(*roc(logits, labels), dashes, color=colour, label=f"{arm} {score(logits, labels)['auc']:.3f}")
    _unit_square(axes, "share of the others, taken for it", "share found")


def _reliability(axes: Axes, logits: np.ndarray, labels: np.ndarray) -> None:
    bins = reliability(logits, labels)
    places = bins["confidence"], bins["accuracy"]
    axes.plot(*places, "o-", ms=3, color=BLUE)
    axes.scatter(*places, 300 * np.divide(bins["count"], len(labels)), BLUE, clip_on=False)
    _unit_square(axes, "confidence", "accuracy")


def _unit_square(axes: Axes, across: str, up: str) -> None:
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.7, zorder=1)
    axes.set(xlabel=across, ylabel=up, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))


def _confusion(axes: Axes, counts: np.ndarray, classes: Sequence[str]) -> None:
    shares, size = counts / counts.sum(1, keepdims=True).clip(1), len(classes)
    edges = (0.5, size + 0.5, size + 0.5, 0.5)
    shading = PowerNorm(1 if size <= COUNTED_CLASSES else 0.5, 0, 1)  # among many classes, each error is rare
    image = axes.imshow(shares, cmap="Blues", norm=shading, extent=edges, interpolation="nearest")
    axes.set(xlabel="predicted class", ylabel="true class")
    if size <= NAMED_CLASSES:
        numbers, names, font = range(1, size + 1), class_labels(classes), 9 if size <= COUNTED_CLASSES else 7
        axes.set_xticks(numbers, names if size == 2 else map(str, numbers), size=font)
        axes.set_yticks(numbers, names, size=font)
    if size > COUNTED_CLASSES:
        axes.figure.colorbar(image, shrink=0.8)
        return
    for (row, column), count in np.ndenumerate(counts):
        colour = "white" if shares[row, column] > 0.6 else INK
        axes.text(column + 1, row + 1, f"{count:,}", ha="center", va="center", color=colour, size=12 - size * 0.7)
