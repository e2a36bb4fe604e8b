"""Are synthetic images like the hard set, and neither blobs nor copies?"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from cgda.data.pools import Pool
from cgda.evaluation.realism import Likeness, likeness

COPY = 1 / 3  # of the distance to the next real images
NEIGHBOURS = 10  # several, since a box and its strong detections are near twins that would hide a copy of them


class Neighbours(NamedTuple):
    """A row for each image, nearest first. Distances are root-mean-square, in grey levels."""

    distances: np.ndarray
    positions: np.ndarray

    @property
    def copy_ratios(self) -> np.ndarray:
        """Distance to the nearest image over the median distance to the next ones. A copy is near 0."""
        others = self.distances[:, 1:] if self.distances.shape[1] > 1 else self.distances
        return self.distances[:, 0] / np.median(others, 1).clip(1e-6)


def nearest(images: np.ndarray, others: Pool, count: int = 1) -> Neighbours:
    """Each image's `count` nearest `others`. A mirror image counts as the image itself."""
    queries = _rows(np.concatenate([images, images[..., ::-1]]))
    blocks = [torch.cdist(queries, _rows(batch)).unflatten(0, (2, -1)).amin(0) for batch in others.batches(1024)]
    distances, positions = torch.cat(blocks, 1).topk(min(count, len(others)), largest=False)
    return Neighbours(distances.numpy() / queries.shape[1] ** 0.5, positions.numpy())


def sharpness(images: np.ndarray) -> np.ndarray:
    """Each image's mean difference between neighbouring pixels, in grey levels."""
    levels = images.astype(np.float32)
    return (np.abs(np.diff(levels, axis=2)).mean((1, 2, 3)) + np.abs(np.diff(levels, axis=3)).mean((1, 2, 3))) / 2


def spread(images: np.ndarray) -> np.ndarray:
    """Each image's distance from the mean of them all. It is 0 for a generator that draws one image."""
    return np.sqrt(np.square(images - images.mean(0, dtype=np.float32)).mean((1, 2, 3)))


@dataclass(frozen=True)
class Quality:
    """Each measure's value for every image, by set: `guided`, `unguided`, and real images as the yardstick."""

    distance_to_hard: dict[str, np.ndarray]
    sharpness: dict[str, np.ndarray]
    spread: dict[str, np.ndarray]
    neighbours: dict[str, Neighbours]
    brightest: dict[str, np.ndarray]
    likeness: dict[str, Likeness]  # of each whole set, on a network's features

    def numbers(self) -> dict[str, float | None]:
        """None where there are too few real images to say."""
        distances = {name: float(np.median(values)) for name, values in self.distance_to_hard.items()}
        copied = {name: float(np.mean(found.copy_ratios < COPY)) for name, found in self.neighbours.items()}
        return {
            "distance_to_hard": distances["guided"],
            "unguided_distance_to_hard": distances["unguided"],
            "distance_within_hard": distances.get("hard"),
            "sharpness_ratio": _guided_over_hard(self.sharpness),
            "diversity_ratio": _guided_over_hard(self.spread),
            "copied_share": copied["guided"],
            "unseen_copied_share": copied.get("unseen"),
            "brightest": int(self.brightest["guided"].max()),
            "brightest_hard": int(self.brightest["hard"].max()),
            **self.likeness["guided"]._asdict(),
            **{f"unguided_{measure}": share for measure, share in self.likeness["unguided"]._asdict().items()},
            "unseen_realism": self.likeness["unseen"].realism if "unseen" in self.likeness else None,
        }


def sample_quality(
    guided: Pool, unguided: Pool, hard: Pool, pretrained_on: Pool, unseen: Pool, features: Callable[[Pool], np.ndarray]
) -> Quality:
    """The generator trained on `pretrained_on` and `hard`, and never on the real images `unseen`, which may be none."""
    images = {"guided": guided.images(), "unguided": unguided.images(), "hard": hard.sample(len(guided)).images()}
    distances = {name: nearest(images[name], hard).distances[:, 0] for name in ("guided", "unguided")}
    if len(hard) > 1:
        distances["hard"] = nearest(images["hard"], hard, 2).distances[:, 1]  # the nearest is the image itself
    suspects = {"guided": guided, "unseen": unseen.sample(len(guided))}
    real = [features(pool.sample(len(guided))) for pool in (hard, pretrained_on)]
    return Quality(
        distances,
        {name: sharpness(each) for name, each in images.items()},
        {name: spread(each) for name, each in images.items()},
        {name: nearest(pool.images(), hard + pretrained_on, NEIGHBOURS) for name, pool in suspects.items() if pool},
        {name: each.max((1, 2, 3)) for name, each in images.items()},
        {name: likeness(features(pool), *real) for name, pool in (suspects | {"unguided": unguided}).items() if pool},
    )


def _rows(images: np.ndarray) -> Tensor:
    return torch.from_numpy(images).flatten(1).float() - 128  # centred, for the precision of cdist's products


def _guided_over_hard(values: dict[str, np.ndarray]) -> float | None:
    return float(values["guided"].mean() / values["hard"].mean()) if values["hard"].any() else None
