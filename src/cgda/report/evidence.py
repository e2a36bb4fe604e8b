"""What a fold's page is made from."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from cgda.data.pools import Pool

if TYPE_CHECKING:
    from cgda.evaluation.samples import Quality

Details = dict[str, Any]  # a fold's details.json


@dataclass(frozen=True)
class Picture:
    name: str  # of its file
    title: str
    caption: str
    png: bytes


@dataclass(frozen=True)
class Scene:
    """An 8-bit H×W×C frame, and its boxes with their `source` and `confidence`."""

    name: str
    pixels: np.ndarray
    boxes: pd.DataFrame


@dataclass(frozen=True)
class Generated:
    """Samples after and before fine-tuning, and the real images that the generator trained on."""

    guided: Pool
    unguided: Pool
    seen: Pool
    quality: "Quality"


@dataclass(frozen=True)
class Evidence:
    details: Details
    logits: dict[str, np.ndarray]  # of the test crops, by arm, calibrated
    labels: np.ndarray  # of the test crops
    temperature: float | None  # of the delivered model
    reference: pd.DataFrame  # `top_probability` and `error` of each reference crop
    gamma: float
    features: dict[str, np.ndarray]  # of samples of `labelled`, and of `hard`, `unlabelled` and `synthetic` if any
    feature_labels: np.ndarray  # of the labelled sample
    scenes: list[Scene]
    hard: Pool
    generated: Generated | None
    reconstructions: Pool | None  # of `hard`, in its order

    @property
    def shown_arm(self) -> str:
        return self.details["delivered"] or "baseline"

    def confusion(self, arm: str) -> np.ndarray:
        """Counts of test crops, with a row for each actual class."""
        size = len(self.details["classes"])
        return np.bincount(self.labels * size + self.logits[arm].argmax(1), minlength=size**2).reshape(size, size)
