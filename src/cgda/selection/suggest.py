"""Which frames to label next: those whose objects are uncertain, rare, and unlike the ones already chosen."""

import numpy as np
from scipy.special import entr

SURE_WORTH = 0.25  # of a crop that the model is sure about, against one it cannot tell; it may be sure and wrong


def rank_frames(
    probabilities: np.ndarray, features: np.ndarray, confidence: np.ndarray, frames: np.ndarray, count: int
) -> list[int]:
    """At most `count` frame ids, best first, from a row for each detection.

    Greedy coverage: take the frame with the most valuable crop, then discount every crop that resembles its own.
    Summing a frame's crops instead picks crowded scenes, whose like objects then swamp the training set.
    """
    if not len(frames):
        return []
    ids, members = np.unique(frames, return_inverse=True)
    # Most weak detections are clutter, on which a classifier is at its least sure. Squaring keeps many of them
    # from outweighing one real object.
    trust = (confidence / max(confidence.max(), 1e-9)) ** 2 + 1e-9
    worth, directions = trust * _worth(probabilities, trust), _directions(features, trust)
    novelty = np.ones(len(frames))
    chosen: list[int] = []
    for _ in range(min(count, len(ids))):
        gains = np.zeros(len(ids))
        np.maximum.at(gains, members, worth * novelty)
        gains[chosen] = -1
        chosen.append(int(gains.argmax()))
        for crop in np.flatnonzero(members == chosen[-1]):
            likeness = (directions @ directions[crop]).clip(0, 1) ** 2
            novelty = np.minimum(novelty, 1 - likeness * np.minimum(1, trust[crop] / trust))  # clutter covers little
    return ids[chosen].tolist()


def _worth(probabilities: np.ndarray, trust: np.ndarray) -> np.ndarray:
    """Uncertainty, times the rarity of the classes that the crop may have."""
    classes = probabilities.shape[1]
    uncertainty = entr(probabilities).sum(1) / np.log(classes)
    shares = np.average(probabilities, 0, trust) + 0.05 / classes  # so that no class is boundlessly rare
    return (SURE_WORTH + (1 - SURE_WORTH) * uncertainty) * (probabilities @ (1 / shares))


def _directions(features: np.ndarray, trust: np.ndarray) -> np.ndarray:
    centred = features - (trust / trust.sum()).astype(features.dtype) @ features
    return centred / np.linalg.norm(centred, axis=1, keepdims=True).clip(min=1e-9)
