"""Telling objects from clutter. A detection's score is its chance of being an object of the class it is given."""

from pathlib import Path
from typing import Annotated, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from scipy.special import expit, logit

from cgda.data import limits
from cgda.data.files import check_size
from cgda.detection.partition import areas, intersections
from cgda.errors import CgdaError
from cgda.storage import read_versioned, write_versioned

FILE = "screen.json"
FLOOR = 0.05  # a box of a lower detector confidence is not worth classifying
PART_DISCOUNT = 0.4  # of the score of a box that lies wholly in, or around, a likelier one of its class


class Screen(BaseModel):
    """A logistic model on the detector's confidence and on the classifier's features of the box."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    threshold: Annotated[float, Field(ge=0, le=1)]
    confidence_weight: float
    bias: float
    weights: tuple[float, ...]

    def scores(self, boxes: np.ndarray, confidence: np.ndarray, looks: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """Of one frame's boxes. `looks` is their features times `weights`, and `classes` their probabilities."""
        chances = expit(self.confidence_weight * odds(confidence) + looks + self.bias) * classes.max(1)
        labels, sizes = classes.argmax(1), areas(boxes)
        rivals = (labels[:, None] == labels) & (chances[:, None] < chances)
        inside = rivals * intersections(boxes, boxes) / np.minimum(sizes[:, None], sizes)
        return chances * (1 - PART_DISCOUNT * inside.max(1, initial=0) ** 2)

    def save(self, folder: Path) -> None:
        write_versioned(folder / FILE, self.model_dump(), version=2)

    @classmethod
    def load(cls, folder: Path, features: int) -> Self | None:
        """None for a detector that came without one."""
        if not (file := folder / FILE).exists():
            return None
        check_size(file, limits.TABLE_BYTES)
        try:
            screen = cls.model_validate(read_versioned(file))
        except ValidationError:
            screen = None
        if screen is None or len(screen.weights) != features:
            raise CgdaError(f"{file} is damaged, or belongs to another model. Copy the whole folder again.")
        return screen


def odds(confidence: np.ndarray) -> np.ndarray:
    return logit(confidence.astype(float).clip(1e-4, 1 - 1e-4))
