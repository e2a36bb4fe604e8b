"""Decode every image once, to learn its size and to find the unreadable ones before any long work."""

import hashlib
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd

from cgda.data.dataset import FRAME_COLUMNS
from cgda.data.images import decode
from cgda.data.readers.records import Source
from cgda.errors import CgdaError
from cgda.progress import progress

THREADS = min(8, os.cpu_count() or 1)
THREADS_PAY_FROM_BYTES = 16_000  # smaller files spend their time in Python, where threads only get in each other's way


def probe(source: Source) -> pd.DataFrame:
    """A row for each readable image, as yet with no split, group or annotations."""

    def describe(image: str) -> tuple | CgdaError:
        try:
            return _row(image, decode(source.root / image))
        except CgdaError as error:
            return error

    sample = [source.root / image for image in source.images[:: len(source.images) // 20 + 1]]
    large = sum(path.stat().st_size for path in sample if path.is_file()) > THREADS_PAY_FROM_BYTES * len(sample)
    rows = []
    pool = ThreadPoolExecutor(THREADS)
    try:
        results = pool.map(describe, source.images) if large else map(describe, source.images)
        for result, image in zip(progress(results, "Reading images", len(source.images)), source.images, strict=True):
            if isinstance(result, CgdaError):
                source.note_error(image, result)
            else:
                rows.append(result)
    finally:
        pool.shutdown(cancel_futures=True)  # so that Ctrl-C does not wait for the whole queue
    if not rows:
        raise CgdaError(f"{source.root}: none of its images can be read. {source.problems[-1]}")
    return pd.DataFrame(rows, columns=FRAME_COLUMNS)


def _row(image: str, pixels: np.ndarray) -> tuple:
    height, width, channels = pixels.shape
    colour = any((pixels[..., 0] != pixels[..., channel]).any() for channel in range(1, channels))
    if not colour:
        pixels = np.ascontiguousarray(pixels[..., :1])  # the same picture, whether stored as grey or as RGB
    digest = hashlib.sha256(repr(pixels.shape).encode())
    digest.update(pixels.data)
    return image, width, height, "", "", False, colour, 8 * pixels.itemsize, digest.hexdigest()[:32]
