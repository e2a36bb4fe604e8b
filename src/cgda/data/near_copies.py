"""Finding the images that show the same picture: saved again, resized, or a moment later."""

from collections.abc import Callable, Iterable, Iterator

import cv2
import numpy as np
import pandas as pd
from scipy import fft
from scipy.ndimage import gaussian_filter1d
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

SIDE = 32  # of a sketch
SHIFTS = np.r_[0:9, -8:0]  # how far the picture may have moved, in a sketch's pixels
SURELY_SAME = 0.95  # a correlation of detail that needs no comparison with mirror images
TINY, CROWD = 48, 2000  # among this many images with no longer side, some match loosely by chance
SKETCH = np.dtype([("levels", np.int8, (SIDE, SIDE)), ("tiny", bool)])
TREES, LEAF = 3, 1024  # of the search for neighbours
RUN = 32  # of frames, whose median shows their background
TRIES = 8  # of a scene's nearest outsiders, in each round of the search


def sketch(pixels: np.ndarray) -> bytes:
    """A grey thumbnail that depends little on depth, gain, offset or a few wild values."""
    small = cv2.resize(pixels, (SIDE, SIDE), interpolation=cv2.INTER_AREA).astype(np.float32)
    grey = cv2.cvtColor(small, cv2.COLOR_RGB2GRAY) if small.ndim == 3 else small
    low, middle, high = np.sort(grey, None)[grey.size // 4 :: grey.size // 4].tolist()
    spread = 2 * min(high - middle, middle - low) or high - low or float(grey.std(dtype=float)) or 1
    levels = np.arcsinh(cv2.addWeighted(grey, 1 / spread, grey, 0, -middle / spread).clip(-99, 99))
    return cv2.multiply(levels, 24.0, dtype=cv2.CV_8S).tobytes() + bytes([max(pixels.shape[:2]) <= TINY])


def scenes_of(images: Iterable[np.ndarray]) -> np.ndarray:
    """A number for each image, shared by those that a chain of near-copies joins."""
    pictures = Pictures(sketch(np.asarray(image, np.float32)) for image in images)
    return components(len(pictures.sketches), pictures.links())


def components(count: int, links: np.ndarray) -> np.ndarray:
    return connected_components(coo_array((np.ones(len(links)), links.T), (count, count)), directed=False)[1]


class Pictures:
    """Sketches, with the coarse outlines by which their likely twins are found."""

    def __init__(self, sketches: Iterable[bytes]) -> None:
        table = np.frombuffer(b"".join(sketches), SKETCH)
        self.sketches, self.crowded = table["levels"], table["tiny"] & (table["tiny"].sum() > CROWD)
        self.outlines = np.concatenate([_unit(_band(part, 1, 4, step=2)) for part in _batches(self.sketches)])

    def distances(self, pairs: np.ndarray) -> np.ndarray:
        """From 0 for equal outlines to about 1 for unrelated ones."""
        steps = (self.outlines[part[:, 0]] - self.outlines[part[:, 1]] for part in _batches(pairs))
        return np.concatenate([np.square(step).sum(1) / 2 for step in steps])

    def matches(self, pairs: np.ndarray) -> np.ndarray:
        """The correlation of detail for near-copies, and 0 for other pairs."""
        strict = self.crowded[pairs].all(1) & (self.distances(pairs) > 0.015)  # copies have all but equal outlines
        parts = zip(*map(_batches, (*pairs.T, np.where(strict, 0.85, 0.5))), strict=True)
        return np.concatenate([_match(self.sketches[one], self.sketches[other], least) for one, other, least in parts])

    def links(self) -> np.ndarray:
        """Pairs of near-copies, enough to join each scene. Candidates are alike in outline, spectrum or name."""
        everyone, large = np.arange(len(self.sketches)), np.flatnonzero(~self.crowded)
        links = join(self.outlines, everyone, self.matches)
        scenes = components(len(everyone), links)[large]
        panned = join(_spectra(self.sketches[large]), scenes, lambda pairs: self.matches(large[pairs]))
        links = np.r_[links, large[panned]]
        following = np.c_[large[:-1], large[1:]][np.diff(components(len(everyone), links)[large]) != 0]
        return np.r_[links, following[self.matches(following) > 0]]

    def in_one_view(self, members: np.ndarray) -> np.ndarray:
        """Those that show a common background, if most do: each half of the frames is held to the other's median."""
        if len(members) < RUN // 2:
            return members[:0]
        halves = np.array_split(members, 2)
        medians = [np.median(self.sketches[half[:: len(half) // 100 + 1]], 0) for half in halves]
        pairs = zip(halves, _detail(np.array(medians, np.float32))[::-1], strict=True)
        alike = np.concatenate(
            [(_detail(self.sketches[part]) * other).sum((1, 2)) for half, other in pairs for part in _batches(half)]
        )
        return members[(alike > 0.25) & (np.median(alike) > 0.35)]

    def fixed_views(self, order: np.ndarray) -> np.ndarray:
        """Pairs that join a fixed camera's frames, even where so much moves that no two are near-copies."""
        runs = [order, *(order[start : start + RUN] for start in range(0, len(order), RUN // 4))]
        return np.concatenate([np.c_[shown[:-1], shown[1:]] for shown in map(self.in_one_view, runs)])

    def foregrounds(self, members: np.ndarray) -> np.ndarray:
        """What sets each frame of a fixed camera apart from its background."""
        sketches = self.sketches[members]
        moving = _band(sketches - np.median(sketches, 0).astype(np.float32), 0.7, 8)
        return _unit(np.tanh(moving / (8 * np.median(np.abs(moving)) + 1e-3)) ** 3)


def join(vectors: np.ndarray, scenes: np.ndarray, accept: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """The pairs by which scenes take in their nearest outsiders, until none grows (Borůvka's algorithm)."""
    asking, links, rng = np.arange(len(vectors)), np.empty((0, 2), int), np.random.default_rng(0)
    leaves = [leaf for _ in range(TREES if len(asking) > LEAF else 1) for leaf in _leaves(asking, vectors, rng)]
    while len(asking):
        pairs = np.unique(np.sort(_nearest_outsiders(asking, scenes, vectors, leaves)), axis=0)
        found = pairs[accept(pairs) > 0]
        links, scenes = np.r_[links, found], components(scenes.max() + 1, scenes[found])[scenes]
        asking = np.flatnonzero(np.isin(scenes, scenes[found]))
    return links


def _leaves(rows: np.ndarray, vectors: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Halve the images along random directions, so that the search takes about linear time."""
    if len(rows) <= LEAF:
        yield rows
        return
    sample = vectors[rng.choice(rows, 256)]
    sample, direction = sample - sample.mean(0), rng.standard_normal(vectors.shape[1], np.float32)
    direction = sample.T @ (sample @ (sample.T @ (sample @ direction)))  # leans to where the images differ most
    for half in np.array_split(rows[np.argsort(vectors[rows] @ direction, kind="stable")], 2):
        yield from _leaves(half, vectors, rng)


def _nearest_outsiders(asking: np.ndarray, scenes: np.ndarray, vectors: np.ndarray, leaves: list) -> np.ndarray:
    best, nearest = np.full(len(scenes), np.inf), np.zeros(len(scenes), int)
    best[asking] = 0
    for leaf in leaves:
        rows = leaf[np.isfinite(best[leaf])]
        alike = vectors[rows] @ vectors[leaf].T
        alike[scenes[rows, None] == scenes[leaf]] = 0
        nearest[rows] = np.where(alike.max(1) > best[rows], leaf[alike.argmax(1)], nearest[rows])
        best[rows] = np.maximum(best[rows], alike.max(1))
    ranked = asking[np.argsort(-best[asking], kind="stable")][: (best[asking] > 0).sum()]
    chosen = pd.Series(ranked).groupby(scenes[ranked]).head(TRIES).to_numpy()
    return np.c_[chosen, nearest[chosen]]


def _spectra(sketches: np.ndarray) -> np.ndarray:
    """How much of each wave a picture holds, against the usual. Unlike its outline, that survives a pan."""
    spectra = np.concatenate(
        [np.abs(fft.rfft2(_detail(part)))[:, np.r_[:11, -10:0], :11] for part in _batches(sketches)]
    )
    return _unit(spectra / (spectra.sum(0) / max(1, len(spectra)) + 1e-3) - 1)


def _match(first: np.ndarray, second: np.ndarray, least: np.ndarray) -> np.ndarray:
    """Two apples or two straight roads match about as well when one is flipped. Two views of one scene do not."""
    first, second = _detail(first), _detail(second)
    match = _best_correlation(first, second)
    doubt = (match > least) & (match < SURELY_SAME)
    mirrored = np.max([_best_correlation(first[doubt], np.flip(second[doubt], axes)) for axes in (1, 2, (1, 2))], 0)
    match[doubt] *= 1 - match[doubt] < (1 - mirrored) / 2
    return match * (match > least)


def _detail(sketches: np.ndarray) -> np.ndarray:
    """Faint texture counts nearly as much as strong edges, and lines across the whole picture not at all."""
    detail = _band(sketches, 0.7, 2.5)
    detail = np.copysign(np.sqrt(np.abs(detail)), detail)
    detail -= detail.mean(1, keepdims=True)
    return _unit(detail - detail.mean(2, keepdims=True)).reshape(-1, SIDE, SIDE)


def _best_correlation(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    padded, overlap = (SIDE + SHIFTS.max(),) * 2, 1 - np.abs(SHIFTS) / SIDE
    sums = fft.irfft2(fft.rfft2(first, padded) * fft.rfft2(second, padded).conj())[:, SHIFTS[:, None], SHIFTS]
    return (sums / np.outer(overlap, overlap) ** 0.75).max((1, 2))  # a small overlap matches more easily by chance


def _band(sketches: np.ndarray, fine: float, coarse: float, step: int = 1) -> np.ndarray:
    """The difference of two Gaussian blurs."""
    rows = np.eye(SIDE, dtype=np.float32)
    sharp, soft = (gaussian_filter1d(rows, sigma, axis=0)[::step] for sigma in (fine, coarse))
    return sharp @ sketches @ sharp.T - soft @ sketches @ soft.T


def _unit(pictures: np.ndarray) -> np.ndarray:
    vectors = pictures.reshape(-1, pictures.shape[1] * pictures.shape[2])
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-3)


def _batches(rows: np.ndarray) -> list[np.ndarray]:
    return np.array_split(rows, len(rows) // 256 + 1)
