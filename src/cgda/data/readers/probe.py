"""Decode every image once, to learn its size and to find the unreadable ones before any long work."""

import hashlib
from pathlib import Path

import numpy as np
import pandas as pd

from cgda.data.dataset import FRAME_COLUMNS
from cgda.data.images import decode
from cgda.data.near_copies import sketch
from cgda.data.prefetch import prefetch
from cgda.data.readers.records import Listing
from cgda.errors import CgdaError
from cgda.progress import progress


def probe(listing: Listing) -> pd.DataFrame:
    """A row for each readable image, as yet with no split, group or annotations."""

    def describe(path: Path) -> tuple | CgdaError:
        try:
            return _facts(decode(path))
        except CgdaError as error:
            return error

    rows, results = [], prefetch(describe, [listing.root / image for image in listing.images])
    for result, image in zip(progress(results, "Reading images", len(listing.images)), listing.images, strict=True):
        if isinstance(result, CgdaError):
            listing.note_error(image, result)
        else:
            rows.append((image, *result))
    if not rows:
        raise CgdaError(f"{listing.root}: none of its images can be read. {listing.problems[-1]}")
    return pd.DataFrame(rows, columns=FRAME_COLUMNS)


def _facts(pixels: np.ndarray) -> tuple:
    height, width, channels = pixels.shape
    colour = any((pixels[..., 0] != pixels[..., channel]).any() for channel in range(1, channels))
    if not colour:
        pixels = np.ascontiguousarray(pixels[..., :1])  # the same picture, whether stored as grey or as RGB
    digest = hashlib.sha256(repr(pixels.shape).encode())
    digest.update(pixels.data)
    return width, height, "", "", False, colour, 8 * pixels.itemsize, digest.hexdigest()[:32], sketch(pixels)
