"""The one image decoder, for training and prediction alike."""

import io
import logging
import re
import warnings
from collections.abc import Callable
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import BmpImagePlugin, Image, ImageOps, JpegImagePlugin, PngImagePlugin, PpmImagePlugin, WebPImagePlugin
from PIL.TiffImagePlugin import TiffImageFile

from cgda.data import limits
from cgda.data.files import read_bytes
from cgda.errors import CgdaError

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".tif", ".tiff", ".bmp", ".webp", ".pgm", ".ppm", ".pnm")
IMAGE_KINDS = "PNG, JPEG, TIFF, BMP, WebP or PGM"
NO_DATA = -32768.0  # stands for NaN, infinity and the value in GDAL's tag
HIGH_NO_DATA = (9999, 32767, 65535)  # customary marks, which scaling knows without a tag
LARGEST_VALUE = 1e30  # GIS programs mark no-data with the largest float
# The formats' own classes are used because ultralytics replaces Image.open with one that installs packages.
PILLOW_FORMATS: dict[bytes, Callable[[io.BytesIO], Image.Image]] = {
    rb"\x89PNG": PngImagePlugin.PngImageFile,
    rb"\xff\xd8": JpegImagePlugin.JpegImageFile,
    rb"BM": BmpImagePlugin.BmpImageFile,
    rb"(?s)RIFF....WEBP": WebPImagePlugin.WebPImageFile,
    rb"P[2356]\s": PpmImagePlugin.PpmImageFile,
}
PNG_BIT_DEPTH_AT = 24
# For each TIFF orientation: whether to swap the axes, and which to reverse after that.
TURNS = {2: (0, [1]), 3: (0, [0, 1]), 4: (0, [0]), 5: (1, []), 6: (1, [1]), 7: (1, [0, 1]), 8: (1, [0])}
STACK = "is a stack of several pages. Save each page as an image of its own."

# Both libraries talk about odd metadata, which does not touch the pixels, without naming the file.
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.TiffImagePlugin")
logging.getLogger("tifffile").addHandler(logging.NullHandler())


def decode(source: Path | bytes) -> np.ndarray:
    """Upright pixels, H x W x (1 or 3), with their values untouched: uint8, uint16, or else finite float32."""
    name, data = ("image", source) if isinstance(source, bytes) else (source, read_bytes(source, limits.IMAGE_BYTES))
    try:
        pixels = _decode(data)
        return np.ascontiguousarray(np.atleast_3d(pixels if pixels.dtype in (np.uint8, np.uint16) else finite(pixels)))
    except CgdaError as error:
        raise CgdaError(f"{name}: {error}") from error
    except MemoryError:
        raise
    except Exception as error:  # decoders raise nearly every kind of error on damaged files
        raise CgdaError(f"{name}: is a damaged or unusual image ({error}). Save it again as PNG or TIFF.") from error


def finite(pixels: np.ndarray) -> np.ndarray:
    """As float32, with NO_DATA for whatever is no measurement."""
    with np.errstate(over="ignore", invalid="ignore"):
        floats = pixels.astype(np.float32, casting="same_kind")
        floats[~(abs(floats) < LARGEST_VALUE)] = NO_DATA
    return floats


def _decode(data: bytes) -> np.ndarray:
    if data.startswith((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")):
        return _with_tifffile(data)
    image = next((kind(io.BytesIO(data)) for start, kind in PILLOW_FORMATS.items() if re.match(start, data)), None)
    if image is None:
        raise CgdaError(f"is not a {IMAGE_KINDS} image. Convert it, or fetch it again if it is a placeholder.")
    _check_size(*image.size)
    if image.format != "JPEG" and getattr(image, "is_animated", False):
        raise CgdaError(STACK)
    deep_colour = image.format == "PNG" and data[PNG_BIT_DEPTH_AT] == 16 and image.mode != "I;16"
    return _with_opencv(data) if deep_colour or image.format == "PPM" else _with_pillow(image)


def _with_pillow(image: Image.Image) -> np.ndarray:
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode in ("1", "LA"):
        image = image.convert("L")
    elif image.mode not in ("L", "RGB", "I;16"):
        image.info.pop("transparency", None)
        image = image.convert("RGB")
    return np.array(image)


def _with_opencv(data: bytes) -> np.ndarray:
    """Pillow cuts deep colour to 8 bits, and rescales a PGM's values. With these flags OpenCV does neither."""
    import cv2

    # A PGM in plain text may end on a digit, past which OpenCV reads.
    pixels = cv2.imdecode(np.frombuffer(data + b"\n", np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR)
    if pixels is None:
        raise ValueError("its pixels cannot be decoded")
    return pixels[..., ::-1] if pixels.ndim == 3 else pixels


def _with_tifffile(data: bytes) -> np.ndarray:
    from tifffile import PHOTOMETRIC, TiffFile

    with TiffFile(io.BytesIO(data)) as file:
        pages = [page.aspage() for page in islice(file.pages, limits.TIFF_PAGES)]
        pages += [page.aspage() for page in islice(pages[0].pages or (), limits.TIFF_PAGES)]
        # The others are previews, overviews and masks, or a radiometric frame's rendering in 8 bits.
        ranks = [(not (p.is_mask or p.is_reduced), p.imagewidth * p.imagelength, p.bitspersample > 8) for p in pages]
        page = pages[ranks.index(max(ranks))]
        if ranks.count(max(ranks)) > 1 or page.imagedepth > 1 or (file.imagej_metadata or {}).get("images", 1) > 1:
            raise CgdaError(STACK)
        _check_size(page.imagewidth, page.imagelength)
        _check_size(page.tilewidth, page.tilelength)
        if page.photometric not in (PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB):
            image = TiffImageFile(io.BytesIO(data))  # a palette, CMYK and the like, which tifffile leaves as stored
            image.seek(page.index)
            return _with_pillow(image)
        has_alpha = any(page.extrasamples) or (page.photometric == PHOTOMETRIC.RGB and page.samplesperpixel == 4)
        if (bands := page.samplesperpixel - has_alpha) not in (1, 3):
            raise CgdaError(f"has {bands} bands. Save the one or three that matter as an image of their own.")
        planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]
        pixels = (planes[0] if len(planes) == 1 else np.moveaxis(planes[..., 0], 0, -1))[..., :bands]
        no_data, (swap, flips) = page.tags.valueof("GDAL_NODATA"), TURNS.get(page.tags.valueof("Orientation"), (0, []))
    missing = pixels == page.nodata if no_data and page.nodata not in HIGH_NO_DATA and page.bitspersample > 8 else None
    if page.bitspersample < 8:
        pixels = pixels.astype(np.uint8) * np.uint8(255 // (2**page.bitspersample - 1))
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        pixels = 2 ** max(8, page.bitspersample) - 1 - pixels if pixels.dtype.kind == "u" else -finite(pixels)
    if missing is not None:
        pixels = np.where(missing, 0 if pixels.dtype == np.uint16 else np.float32(NO_DATA), pixels)
    return np.flip(pixels.swapaxes(0, swap), tuple(flips))


def _check_size(width: int, height: int) -> None:
    if int(width) * int(height) > limits.IMAGE_PIXELS:
        raise CgdaError(f"has {width} x {height} pixels, over the limit of {limits.IMAGE_PIXELS:,}. Cut it into tiles.")
