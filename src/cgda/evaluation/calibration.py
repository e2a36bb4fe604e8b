"""Temperature scaling (Guo et al., 2017), and how well probabilities match outcomes."""

import numpy as np
from scipy.optimize import minimize, minimize_scalar

from cgda.evaluation.metrics import balancing_weights, log_probabilities

TEMPERATURES = (0.05, 50)


def fit_temperature(logits: np.ndarray, labels: np.ndarray) -> float:
    """The temperature with the lowest log loss. It changes no prediction's class."""
    smoothing = 1 / (len(labels) + 2)  # Platt's soft targets: a few right answers must not yield certainty

    def loss(log_temperature: float) -> float:
        logs = log_probabilities(logits / np.exp(log_temperature))
        return -((1 - smoothing) * logs[np.arange(len(labels)), labels].mean() + smoothing * logs.mean())

    return float(np.exp(minimize_scalar(loss, bounds=np.log(TEMPERATURES), options={"xatol": 0.01}).x))


def fit_bias(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Offsets to the logits under which every class is favoured alike. Balanced batches alone do not achieve that."""
    count, classes = logits.shape
    weights = balancing_weights(labels) / len(np.unique(labels))
    present = np.bincount(labels, minlength=classes) > 0

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        sharpness, offsets = values[0], values[1:]
        logs = log_probabilities(sharpness * logits + offsets)
        residuals = weights[:, None] * (np.exp(logs) - (labels[:, None] == np.arange(classes)))
        # A weak prior keeps the offsets small when validation is small or already separated.
        value = -weights @ logs[np.arange(count), labels] + offsets @ offsets / (2 * count)
        return value, np.r_[(residuals * logits).sum(), residuals.sum(0) + offsets / count]

    bounds = [(0.2, 5), *((None, None) if seen else (0, 0) for seen in present)]
    fitted = minimize(loss, np.r_[1, np.zeros(classes)], jac=True, bounds=bounds).x
    return fitted[1:] / fitted[0]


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
