"""Scoring the whole path, from a frame through the detector to named boxes."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from cgda.evaluation.detection import clear_of, score_detections
from cgda.inference import probability_columns
from cgda.inference.frames import Frame
from cgda.inference.model import Model

SAMPLED_FRAMES = 100
# Average precision also ranks detections under the threshold. Classifying all of them would cost many times the rest.
FLOOR, WEAK_PER_FRAME = 0.01, 10


def score_whole_frames(
    model: Model,
    frames: pd.DataFrame,
    truth: pd.DataFrame,
    read: Callable[[Iterable[str]], Iterator[np.ndarray]],
    limit: int | None = SAMPLED_FRAMES,
    ignored: pd.DataFrame | None = None,
) -> tuple[dict[str, Any], pd.DataFrame] | tuple[None, None]:
    """As `score_detections`, on at most `limit` of the frames (`image`, `unit`), spread evenly over their names.

    A detection on one of the `ignored` boxes is neither right nor wrong.
    """
    count = min(len(frames), limit or len(frames))
    units = frames.set_index("image").unit.sort_index().iloc[np.linspace(0, len(frames) - 1, count).round().astype(int)]
    truth = truth[truth.image.isin(units.index)]
    if model.detector is None or truth.empty:
        return None, None
    bare = map(Frame, units.index, read(units.index))
    if model.screen:
        table = model.table(model.search(bare, 0))
    else:
        table = model.table(
            model.classify(_strongest(frame, model.threshold) for frame in model.find_boxes(bare, FLOOR))
        )
    table = table if ignored is None else clear_of(table, ignored)
    probabilities = table[probability_columns(model.classifier.classes)].to_numpy()
    detections = table.assign(
        unit=table.image.map(units),
        label=probabilities.argmax(1),
        score=table.detector_confidence * (1 if model.screen else probabilities.max(1)),
        kept=table.detector_confidence >= model.threshold,
    )
    scores, outcomes = score_detections(truth, detections, model.classifier.classes)
    return scores | {"confidence": model.threshold, "frames": count, "of_frames": len(frames)}, outcomes


def _strongest(frame: Frame, threshold: float) -> Frame:
    """Detections come with the most confident first."""
    boxes, confidence = np.asarray(frame.boxes), np.asarray(frame.confidence)
    count = (confidence >= threshold).sum() + WEAK_PER_FRAME
    return frame._replace(boxes=boxes[:count], confidence=confidence[:count])
