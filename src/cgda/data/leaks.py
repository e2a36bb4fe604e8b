"""What a split's test frames share with the frames that a model learns from."""

from typing import Any

import numpy as np
import pandas as pd

from cgda.data.sequences import Relations

EXAMPLES = 3


def find_leaks(
    frames: pd.DataFrame, boxes: pd.DataFrame, relations: Relations, test: np.ndarray, seen: np.ndarray
) -> tuple[np.ndarray, dict[str, Any]]:
    """Whether each box is clean, in that `seen` frames show neither its view nor its object, and a summary for test."""
    frame = pd.Index(frames.image).get_indexer(boxes.image)
    clean = (relations.ties(seen, with_objects=False)[frame] == 0) & ~relations.repeated(seen)
    leaking = np.unique(frame[test[frame] & ~clean])
    doubtful = relations.unordered & np.isin(relations.scenes, relations.scenes[seen]) & test
    return clean, {
        "test_frames": len(set(frame[test[frame]])),
        "leaking_frames": len(leaking),
        "examples": [frames.image.iloc[[row, relations.twin(row, seen)]].tolist() for row in leaking[:EXAMPLES]],
        "unordered": int((doubtful[frame] & clean).sum()),
        "single_objects": relations.single_objects,
    }
