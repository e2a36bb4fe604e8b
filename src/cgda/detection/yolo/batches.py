"""Frames as the network sees them: resized, and for training cut into random mosaics."""

import tempfile
from collections.abc import Iterable
from itertools import pairwise, product
from pathlib import Path

import cv2
import numpy as np
import torch
from torchvision.ops import box_convert

from cgda.errors import CgdaError

PADDING = 114  # the grey that ultralytics' weights were trained with
MOSAIC_SHARE = 0.75
ZOOM = (0.6, 1.5)
GAIN = (0.6, 1.4)
CENTRED_SHARE, STRETCH = 0.7, 0.15  # of windows: how many hold a chosen object, and how far their axes differ
MIN_VISIBLE = 0.25  # of a box's area, for it to stay a target when a tile cuts it

Frame = tuple[np.ndarray, np.ndarray]  # H × W × C pixels, and N × 4 corners
Batch = tuple[np.ndarray, dict[str, torch.Tensor]]


def resize(image: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """`image` with `size` as its longer side, and the factors that take xyxy boxes there."""
    height, width = image.shape[:2]
    zoom = size / max(height, width)
    shape = max(1, round(width * zoom)), max(1, round(height * zoom))
    resized = cv2.resize(image, shape, interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR)
    return np.atleast_3d(resized), np.tile(np.divide(shape, (width, height)), 2)


def blank_batch(count: int, size: int) -> np.ndarray:
    return np.full((count, size, size, 3), PADDING, np.uint8)


def as_input(images: np.ndarray, device: torch.device) -> torch.Tensor:
    """N × H × W × 3 bytes as channels-last floats."""
    return torch.from_numpy(images).to(device).permute(0, 3, 1, 2) / 255


def spool(frames: Iterable[Frame], size: int, folder: Path) -> list[Frame]:
    """Resize `frames` into a nameless memory-mapped file, so that they need not fit in memory."""
    places = []
    with tempfile.TemporaryFile(dir=folder) as file:
        for image, boxes in frames:
            pixels, factors = resize(image, size)
            places.append((file.tell(), pixels.shape, np.reshape(boxes, (-1, 4)) * factors))
            file.write(pixels.tobytes())
        if not any(len(boxes) for *_, boxes in places):
            raise CgdaError("The detector has no box to learn from. Annotate frames of the training ranges.")
        file.flush()
        data = np.memmap(file, mode="r")
    return [(np.ndarray(shape, np.uint8, data, offset), boxes) for offset, shape, boxes in places]


def draw_batch(frames: list[Frame], count: int, size: int, rng: np.random.Generator, windows: bool = False) -> Batch:
    """Augmented mosaics or windows, and their boxes in the form that ultralytics' loss takes."""
    images = blank_batch(count, size)
    boxes = [(_paint_window if windows else _paint_mosaic)(image, frames, rng) for image in images]
    owners = torch.arange(count).repeat_interleave(torch.tensor([len(some) for some in boxes])).float()
    corners = torch.from_numpy(np.concatenate(boxes) / size).float()
    return images, {"batch_idx": owners, "cls": 0 * owners, "bboxes": box_convert(corners, "xyxy", "cxcywh")}


def _paint_mosaic(image: np.ndarray, frames: list[Frame], rng: np.random.Generator) -> np.ndarray:
    """Fill `image` from four frames, or from one, and return the boxes."""
    size = len(image)
    xs = ys = [0, size]
    if rng.random() < MOSAIC_SHARE:
        xs, ys = ([0, cut, size] for cut in rng.integers(size // 4, 3 * size // 4, 2).tolist())
    boxes = [
        _paint_tile(image[top:bottom, left:right], frames[rng.integers(len(frames))], rng) + np.tile((left, top), 2)
        for (left, right), (top, bottom) in product(pairwise(xs), pairwise(ys))
    ]
    return np.concatenate(boxes)


def _paint_window(image: np.ndarray, frames: list[Frame], rng: np.random.Generator) -> np.ndarray:
    """Fill `image` from one frame, mostly around one of its objects, and return the boxes."""
    frame = _, boxes = frames[rng.integers(len(frames))]
    centre = rng.choice(boxes).reshape(2, 2).mean(0) if len(boxes) and rng.random() < CENTRED_SHARE else None
    return _paint_tile(image, frame, rng, centre, np.exp(rng.uniform(-STRETCH, STRETCH, 2)))


def _paint_tile(
    tile: np.ndarray,
    frame: Frame,
    rng: np.random.Generator,
    centre: np.ndarray | None = None,
    stretch: np.ndarray | float = 1,
) -> np.ndarray:
    """Fill `tile` with a zoomed, and perhaps mirrored, part of `frame`, and return the boxes that show."""
    pixels, boxes = frame
    extent, window = np.array(pixels.shape[1::-1]), np.array(tile.shape[1::-1])
    zoom = rng.uniform(*ZOOM) * np.array([rng.choice([-1, 1]), 1]) * stretch
    if centre is None:
        shift = rng.random(2) * (window - abs(zoom) * extent) - np.minimum(zoom, 0) * extent
    else:
        shift = rng.uniform(0.2, 0.8, 2) * window - centre * zoom
    matrix = np.column_stack([np.diag(zoom), shift + (zoom - 1) / 2])  # OpenCV counts from pixel centres
    warped = cv2.warpAffine(pixels, matrix, window.tolist(), borderValue=(PADDING,) * 3)
    warped = cv2.convertScaleAbs(warped, alpha=rng.uniform(*GAIN))
    # numpy takes far longer to spread grey over the channels, and keeps other threads waiting meanwhile.
    tile[:] = cv2.cvtColor(warped, cv2.COLOR_GRAY2RGB) if warped.ndim == 2 else warped
    moved = np.sort(boxes.reshape(-1, 2, 2) * zoom + shift, axis=1)
    shown = moved.clip(0, window)
    visible = np.ptp(shown, axis=1).prod(axis=1) > MIN_VISIBLE * np.ptp(moved, axis=1).prod(axis=1)
    return shown[visible].reshape(-1, 4)
