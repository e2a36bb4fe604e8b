"""Uncertainty herding (Bae, Oliveira and Sutherland, 2025): label what resembles many doubtful, uncovered images.

Taking the most doubtful images themselves picks oddities, which teach little about the rest.
"""

import heapq

import numpy as np

TARGETS = 4000  # images drawn to stand for the whole pool


def herd(features: np.ndarray, doubt: np.ndarray, labelled_features: np.ndarray, count: int) -> list[int]:
    """At most `count` rows of the centred `features`, best first."""
    order = np.random.default_rng(0).permutation(len(features))  # ties must not follow the files' order
    targets, weights = _unit(features[order[:TARGETS]]), doubt[order[:TARGETS]].astype(np.float32)
    offers, covered = ((_unit(rows) @ targets.T).clip(0, 1) ** 2 for rows in (features, labelled_features))
    covered = covered.max(0, initial=0)
    queue, chosen = [(-np.inf, tie, row) for tie, row in enumerate(order.tolist())], list[int]()
    while queue and len(chosen) < count:
        _, tie, row = heapq.heappop(queue)
        entry = (-((offers[row] - covered).clip(min=0) @ weights), tie, row)
        if queue and queue[0] < entry:  # gains only fall, so a stale one is an upper bound
            heapq.heappush(queue, entry)
        else:
            chosen.append(row)
            covered = np.maximum(covered, offers[row])
    return chosen


def _unit(features: np.ndarray) -> np.ndarray:
    return features / np.linalg.norm(features, axis=1, keepdims=True).clip(min=1e-9)
