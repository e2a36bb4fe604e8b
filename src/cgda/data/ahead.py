"""Decoding many images on several threads, without holding more than a few."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

Result = TypeVar("Result")
THREADS = min(8, os.cpu_count() or 1)
THREADS_PAY_FROM_BYTES = 16_000  # smaller files spend their time in Python, where threads only get in each other's way


def read_ahead(read: Callable[[Any], Result], images: list[Any]) -> Iterator[Result]:
    """`read` of each image in order: on threads where the files are large enough to repay them."""
    files = [Path(image) for image in images[:: len(images) // 20 + 1] if isinstance(image, str | os.PathLike)]
    if sum(file.stat().st_size for file in files if file.is_file()) <= THREADS_PAY_FROM_BYTES * len(files):
        yield from map(read, images)
        return
    with ThreadPoolExecutor(THREADS) as threads:
        started = (threads.submit(read, image) for image in images)
        waiting = list(islice(started, 2 * THREADS))
        while waiting:
            waiting += islice(started, 1)
            yield waiting.pop(0).result()
