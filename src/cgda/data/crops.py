"""From a decoded image and its boxes to network input. Training, prediction and ONNX all run this code."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import max_pool2d
from torchvision.ops import roi_align

from cgda.data.images import HIGH_NO_DATA, LARGEST_VALUE, NO_DATA
from cgda.data.pools import CropSpec

Window = tuple[float, float]
HUGE_MARK = 99999  # from here up, such as netCDF's 1e20, any value may mark no-data
NO_DATA_GAP = 0.25  # between a mark of no-data and the scene, as a share of the scene's range


def to_levels(image: Tensor, channels: int, window: Window | None) -> Tensor:
    """An H×W×C image as C×H×W floats from 0 to 255.

    8-bit images keep their values. Deeper ones are stretched over `window`, or over their own range without one.
    """
    levels = image.permute(2, 0, 1).float()
    if image.dtype != torch.uint8:
        levels = torch.where(levels.abs() < LARGEST_VALUE, levels, NO_DATA)  # ONNX is given NaN undecoded
        low, high = window or value_range(levels)
        levels = ((levels - low) * 255 / (high - low + 1e-12)).clamp(0, 255)
    return levels.mean(0, keepdim=True) if channels == 1 else levels.expand(3, -1, -1)


def value_range(levels: Tensor) -> tuple[Tensor, Tensor]:
    """The lowest and highest values that fill a 2×2 patch, so that a dead or hot pixel sets neither.

    Nor does no-data: an extreme that is 0, negative or a customary mark, and lies well clear of all other values.
    """
    most, least = max_pool2d(levels[None], 2, 1, ceil_mode=True), -max_pool2d(-levels[None], 2, 1, ceil_mode=True)
    low, high = most.min(), least.max()
    below = torch.where(most < high, least, -LARGEST_VALUE).max()
    is_mark = (high == torch.tensor(HIGH_NO_DATA, dtype=levels.dtype, device=levels.device)).any() | (high >= HUGE_MARK)
    high = torch.where(is_mark & (below > low) & (high - below > NO_DATA_GAP * (below - low)), below, high)
    for _ in range(2):  # a frame may have both a patch of -9999 and a border of zeros
        above = torch.where(least > low, most, LARGEST_VALUE).min()
        low = torch.where((low <= 0) & (above < high) & (above - low > NO_DATA_GAP * (high - above)), above, low)
    spread = high > low  # false for a lone point on a flat ground
    return torch.where(spread, low, levels.min()), torch.where(spread, high, levels.max())


def shared_window(images: Iterable[np.ndarray]) -> Window | None:
    """One window for all the deep images, which keeps hotter brighter; None if their levels drift too far for it."""
    ranges = np.array([value_range(as_tensor(image).permute(2, 0, 1).float()) for image in images])
    if not len(ranges := ranges[ranges[:, 0] < ranges[:, 1]]):  # a flat frame may be all no-data
        return None
    low, high = float(ranges[:, 0].min()), float(ranges[:, 1].max())
    margin = (high - low) / 10  # room for frames a little warmer or colder than those seen
    typical_span = np.median(ranges[:, 1] - ranges[:, 0])
    return (low - margin, high + margin) if 0 < high - low <= 4 * typical_span else None


def cut(image: Tensor, boxes: Tensor, spec: CropSpec) -> Tensor:
    """The N×4 boxes of an H×W×C image as N×C×size×size 8-bit crops."""
    levels = to_levels(image, spec.channels, spec.window)
    rois = torch.cat([torch.zeros_like(boxes[:, :1]), regions(boxes, spec)], 1)
    fill = levels.mean((1, 2), keepdim=True).floor()  # roi_align reads zero beyond the frame
    return to_bytes(roi_align((levels - fill)[None], rois, [spec.size, spec.size], 1.0, 0, aligned=True) + fill)


def regions(boxes: Tensor, spec: CropSpec) -> Tensor:
    """What each crop shows: its box or, with context, a square around it."""
    if not spec.context:
        return boxes
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    reach = (boxes[:, 2:] - boxes[:, :2]).amax(1, keepdim=True) * spec.context / 2
    return torch.cat([centres - reach, centres + reach], 1)


def to_bytes(levels: Tensor) -> Tensor:
    # Averages often land exactly on a half, where two runtimes would round apart.
    return (levels + 0.5037).clamp(0, 255).to(torch.uint8)


def as_tensor(image: np.ndarray) -> Tensor:
    return torch.from_numpy(np.array(image, dtype=np.uint8 if image.dtype == np.uint8 else np.float32))


def displayable(image: np.ndarray, window: Window | None) -> np.ndarray:
    """The image in 8 bits, for the detector and for pictures."""
    if image.dtype == np.uint8:
        return image
    return to_bytes(to_levels(as_tensor(image), image.shape[2], window)).permute(1, 2, 0).contiguous().numpy()
