"""What callers pass as images and boxes, checked and brought to the decoder's form."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from cgda.data.crops import as_tensor, value_range
from cgda.data.images import decode, finite
from cgda.data.pools import CropSpec
from cgda.errors import CgdaError

Image = str | os.PathLike[str] | bytes | np.ndarray
Images = Image | Iterable[Image]
CHANNELS = (1, 3, 4)
SAMPLED_SIDE = 256


def listed(images: Images) -> list[Image]:
    """The images one by one. A lone array is refused, because its rows could pass for images."""
    if isinstance(images, str | os.PathLike | bytes):
        return [images]
    if isinstance(images, np.ndarray) and (images.ndim == 2 or (images.ndim == 3 and images.shape[2] in CHANNELS)):
        raise CgdaError(f"An array of shape {images.shape} is not a batch of images. Pass one image as [image].")
    return list(images)


def as_pixels(image: Image, bits: int) -> np.ndarray:
    """H×W×(1 or 3) pixels for a model of this depth. An array's type says how its values are scaled."""
    if isinstance(image, str | os.PathLike | bytes):
        return decode(image if isinstance(image, bytes) else Path(image))
    if not isinstance(image, np.ndarray) or image.dtype.kind not in "uif":
        raise CgdaError(f"An image must be a path, a file's bytes or a NumPy array of numbers, not {image!r:.40}.")
    pixels = image[..., None] if image.ndim == 2 else image
    if pixels.ndim != 3 or pixels.shape[2] not in CHANNELS or not pixels.size:
        raise CgdaError(f"An image has the shape {image.shape}. Give H×W, or H×W×C with 1, 3 or 4 channels last.")
    pixels = pixels[..., :3]
    if pixels.dtype in (np.uint8, np.uint16):
        return pixels
    if bits == 32:
        return finite(pixels)
    if not np.isfinite(pixels).all():
        raise CgdaError(f"An image has NaN or infinite pixels, and the model was trained on {bits}-bit images. Use 0.")
    low, high = pixels.min(), pixels.max()
    if low < 0 or high >= 2**bits or (pixels % 1).any() or (pixels.dtype.kind == "f" and high == 1):
        raise CgdaError(
            f"An image holds {pixels.dtype} values from {low:g} to {high:g}, and the model was trained on {bits}-bit "
            f"images, so their scale is unknown. Pass uint{bits} values, as they are in the image file."
        )
    return pixels.astype(f"uint{bits}")


def as_boxes(boxes: Any, pixels: np.ndarray) -> np.ndarray:
    """N×4 corners, clipped to the image as in training. None stands for the whole image."""
    frame = np.array(pixels.shape[1::-1] * 2, np.float32)
    if boxes is None:
        return frame[None] * np.array([0, 0, 1, 1], np.float32)
    corners = np.array(boxes, np.float32, ndmin=2)
    if corners.size and (corners.shape[1:] != (4,) or not np.isfinite(corners).all()):
        raise CgdaError("Give each image's boxes as rows of four finite numbers: xmin, ymin, xmax, ymax in pixels.")
    clipped = corners.reshape(-1, 4).clip(0, frame)
    if (empty := (clipped[:, 2:] <= clipped[:, :2]).any(1)).any():
        raise CgdaError(f"The box {corners[empty][0]} has no area in its image. Give xmin, ymin, xmax, ymax in pixels.")
    return clipped


def level_warning(pixels: np.ndarray, spec: CropSpec) -> str | None:
    """Why the model may misread this image's levels."""
    if pixels.dtype == np.uint8:
        return f"8-bit, while the model was trained on {spec.bits}-bit images" if spec.bits > 8 else None
    if not spec.window:
        return "stretched over its own range, as the model was trained on 8-bit images" if spec.bits == 8 else None
    low, high = spec.window
    sample = pixels[:: len(pixels) // SAMPLED_SIDE + 1, :: pixels.shape[1] // SAMPLED_SIDE + 1]
    if ((sample < low) | (sample > high)).mean() > 0.5:
        sample = sample[sample >= float(value_range(as_tensor(sample).permute(2, 0, 1))[0])]  # without no-data
    above, below = (sample > high).mean(), (sample < low).mean()
    if above + below <= 0.5:
        return None
    return (
        f"mostly {'above' if above > below else 'below'} the model's window of levels, from {low:g} to {high:g}, so it "
        "is saturated and its answer is not to be trusted. Check the camera's settings, or train on such frames too"
    )
