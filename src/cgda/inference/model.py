"""A model folder in use: `cgda.load`."""

import copy
import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from cgda.data.dataset import CORNERS
from cgda.data.prefetch import prefetch
from cgda.detection.screen import FLOOR, Screen
from cgda.errors import CgdaError
from cgda.inference import DETECTOR_CONFIDENCE, probability_columns
from cgda.inference.frames import Frame, over_frames, with_detections
from cgda.inference.inputs import Images, as_boxes, as_pixels, level_warning, listed
from cgda.training.classifier import Classifier
from cgda.training.devices import resolve_device


class Model:
    """Takes images as paths, files' bytes or arrays (H×W or H×W×C), of any sizes."""

    def __init__(self, classifier: Classifier, detector: Path | None = None, device: str = "auto") -> None:
        self.device, self.detector = resolve_device(device), detector
        self.classifier = copy.deepcopy(classifier).to(self.device)
        self.spec = classifier.description.crops
        self.classes_ = np.array(classifier.classes)
        self.screen = Screen.load(detector, classifier.network.head.in_features) if detector else None
        self.threshold = self.screen.threshold if self.screen else DETECTOR_CONFIDENCE

    def predict_proba(self, images: Images, boxes: Sequence[Any] | None = None) -> np.ndarray:
        """A row for each image or, given each image's N×4 corners in pixels, for each box in order."""
        images = listed(images)
        if boxes is not None and len(boxes) != len(images):
            raise CgdaError(f"There are {len(images)} images and {len(boxes)} lists of boxes. Give each image one.")
        frames = (
            frame._replace(boxes=as_boxes(None if boxes is None else boxes[position], frame.pixels))
            for position, frame in enumerate(self._read(images))
        )
        return self._stacked([rows for _, rows in self.classify(frames)])

    def predict(self, images: Images, boxes: Sequence[Any] | None = None) -> np.ndarray:
        return self.classes_[self.predict_proba(images, boxes).argmax(1)]

    def detect(self, images: Images, confidence: float | None = None) -> pd.DataFrame:
        """Detect, then classify: a row for each detection. `image` is its frame's position in `images`."""
        return self.table(self.search(self._read(listed(images)), confidence)).astype({"image": int})

    def search(self, frames: Iterable[Frame], confidence: float | None = None) -> Iterator[tuple[Frame, np.ndarray]]:
        """As `classify`, where frames without boxes get those whose score reaches `confidence`, or the model's own."""
        confidence = self.threshold if confidence is None else confidence
        if self.screen is None:
            return self.classify(self.find_boxes(frames, confidence))
        return self._screened(self.find_boxes(frames, FLOOR), self.screen, confidence)

    def find_boxes(self, frames: Iterable[Frame], floor: float) -> Iterator[Frame]:
        if self.detector is None:
            raise CgdaError("This model's folder has no detector/, so it cannot search frames. Give boxes or crops.")
        return with_detections(frames, self.detector, self.spec, floor, self.device, distinct=bool(self.screen))

    def _screened(
        self, frames: Iterable[Frame], screen: Screen, confidence: float
    ) -> Iterator[tuple[Frame, np.ndarray]]:
        classifier, weights = self.classifier, torch.tensor(screen.weights, device=self.device)

        def judged(crops: Tensor) -> Tensor:
            features = classifier.features(crops)
            return torch.column_stack([classifier.from_features(features).softmax(1), features @ weights])

        for frame, rows in over_frames(judged, frames, classifier.description, self.device):
            if frame.boxes is None or frame.confidence is None:
                yield frame, rows[:, :-1]
                continue
            scores = screen.scores(frame.boxes, frame.confidence, rows[:, -1], rows[:, :-1]).astype(np.float32)
            kept = np.argsort(-scores, kind="stable")[: (scores >= confidence).sum()]
            yield frame._replace(boxes=frame.boxes[kept], confidence=scores[kept]), rows[kept, :-1]

    def classify(self, frames: Iterable[Frame]) -> Iterator[tuple[Frame, np.ndarray]]:
        return over_frames(self.classifier.classify, frames, self.classifier.description, self.device)

    def table(self, classified: Iterable[tuple[Frame, np.ndarray]]) -> pd.DataFrame:
        """A row for each crop: its image, box, detector's confidence, class and probabilities."""
        names, places, probabilities = [], [np.empty((0, 5), np.float32)], []
        for frame, rows in classified:
            names += [frame.name] * len(rows)
            confidence = np.full(len(rows), np.nan, np.float32) if frame.confidence is None else frame.confidence
            places.append(np.column_stack([np.asarray(frame.boxes), confidence]))
            probabilities.append(rows)
        where = pd.DataFrame(np.concatenate(places), columns=[*CORNERS, "detector_confidence"])
        return pd.concat(
            [pd.Series(names, name="image", dtype=str), where, self.answers(self._stacked(probabilities))], axis=1
        )

    def answers(self, probabilities: np.ndarray) -> pd.DataFrame:
        table = pd.DataFrame(probabilities, columns=probability_columns(self.classifier.classes))
        table.insert(0, "class", self.classes_[probabilities.argmax(1)])
        return table

    def _read(self, images: list[Any]) -> Iterator[Frame]:
        for position, pixels in enumerate(prefetch(partial(as_pixels, bits=self.spec.bits), images)):
            if reason := level_warning(pixels, self.spec):
                warnings.warn(f"An image is {reason}.", stacklevel=1)
            yield Frame(str(position), pixels)

    def _stacked(self, rows: list[np.ndarray]) -> np.ndarray:
        return np.concatenate([np.empty((0, len(self.classes_)), np.float32), *rows])


def load(folder: str | os.PathLike[str], device: str = "auto") -> Model:
    """The model in a folder such as models/main."""
    detector = Path(folder).absolute() / "detector"
    return Model(Classifier.load(Path(folder)), detector if detector.is_dir() else None, device)
