"""The one image decoder, for training and prediction alike."""

import io
import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps
from PIL import TiffImagePlugin as tiff
from PIL.BmpImagePlugin import BmpImageFile
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile

from cgda.data import limits
from cgda.data.files import read_bytes
from cgda.errors import CgdaError

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".tif", ".tiff", ".bmp")
PNG_BIT_DEPTH_AT = 24

# Pillow warns about odd metadata, which does not touch the pixels, without naming the file.
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.TiffImagePlugin")


def decode(source: Path | bytes) -> np.ndarray:
    """Upright pixels, H x W x (1 or 3), with their values untouched: uint8, uint16, or float32 for anything deeper."""
    name, data = ("image", source) if isinstance(source, bytes) else (source, read_bytes(source, limits.IMAGE_BYTES))
    try:
        pixels = _decode(data)
    except CgdaError as error:
        raise CgdaError(f"{name}: {error}") from error
    except MemoryError:
        raise
    except Exception as error:  # decoders raise nearly every kind of error on damaged files
        raise CgdaError(f"{name}: is a damaged or unusual image ({error}). Save it again as PNG or JPEG.") from error
    if pixels.dtype not in (np.uint8, np.uint16):
        with np.errstate(over="ignore", invalid="ignore"):
            pixels = pixels.astype(np.float32)
        if not np.isfinite(pixels).all():
            raise CgdaError(f"{name}: has NaN or infinite pixels. Replace them with a finite value.")
    return np.ascontiguousarray(np.atleast_3d(pixels))


def _decode(data: bytes) -> np.ndarray:
    # The formats' own classes are used because ultralytics replaces Image.open with one that installs packages.
    if data.startswith(b"\x89PNG"):
        return _png(data)
    if data.startswith(b"\xff\xd8"):
        return _pixels(JpegImageFile(io.BytesIO(data)))
    if data.startswith(b"BM"):
        return _pixels(BmpImageFile(io.BytesIO(data)))
    if data.startswith(tuple(tiff.PREFIXES)):
        return _tiff(data)
    raise CgdaError("is not a PNG, JPEG, TIFF or BMP image. Convert it, or fetch it again if it is a placeholder.")


def _pixels(image: Image.Image) -> np.ndarray:
    _check_size(*image.size)
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode in ("1", "LA"):
        image = image.convert("L")
    elif image.mode not in ("L", "RGB", "I;16"):
        image.info.pop("transparency", None)
        image = image.convert("RGB")
    return np.array(image)


def _png(data: bytes) -> np.ndarray:
    image = PngImageFile(io.BytesIO(data))
    if data[PNG_BIT_DEPTH_AT] < 16 or image.mode == "I;16":
        return _pixels(image)
    _check_size(*image.size)
    return _deep_pixels(data)


def _tiff(data: bytes) -> np.ndarray:
    stream = io.BytesIO(data)
    tags = tiff.ImageFileDirectory_v2(data[: 16 if data[2] == 43 else 8])  # 43 marks BigTIFF
    stream.seek(tags.next)
    tags.load(stream)
    size = tags[tiff.IMAGEWIDTH], tags[tiff.IMAGELENGTH]
    bits = max(tags.get(tiff.BITSPERSAMPLE, (1,)))
    _check_size(*size)
    _check_size(tags.get(tiff.TILEWIDTH, 1), tags.get(tiff.TILELENGTH, 1))
    if bits >= 16 and tags.get(tiff.SAMPLESPERPIXEL, 1) > 1 and tags.get(tiff.PLANAR_CONFIGURATION) == 2:
        raise CgdaError("stores its channels as separate planes. Save it with interleaved (contiguous) channels.")
    if tags.next:
        stream.seek(tags.next)
        tags.load(stream)
        if (tags.get(tiff.IMAGEWIDTH), tags.get(tiff.IMAGELENGTH)) == size:  # a smaller page is only a preview
            raise CgdaError("is a stack of several pages. Save each page as an image of its own.")
    return _deep_pixels(data) if bits >= 16 else _pixels(tiff.TiffImageFile(io.BytesIO(data)))


def _deep_pixels(data: bytes) -> np.ndarray:
    """Pillow cuts deep colour to 8 bits. With these flags OpenCV keeps the depth, and applies the rotation too."""
    import cv2

    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR)
    if pixels is None or pixels.dtype == np.uint8:
        raise ValueError("its pixels cannot be decoded at their full depth")
    return pixels[..., ::-1] if pixels.ndim == 3 else pixels


def _check_size(width: int, height: int) -> None:
    if int(width) * int(height) > limits.IMAGE_PIXELS:
        raise CgdaError(f"has {width} x {height} pixels, over the limit of {limits.IMAGE_PIXELS:,}. Cut it into tiles.")
