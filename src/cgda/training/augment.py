"""Augmentation of whole batches on the device. Each image gets its own draw; values stay in [0, 1]."""

import math
from collections.abc import Callable, Collection

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, grid_sample, interpolate

from cgda.draws import Draws

SYMMETRIES: dict[str, Callable[[Tensor], Tensor]] = {
    "mirror": lambda images: images.flip(3),
    "flip": lambda images: images.flip(2),
    "turn": lambda images: images.transpose(2, 3),  # a quarter turn of the mirror image
    "invert": lambda images: 1 - images,
}


def shift(images: Tensor, draws: Draws) -> Tensor:
    """The papers' policy: a mirror image, and a shift by whole pixels of up to an eighth."""
    count, size = len(images), images.shape[-1]
    offsets = (draws.integers(2 * (size // 8) + 1, count, 2) - size // 8) * (2 / size)
    return warp(images, _signs(draws, count), offsets, mode="nearest")


def thermal(images: Tensor, draws: Draws) -> Tensor:
    """Any pose, range and sensor. Half are inverted, since what is hotter by day is often colder by night."""
    return _any_sensor(_turn(images, draws, degrees=180, zoom=0.25), draws)


def colour(images: Tensor, draws: Draws) -> Tensor:
    """Upright photographs: a little rotation and zoom, then colour, sharpness and cut-out."""
    return _any_light(_turn(images, draws, degrees=15, zoom=0.2), draws)


def within(symmetries: Collection[str], images: Tensor, draws: Draws) -> Tensor:
    """Small changes of pose and tone, and those of mirror, flip, turn and invert that are named."""
    count = len(images)
    if {"mirror", "flip", "turn"} <= set(symmetries):
        images = _turn(images, draws, degrees=180, zoom=0.25)
    else:
        for name in ("mirror", "flip", "turn"):
            if name in symmetries:
                images = torch.where(draws.chance(0.5, count, 1, 1, 1), SYMMETRIES[name](images), images)
        offsets, scale = draws.uniform(count, 2, low=-0.12, high=0.12), draws.uniform(count, low=0.88, high=1.12)
        angles = draws.uniform(count, low=-1) * math.radians(5)
        images = warp(images, torch.ones_like(scale), offsets, angles, scale, mode="bilinear")
    if "invert" in symmetries:
        return _any_sensor(images, draws)
    mean = images.mean((1, 2, 3), keepdim=True)
    return (mean.lerp(images, _each(draws, count, 0.8, 1.2)) + _each(draws, count, -0.05, 0.05)).clamp(0, 1)


def _any_sensor(images: Tensor, draws: Draws) -> Tensor:
    count = len(images)
    distant = interpolate(interpolate(images, 16, mode="area"), images.shape[-1], mode="bilinear")
    images = images.lerp(distant, _each(draws, count, -1, 1).clamp(min=0))
    mean = images.mean((1, 2, 3), keepdim=True)
    images = (images - mean) * _each(draws, count, -0.4, 0.4).exp() + mean + _each(draws, count, -0.15, 0.15)
    images = images + draws.normal(*images.shape) * _each(draws, count, 0, 0.03)
    images = torch.where(draws.chance(0.5, count, 1, 1, 1), 1 - images, images)
    return cut_out(images.clamp(0, 1), draws, 0.3)


def _any_light(images: Tensor, draws: Draws) -> Tensor:
    count = len(images)
    images = images.lerp(avg_pool2d(images, 3, 1, 1, count_include_pad=False), _each(draws, count, -0.6, 0.6))
    images = images.mean(1, keepdim=True).lerp(images, _each(draws, count, 0.4, 1.6))
    images = images.mean((1, 2, 3), keepdim=True).lerp(images, _each(draws, count, 0.6, 1.4))
    cast = draws.uniform(count, images.shape[1], 1, 1, low=0.93, high=1.07)
    return cut_out((images * cast * _each(draws, count, 0.7, 1.3)).clamp(0, 1), draws, 0.5)


def warp(
    images: Tensor,
    mirror: Tensor,
    offsets: Tensor,
    angles: Tensor | None = None,
    scale: Tensor | None = None,
    *,
    mode: str,
) -> Tensor:
    """Mirror, turn, scale and move in one resampling. Offsets are in half-widths."""
    steps = _pixel_centres(images)
    x, y = steps[None, None, :] * mirror[:, None, None], steps[None, :, None]
    if angles is not None and scale is not None:
        cos, sin = (angles.cos() * scale)[:, None, None], (angles.sin() * scale)[:, None, None]
        x, y = cos * x - sin * y, sin * x + cos * y
    grid = torch.stack(torch.broadcast_tensors(x + offsets[:, :1, None], y + offsets[:, 1:, None]), 3)
    return grid_sample(images, grid, mode, "reflection", align_corners=False)


def cut_out(images: Tensor, draws: Draws, largest: float) -> Tensor:
    """Fill a square, whose side is up to `largest` of the image's, with the image's mean."""
    count = len(images)
    centres, reach = draws.uniform(count, 2, 1, low=-1), draws.uniform(count, 1, 1, high=largest)
    near = (_pixel_centres(images) - centres).abs() < reach
    return torch.where(near[:, :1, :, None] & near[:, 1:, None, :], images.mean((2, 3), keepdim=True), images)


def _turn(images: Tensor, draws: Draws, degrees: float, zoom: float) -> Tensor:
    count = len(images)
    offsets = draws.uniform(count, 2, low=-0.16, high=0.16)
    angles = draws.uniform(count, low=-1) * math.radians(degrees)
    scale = draws.uniform(count, low=1 - zoom, high=1 + zoom)
    return warp(images, _signs(draws, count), offsets, angles, scale, mode="bilinear")


def _pixel_centres(images: Tensor) -> Tensor:
    size = images.shape[-1]
    return (torch.arange(size, device=images.device) + 0.5) * (2 / size) - 1


def _signs(draws: Draws, count: int) -> Tensor:
    return draws.chance(0.5, count) * 2.0 - 1


def _each(draws: Draws, count: int, low: float, high: float) -> Tensor:
    return draws.uniform(count, 1, 1, 1, low=low, high=high)


POLICIES = {"shift": shift, "thermal": thermal, "colour": colour}
