"""Figures of what the reference model sees: its confidence, and the thermal paper's Figure 1."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import NullFormatter, StrMethodFormatter
from sklearn.manifold import TSNE

from cgda.report import wording
from cgda.report.drawing import BLUE, GREEN, GREY, INK, ORANGE, PURPLE, RED, SKY, chart, class_labels
from cgda.report.evidence import Evidence, Picture

Places = dict[str, np.ndarray]
CLASS_MARKS = ((SKY, "o"), (INK, "^"), (PURPLE, "D"), (BLUE, "s"))
POOL_MARKS = {
    "unlabelled": (GREEN, "+", "unlabelled"),
    "synthetic": (ORANGE, "v", "synthetic"),
    "hard": (RED, "x", "hard"),
}


def confidence_picture(evidence: Evidence) -> Picture:
    reference, gamma = evidence.reference, evidence.gamma
    errors = int(reference.error.sum())
    caption = (
        f"The hard set holds {len(evidence.hard):,} of {len(reference):,} reference crops: {errors:,} misclassified, "
        f"and {len(evidence.hard) - errors:,} right but with a confidence under γ = {wording.number(gamma, '.6g')}. "
        "Look for the misclassified ones to the left of the others: then low confidence marks what is hard."
    )
    return Picture("confidence", "The reference model’s confidence", caption, chart(_confidence, reference, gamma))


def feature_pictures(evidence: Evidence) -> list[Picture]:
    places, labels, classes = embed(evidence.features), evidence.feature_labels, evidence.details["classes"]
    sizes = ", ".join(f"{len(each):,} {name}" for name, each in places.items())
    first = (
        "A t-SNE map, as in the thermal paper’s Figure 1: crops that look alike to the reference model lie close. "
        "Look for classes that keep apart, with the hard crops where they meet."
    )
    second = (
        f"The same map, of a sample: {sizes}. Look for other marks among the labelled ones; "
        "a cloud of its own is unlike anything labelled."
    )
    return [
        Picture("tsne_a", "A map of labelled and hard crops", first, chart(_classes, places, labels, classes)),
        Picture("tsne_b", "The map with every pool", second, chart(_pools, places)),
    ]


def embed(features: dict[str, np.ndarray]) -> Places:
    """One map for all the sets."""
    joined = np.concatenate(list(features.values()))
    # A random start, because PCA's is undefined for a dead network, whose features are all alike.
    tsne = TSNE(perplexity=min(30, len(joined) / 4), max_iter=500, init="random", random_state=0)
    ends = np.cumsum([len(each) for each in features.values()])
    return dict(zip(features, np.split(tsne.fit_transform(joined), ends[:-1]), strict=True))


def _confidence(axes: Axes, reference: pd.DataFrame, gamma: float) -> None:
    confidence, wrong = reference.top_probability.to_numpy(), reference.error.to_numpy()
    edges = np.histogram_bin_edges(confidence, 25, (min(confidence.min(), 0.99), 1))
    right, errors = (np.histogram(confidence[which], edges)[0] for which in (~wrong, wrong))
    axes.stairs(right, edges, fill=True, color=SKY, label="right")
    axes.stairs(errors, edges, hatch="////", linewidth=1.2, color=RED, label="misclassified")
    beyond = ", off the scale" if gamma < 0 else ""
    axes.axvline(
        gamma if gamma >= 0 else np.nan, color=INK, ls="--", label=f"γ = {wording.number(gamma, '.4g')}{beyond}"
    )
    axes.set(xlabel="confidence", ylabel="reference crops")
    if right.max() > 50:  # a saturated model's last bar would flatten the others
        axes.set(yscale="log", ylim=(0.7, None), ylabel="reference crops, log scale")
        axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
        axes.yaxis.set_minor_formatter(NullFormatter())


def _classes(axes: Axes, places: Places, labels: np.ndarray, classes: Sequence[str]) -> None:
    if len(classes) > len(CLASS_MARKS):
        _scatter(axes, places["labelled"], s=12, c=labels, cmap="cividis", label=f"labelled, {len(classes):,} classes")
    else:
        for label, (name, (colour, marker)) in enumerate(zip(class_labels(classes), CLASS_MARKS, strict=False)):
            _scatter(axes, places["labelled"][labels == label], s=12, color=colour, marker=marker, label=name)
    _overlay(axes, places, ("hard",))


def _pools(axes: Axes, places: Places) -> None:
    _scatter(axes, places["labelled"], s=12, color=GREY, alpha=0.6, linewidths=0, label="labelled")
    _overlay(axes, places, tuple(POOL_MARKS))


def _overlay(axes: Axes, places: Places, names: tuple[str, ...]) -> None:
    for name in filter(places.__contains__, names):
        colour, marker, label = POOL_MARKS[name]
        _scatter(axes, places[name], s=12 if marker == "v" else 24, color=colour, marker=marker, lw=1.1, label=label)
    axes.update_datalim(np.concatenate(list(places.values())))  # both panels have the same frame
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set_visible(True)


def _scatter(axes: Axes, places: np.ndarray, **look: Any) -> None:
    axes.scatter(places[:, 0], places[:, 1], **look)
