"""What the benchmarks share: clocks, peak memory and output."""

import argparse
import json
import statistics
import threading
import time
from contextlib import contextmanager

import psutil


def parser(description):
    options = argparse.ArgumentParser(description=description)
    options.add_argument("--device", default="auto")
    options.add_argument("--json", action="store_true")
    return options


def own_gigabytes(process):
    """Resident memory, less mapped files such as pools and libraries, which the kernel can drop."""
    memory = process.memory_info()
    return (memory.rss - getattr(memory, "shared", 0)) / 1e9


@contextmanager
def measured(name, **facts):
    """A row that gets this block's seconds, CPU seconds and peak memory when it ends."""
    row, process, over = {"what": name, **facts}, psutil.Process(), threading.Event()
    levels = [own_gigabytes(process)]

    def watch():
        while not over.wait(0.02):
            levels.append(own_gigabytes(process))

    threading.Thread(target=watch, daemon=True).start()
    start, cpu = time.perf_counter(), time.process_time()
    try:
        yield row
    finally:
        over.set()
    row |= {"seconds": time.perf_counter() - start, "cpu_seconds": time.process_time() - cpu, "peak_gb": max(levels)}


def side_by_side(steps, warm_up, rounds, count, device):
    """Median milliseconds of each named step function, in alternating rounds: on the clock, and of this process."""
    import torch

    def timed(step, count):
        start, cpu = time.perf_counter(), time.process_time()
        for _ in range(count):
            step()
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        return 1000 * (time.perf_counter() - start) / count, 1000 * (time.process_time() - cpu) / count

    for step in steps.values():
        timed(step, warm_up)
    times = [{name: timed(step, count) for name, step in steps.items()} for _ in range(rounds)]
    return [{name: statistics.median(each[name][clock] for each in times) for name in steps} for clock in (0, 1)]


def show(result, as_json):
    if as_json:
        print(json.dumps(result))
        return
    for row in result if isinstance(result, list) else [result]:
        values = {name: round(value, 3) if isinstance(value, float) else value for name, value in row.items()}
        print("  ".join(f"{name}={value}" for name, value in values.items()), flush=True)
