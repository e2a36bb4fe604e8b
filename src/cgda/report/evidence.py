"""What the pictures of a fold's experiment are made from."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from cgda.data.pools import Pool
from cgda.report.wording import Details

if TYPE_CHECKING:
    from cgda.evaluation.samples import Quality

Read = Callable[[Iterable[str]], Iterator[np.ndarray]]  # from names of images to their decoded pixels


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
    judge: str  # the network on whose features realism was measured


@dataclass(frozen=True)
class Evidence:
    details: Details
    logits: dict[str, np.ndarray]  # of the test crops, by arm, calibrated
    labels: np.ndarray  # of the test crops
    reference: pd.DataFrame  # `top_probability` and `error` of each reference crop
    gamma: float
    features: dict[str, np.ndarray]  # of samples of `labelled`, and of `hard`, `unlabelled` and `synthetic` if any
    feature_labels: np.ndarray  # of the labelled sample
    scenes: list[Scene]
    hard: Pool
    generated: Generated | None
    reconstructions: Pool | None  # of `hard`, in its order
