"""Realism (the precision of Kynkäänniemi et al., 2019) and coverage (Naeem et al., 2020) on a network's features.

Each real image has a ball that reaches to its fifth nearest real neighbour.
"""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

NEIGHBOUR = 5


class Likeness(NamedTuple):
    realism: float  # the share of the samples that lie in some ball
    coverage: float  # the share of the hard images' balls that hold a sample


def likeness(samples: np.ndarray, hard: np.ndarray, other_real: np.ndarray) -> Likeness:
    """Each argument has a row of features for each image."""
    real = np.concatenate([hard, other_real]).astype(float)
    spread = real.std(0)
    scale = spread + 0.1 * spread.mean() + 1e-9  # a channel that hardly varies is not blown up
    radii = np.sort(cdist(real / scale, real / scale))[:, min(NEIGHBOUR, len(real) - 1)]
    inside = cdist(samples / scale, real / scale) <= radii
    return Likeness(float(inside.any(1).mean()), float(inside[:, : len(hard)].any(0).mean()))
