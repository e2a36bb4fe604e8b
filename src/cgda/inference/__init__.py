"""Using a trained model: from Python, from the command line, and as ONNX."""

from collections.abc import Iterable
from typing import Literal

Mode = Literal["auto", "crops", "boxes", "detect"]
DETECTOR_CONFIDENCE = 0.25  # for a model without a threshold of its own; ultralytics' default


def probability_columns(classes: Iterable[str]) -> list[str]:
    return [f"p_{name}" for name in classes]
