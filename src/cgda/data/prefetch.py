"""Decoding many images on several threads or processes, without holding them all."""

import os
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

Result = TypeVar("Result")
THREADS = min(8, os.cpu_count() or 1)
THREADS_PAY_FROM_BYTES = 16_000  # smaller files spend their time in Python, where threads only get in each other's way
PROCESSES_PAY_FROM_FILES = 1000


def prefetch(read: Callable[[Any], Result], images: list[Any], may_fork: bool = False) -> Iterator[Result]:
    """`read` of each image in order. Only a command may fork: a program that imports cgda may not expect it."""
    files = [Path(image) for image in images[:: len(images) // 20 + 1] if isinstance(image, str | os.PathLike)]
    if sum(file.stat().st_size for file in files if file.is_file()) > THREADS_PAY_FROM_BYTES * len(files):
        return on_threads(read, images)
    if may_fork and sys.platform == "linux" and len(images) >= PROCESSES_PAY_FROM_FILES:
        return _in_processes(read, images)
    return map(read, images)


def _in_processes(read: Callable[[Any], Result], images: Any) -> Iterator[Result]:
    from torch.utils.data import DataLoader

    workers = min(THREADS, len(os.sched_getaffinity(0)))
    for results in DataLoader(
        images,
        batch_size=16,
        num_workers=workers,
        collate_fn=lambda part: [*map(read, part)],
        multiprocessing_context="fork",
        worker_init_fn=lambda _: setattr(sys, "stderr", sys.__stderr__),  # a progress bar's stand-in may be locked
    ):
        yield from results


def on_threads(read: Callable[[Any], Result], images: list[Any]) -> Iterator[Result]:
    with ThreadPoolExecutor(THREADS) as threads:
        started = (threads.submit(read, image) for image in images)
        waiting = list(islice(started, 2 * THREADS))
        while waiting:
            waiting += islice(started, 1)
            yield waiting.pop(0).result()
