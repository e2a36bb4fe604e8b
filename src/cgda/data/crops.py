"""From a decoded image and its boxes to network input. Training, prediction and ONNX all run this code."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import max_pool2d
from torchvision.ops import roi_align

from cgda.data.pools import CropSpec

Window = tuple[float, float]


def to_levels(image: Tensor, channels: int, window: Window | None) -> Tensor:
    """An H×W×C image as C×H×W floats from 0 to 255.

    8-bit images keep their values. Deeper ones are stretched over `window`, or over their own range without one.
    """
    levels = image.permute(2, 0, 1).float()
    if image.dtype != torch.uint8:
        low, high = window or value_range(levels)
        levels = ((levels - low) * 255 / (high - low + 1e-12)).clamp(0, 255)
    return levels.mean(0, keepdim=True) if channels == 1 else levels.expand(3, -1, -1)


def value_range(levels: Tensor) -> tuple[Tensor, Tensor]:
    """The lowest and highest values that fill a 2×2 patch, so that a dead or hot pixel sets neither."""
    low = max_pool2d(levels[None], 2, 1, ceil_mode=True).min()
    high = -max_pool2d(-levels[None], 2, 1, ceil_mode=True).min()
    spread = high > low  # false for a lone point on a flat ground
    return torch.where(spread, low, levels.min()), torch.where(spread, high, levels.max())


def shared_window(images: Iterable[np.ndarray]) -> Window | None:
    """One window for all the deep images, which keeps hotter brighter; None if their levels drift too far for it."""
    ranges = np.array([value_range(as_tensor(image).permute(2, 0, 1).float()) for image in images])
    low, high = float(ranges[:, 0].min()), float(ranges[:, 1].max())
    margin = (high - low) / 10  # room for frames a little warmer or colder than those seen
    typical_span = np.median(ranges[:, 1] - ranges[:, 0])
    return (low - margin, high + margin) if 0 < high - low <= 4 * typical_span else None


def cut(image: Tensor, boxes: Tensor, spec: CropSpec) -> Tensor:
    """The N×4 boxes of an H×W×C image as N×C×size×size 8-bit crops."""
    levels = to_levels(image, spec.channels, spec.window)
    if spec.context:
        centres = (boxes[:, :2] + boxes[:, 2:]) / 2
        reach = (boxes[:, 2:] - boxes[:, :2]).amax(1, keepdim=True) * spec.context / 2
        boxes = torch.cat([centres - reach, centres + reach], 1)
    regions = torch.cat([torch.zeros_like(boxes[:, :1]), boxes], 1)
    fill = levels.mean((1, 2), keepdim=True).floor()  # roi_align reads zero beyond the frame
    return to_bytes(roi_align((levels - fill)[None], regions, [spec.size, spec.size], 1.0, 0, aligned=True) + fill)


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
