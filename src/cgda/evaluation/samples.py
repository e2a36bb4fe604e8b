"""Are synthetic images like the hard set, and neither blobs nor copies? All in pixel space."""

import numpy as np
import torch
from torch import Tensor

COPY = 1 / 3  # of the distance to the second-nearest real image


def nearest(images: np.ndarray, others: np.ndarray, count: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """Root-mean-square distances, in grey levels, to each image's `count` nearest `others`, and their positions."""
    distances, positions = _distances(images, others).topk(min(count, len(others)), largest=False)
    return distances.numpy(), positions.numpy()


def sharpness(images: np.ndarray) -> np.ndarray:
    """Each image's mean difference between neighbouring pixels, in grey levels."""
    levels = images.astype(np.float32)
    return (np.abs(np.diff(levels, axis=2)).mean((1, 2, 3)) + np.abs(np.diff(levels, axis=3)).mean((1, 2, 3))) / 2


def copy_ratios(images: np.ndarray, real: np.ndarray) -> np.ndarray:
    """Distance to the nearest real image over that to the second nearest. A copy is near 0."""
    distances, _ = nearest(images, real, 2)
    return distances[:, 0] / distances[:, -1].clip(1e-6)


def sample_quality(guided: np.ndarray, unguided: np.ndarray, hard: np.ndarray, labelled: np.ndarray) -> dict[str, float]:
    return {
        "distance_to_hard": float(np.median(nearest(guided, hard)[0])),
        "unguided_distance_to_hard": float(np.median(nearest(unguided, hard)[0])),
        "sharpness_ratio": _ratio(sharpness(guided).mean(), sharpness(hard).mean()),
        "diversity_ratio": _ratio(guided.std(0).mean(), hard.std(0).mean()),
        "copied_share": float(np.mean(copy_ratios(guided, np.concatenate([hard, labelled])) < COPY)),
    }


def _distances(images: np.ndarray, others: np.ndarray) -> Tensor:
    first, second = (torch.from_numpy(array).flatten(1).float() - 128 for array in (images, others))
    return torch.cdist(first, second) / first.shape[1] ** 0.5


def _ratio(value: float, reference: float) -> float:
    return float(value / reference) if reference else 0.0
