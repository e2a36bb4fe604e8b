"""Which frames to label next: those whose objects resemble the most doubtful ones that no label covers yet."""

import heapq
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import entr

SURE_WORTH = 0.25  # of a crop that the model is sure about, against one it cannot tell; it may be sure and wrong
TARGETS = 2000  # crops drawn to stand for the whole pool


class Candidates(NamedTuple):
    """A row for each detection in the unlabelled frames."""

    frames: np.ndarray
    confidence: np.ndarray
    probabilities: np.ndarray
    features: np.ndarray


def rank_frames(crops: Candidates, labelled_features: np.ndarray, count: int) -> list[int]:
    """At most `count` frame ids, best first: uncertainty herding (Bae et al., 2025), a frame at a time.

    Taking the most uncertain crops themselves picks oddities, which teach little about the rest.
    """
    if not len(crops.frames):
        return []
    trust = (crops.confidence / max(crops.confidence.max(), 1e-9) + 1e-9).astype(np.float32)  # weak ones are clutter
    worth = trust * _worth(crops.probabilities.astype(np.float64), trust)
    drawn = np.random.default_rng(0).multinomial(TARGETS, worth / worth.sum())
    targets, centre = np.flatnonzero(drawn), trust / trust.sum() @ crops.features
    directions = _unit(crops.features[targets] - centre)

    def likeness(features: np.ndarray) -> np.ndarray:
        return (_unit(features - centre) @ directions.T).clip(0, 1) ** 2

    offers = {
        frame: (likeness(crops.features[rows]) * np.minimum(1, trust[rows, None] / trust[targets])).max(0)
        for frame, rows in pd.Series(crops.frames).groupby(crops.frames).indices.items()
    }
    return _cover(offers, likeness(labelled_features).max(0, initial=0), drawn[targets], count)


def _cover(offers: dict[int, np.ndarray], covered: np.ndarray, weights: np.ndarray, count: int) -> list[int]:
    """Greedily, the frames that raise `covered` most. Gains only fall, so a stale one is an upper bound."""
    shuffled = np.random.default_rng(0).permutation(list(offers)).tolist()  # ties must not follow the files' order
    queue, chosen = [(-np.inf, tie, frame) for tie, frame in enumerate(shuffled)], list[int]()
    while queue and len(chosen) < count:
        _, tie, frame = heapq.heappop(queue)
        entry = (-((offers[frame] - covered).clip(min=0) @ weights), tie, frame)
        if queue and queue[0] < entry:
            heapq.heappush(queue, entry)
        else:
            chosen.append(frame)
            covered = np.maximum(covered, offers[frame])
    return chosen


def _worth(probabilities: np.ndarray, trust: np.ndarray) -> np.ndarray:
    """Uncertainty, times the rarity of the classes that the crop may have."""
    classes = probabilities.shape[1]
    uncertainty = entr(probabilities).sum(1) / np.log(classes)
    shares = np.average(probabilities, 0, trust) + 0.05 / classes  # so that no class is boundlessly rare
    return (SURE_WORTH + (1 - SURE_WORTH) * uncertainty) * (probabilities @ (1 / shares))


def _unit(features: np.ndarray) -> np.ndarray:
    return features / np.linalg.norm(features, axis=1, keepdims=True).clip(min=1e-9)
