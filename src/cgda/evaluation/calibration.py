"""Temperature scaling (Guo et al., 2017), and how well probabilities match outcomes."""

import numpy as np
from scipy.optimize import minimize_scalar

from cgda.evaluation.metrics import log_probabilities

TEMPERATURES = (0.05, 50)


def fit_temperature(logits: np.ndarray, labels: np.ndarray) -> float:
    """The temperature with the lowest log loss. It changes no prediction's class."""
    doubt = 1 / (len(labels) + 2)  # Platt's soft targets: a few right answers must not yield certainty

    def loss(log_temperature: float) -> float:
        logs = log_probabilities(logits / np.exp(log_temperature))
        return -((1 - doubt) * logs[np.arange(len(labels)), labels].mean() + doubt * logs.mean())

    return float(np.exp(minimize_scalar(loss, bounds=np.log(TEMPERATURES), options={"xatol": 0.01}).x))


def reliability(logits: np.ndarray, labels: np.ndarray, bins: int = 10) -> dict[str, list[float]]:
    """Mean confidence, accuracy and size of each non-empty bin of top-class probability."""
    confidence = np.exp(log_probabilities(logits).max(1))
    _, members, counts = np.unique((confidence * bins).astype(int).clip(max=bins - 1), False, True, True)
    return {
        "confidence": (np.bincount(members, confidence) / counts).tolist(),
        "accuracy": (np.bincount(members, logits.argmax(1) == labels) / counts).tolist(),
        "count": counts.tolist(),
    }


def calibration_error(logits: np.ndarray, labels: np.ndarray) -> float:
    """The expected gap between confidence and accuracy."""
    bins = reliability(logits, labels)
    return float(np.average(np.abs(np.subtract(bins["confidence"], bins["accuracy"])), weights=bins["count"]))
