"""Training as many runs at once as the GPU's memory holds."""

import gc
from collections.abc import Callable, Iterator, Sequence

import torch

from cgda.training.devices import OutOfMemoryError, out_of_memory_as, say_once
from cgda.training.loop import Run, complete
from cgda.training.stepper import EAGER_STEPS

Starter = Callable[[bool], Run]  # given whether the run may capture a graph
HEADROOM = 1.3  # for validation, and for cuDNN's trials


def complete_in_groups(starters: Sequence[Starter], device: torch.device, title: str, remedy: str) -> Iterator[Run]:
    """The ended runs, in order. Should memory run out all the same, fewer train together, and at last one eagerly."""
    waiting, most, graphs = list(starters), len(starters), True
    while waiting:
        group: list[Run] = []
        try:
            with out_of_memory_as(remedy):
                _admit(group, waiting[:most], device, graphs)
                complete(group, title)
        except OutOfMemoryError:
            if group and min(most, len(waiting)) > 1:
                most = max(1, len(group) // 2)
            elif group and group[0].stepper.graph is not None:
                graphs = False
                say_once("Training without CUDA graphs, which is slower (no memory is left beside the graph's)")
            else:
                raise
            group.clear()
        if not group:
            gc.collect()  # the error's traceback held the failed attempt
        del waiting[: len(group)]
        while group:
            yield group.pop(0)


def _admit(group: list[Run], starters: Sequence[Starter], device: torch.device, graphs: bool) -> None:
    """Start runs for as long as the GPU has room for another like the largest so far."""
    on_gpu, largest = device.type == "cuda", 0
    if on_gpu:
        torch.cuda.synchronize(device)  # a failed attempt's streams may still be writing to what it has freed
        torch.cuda.empty_cache()
    for start in starters:
        before = torch.cuda.memory_reserved(device) if on_gpu else 0
        group.append(start(graphs))
        if on_gpu and len(group) < len(starters):
            _warm_up(group[-1])
            largest = max(largest, torch.cuda.memory_reserved(device) - before)
            if torch.cuda.mem_get_info(device)[0] < HEADROOM * largest:
                return


def _warm_up(run: Run) -> None:
    """Step until the memory that torch has reserved is a step's peak, without what cuDNN's first trials took."""
    while not run.ended and run.stepper.calls <= EAGER_STEPS:
        torch.cuda.empty_cache()
        run.advance()
