"""Charts that MLflow cannot draw from metrics: its axes are runs, time and whole-numbered steps."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

SYMBOLS = {"k": "K", "gamma": "γ", "beta": "β"}


def arms_chart(relative_auc: Mapping[str, float]) -> np.ndarray:
    figure = Figure((6, 1.2 + 0.3 * len(relative_auc)), layout="constrained")
    axes = figure.subplots()
    axes.bar_label(axes.barh(list(relative_auc), list(relative_auc.values())), fmt="%+.1f", padding=3)
    axes.set(xlabel="Test AUC relative to baseline, %", xmargin=0.15)
    axes.invert_yaxis()
    return _pixels(figure)


def sweep_chart(sweep: str, curves: Mapping[str, Sequence[Mapping[str, Any]]]) -> np.ndarray:
    figure = Figure((6, 3.5), layout="constrained")
    axes = figure.subplots()
    for arm, points in curves.items():
        axes.plot([point["value"] for point in points], [point["auc"] for point in points], marker="o", label=arm)
    axes.set(xlabel=SYMBOLS[sweep], ylabel="Test AUC")
    axes.legend()
    return _pixels(figure)


def _pixels(figure: Figure) -> np.ndarray:
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.array(canvas.buffer_rgba())[..., :3]
