"""`cut` for frames of many megapixels, a band of rows at a time.

`cut` turns the whole frame into floats, and roi_align keeps 32 bytes for each pixel of a box. Its average of bilinear
samples separates into one matrix for the rows and one for the columns, which gives the same crops in little memory.
"""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from cgda.data.crops import Window, as_tensor, displayable, regions, to_bytes, to_levels, value_range
from cgda.data.pools import CropSpec

BAND_PIXELS = 2**21


def is_large(pixels: np.ndarray) -> bool:
    return pixels.shape[0] * pixels.shape[1] > 4 * BAND_PIXELS


def cut_in_bands(pixels: np.ndarray, boxes: Tensor, spec: CropSpec) -> Tensor:
    height, width, _ = pixels.shape
    window = _window(pixels, spec)

    def levels(part: np.ndarray) -> Tensor:
        return to_levels(as_tensor(part), spec.channels, window)

    total = torch.stack([levels(pixels[band]).sum((1, 2)) for band in _bands(pixels)]).double().sum(0)
    fill = (total / (height * width)).floor().float()[:, None, None]
    crops = torch.zeros(len(boxes), *spec.shape)
    for crop, (xmin, ymin, xmax, ymax) in zip(crops, regions(boxes, spec), strict=True):
        (rows, down), (columns, across) = (
            _weights(ymin, ymax, spec.size, height),
            _weights(xmin, xmax, spec.size, width),
        )
        part = pixels[rows, columns]
        for band in _bands(part):
            crop += down[:, band] @ (levels(part[band]) - fill) @ across.T
    return to_bytes(crops + fill)


def displayable_in_bands(pixels: np.ndarray, spec: CropSpec) -> np.ndarray:
    if pixels.dtype == np.uint8 or not is_large(pixels):
        return displayable(pixels, spec.window)
    window = _window(pixels, spec)
    return np.concatenate([displayable(pixels[band], window) for band in _bands(pixels)])


def _window(pixels: np.ndarray, spec: CropSpec) -> Window | None:
    """The model's window, or else a deep frame's own range."""
    if spec.window or pixels.dtype == np.uint8:
        return spec.window
    parts = (as_tensor(pixels[band.start : band.stop + 1]).permute(2, 0, 1) for band in _bands(pixels))
    ranges = np.array([value_range(part) for part in parts])
    # The bands' ranges as flat patches of one small image, so that a band of no-data is known for what it is.
    low, high = value_range(torch.from_numpy(ranges).flatten().repeat_interleave(2).expand(1, 2, -1))
    return float(low), float(high)


def _bands(pixels: np.ndarray) -> Iterator[slice]:
    rows = max(1, BAND_PIXELS // pixels.shape[1])
    return (slice(start, start + rows) for start in range(0, len(pixels), rows))


def _weights(low: Tensor, high: Tensor, size: int, length: int) -> tuple[slice, Tensor]:
    """Along one axis: the pixels that a region touches, and the weight of each in each of `size` cells."""
    samples = max(1, math.ceil((high - low) / size))
    index = torch.arange(size * samples)
    places = low - 0.5 + (index.double() + 0.5) * (high - low) / len(index)
    share = ((places >= -1) & (places <= length)) / samples  # farther out, roi_align reads zero
    places = places.clamp(0, length - 1)
    first, last = int(places[0]), math.ceil(places[-1])
    weights = torch.zeros(size, last - first + 1)
    for neighbour, nearness in ((places.floor(), 1 - places.frac()), (places.ceil(), places.frac())):
        weights.index_put_((index // samples, neighbour.long() - first), (share * nearness).float(), accumulate=True)
    return slice(first, last + 1), weights
