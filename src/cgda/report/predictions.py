"""Figures of the test predictions: ROC curves, confusion matrices and calibration."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm

from cgda.evaluation.calibration import calibration_error, reliability
from cgda.evaluation.curves import roc
from cgda.evaluation.metrics import score
from cgda.report.drawing import BLUE, GREEN, GREY, INK, ORANGE, chart, class_labels
from cgda.report.evidence import Evidence, Picture

NAMED_CLASSES, COUNTED_CLASSES = 20, 8  # the most for which a matrix has room for names, and for counts


def prediction_pictures(evidence: Evidence) -> list[Picture]:
    arm, labels, classes = evidence.shown_arm, evidence.labels, evidence.details["classes"]
    compared = {
        name: evidence.logits[name] for name in (arm, "cgda", "mixmatch", "baseline") if name in evidence.logits
    }
    kind = f"The positive class is {classes[1]}." if len(classes) == 2 else "The mean of each class against the rest."
    pictures = [Picture("roc", "ROC curves", f"{kind} The key gives each AUC.", chart(_roc, compared, labels))]
    pictures.append(_calibration(arm, evidence.logits[arm], labels, evidence.temperature))
    for name, file in {arm: "delivered", "baseline": "baseline"}.items():
        png = chart(_confusion, evidence.confusion(name), classes)
        caption = "The shade is the share of the actual class’s test crops."
        pictures.append(Picture(f"confusion_{file}", f"Confusion matrix of {name}", caption, png))
    return pictures


def _calibration(arm: str, logits: np.ndarray, labels: np.ndarray, temperature: float | None) -> Picture:
    versions = {"calibrated": logits}
    caption = f"Confidence and accuracy differ by {100 * calibration_error(logits, labels):.1f} points on average"
    if temperature:
        versions["before calibration"] = raw = logits * temperature
        caption += (
            f", and by {100 * calibration_error(raw, labels):.1f} before the temperature of {temperature:.2f}, "
            "which was fitted on validation"
        )
    caption += ". Under the diagonal, the model is too sure. A larger marker holds more test crops."
    return Picture("reliability", f"Calibration of {arm}", caption, chart(_reliability, versions, labels))


def _roc(axes: Axes, compared: dict[str, np.ndarray], labels: np.ndarray) -> None:
    lines = zip(compared.items(), (BLUE, ORANGE, GREEN, INK), ("-", "--", "-.", ":"), strict=False)
    for (arm, logits), colour, dashes in lines:
        axes.plot(*roc(logits, labels), dashes, color=colour, label=f"{arm} {score(logits, labels)['auc']:.3f}")
    _unit_square(axes, "false positive rate", "true positive rate")


def _reliability(axes: Axes, versions: dict[str, np.ndarray], labels: np.ndarray) -> None:
    for (name, logits), colour, line in zip(versions.items(), (BLUE, ORANGE), ("o-", "s--"), strict=False):
        bins, layer = reliability(logits, labels), 3 if colour == BLUE else 2
        places, areas = (bins["confidence"], bins["accuracy"]), 200 * np.divide(bins["count"], len(labels))
        axes.plot(*places, line, ms=3, color=colour, label=name, zorder=layer)
        axes.scatter(*places, areas, colour, marker=line[0], zorder=layer, clip_on=False)
    _unit_square(axes, "confidence", "accuracy")


def _unit_square(axes: Axes, across: str, up: str) -> None:
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.7, zorder=1)
    axes.set(xlabel=across, ylabel=up, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))


def _confusion(axes: Axes, counts: np.ndarray, classes: Sequence[str]) -> None:
    shares, size = counts / counts.sum(1, keepdims=True).clip(1), len(classes)
    edges = (0.5, size + 0.5, size + 0.5, 0.5)
    shading = PowerNorm(1 if size <= COUNTED_CLASSES else 0.5, 0, 1)  # among many classes, each error is rare
    image = axes.imshow(shares, cmap="Blues", norm=shading, extent=edges, interpolation="nearest")
    axes.set(xlabel="predicted class", ylabel="actual class")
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
