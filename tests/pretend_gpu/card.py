"""The pretend card: its memory, streams and generators. A tensor is on it if its storage carries an `Allocation`."""

import warnings
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor

CUDA = torch.device("cuda", 0)
RealGenerator = torch.Generator
storage_of = torch._C.TensorBase.untyped_storage


def tensors(tree):
    if isinstance(tree, Tensor):
        return [tree]
    if isinstance(tree, dict):
        return tensors(list(tree.values()))
    return [tensor for branch in tree for tensor in tensors(branch)] if isinstance(tree, list | tuple) else []


def allocation_of(tensor):
    with torch._C.DisableTorchFunction():
        return getattr(storage_of(tensor), "allocation", None)


def on_gpu(tensor):
    return allocation_of(tensor) is not None


def is_cuda(device):
    return isinstance(device, str | torch.device) and str(device).startswith("cuda")


@dataclass(eq=False)
class Card:
    memory: int = 12 * 2**30
    capability: tuple[int, int] = (7, 5)  # from 8.0 training is in bfloat16, which is slow on most CPUs
    driver: str | None = "13.0"
    before_kernel: Callable | None = None  # called with the card and the operation's name; it may raise

    def __post_init__(self):
        self.streams = []
        self.stream, self.capture = Stream(self), None
        self.checking, self.creating = True, False  # whether operations are watched; whether new tensors are the card's
        self.allocated = self.reserved = self.captures = self.replays = self.sync_debug_mode = 0
        self.open_pools, self.stuck = set(), False  # what a spoilt capture leaves behind

    @contextmanager
    def set(self, **values):
        before = {name: getattr(self, name) for name in values}
        vars(self).update(values)
        try:
            yield
        finally:
            vars(self).update(before)

    def allocate(self, new):
        for tensor in new:
            if not on_gpu(tensor):
                storage = storage_of(tensor)
                if self.allocated + storage.nbytes() > self.memory:
                    raise torch.OutOfMemoryError(f"CUDA out of memory. Tried to allocate {storage.nbytes()} bytes.")
                storage.allocation = Allocation(self, storage.nbytes())

    def synchronize(self):
        for stream in self.streams:
            stream.synchronize()

    def wait_for_host(self):
        """What a copy to or from the host does."""
        self.stream.synchronize()
        if self.sync_debug_mode:
            warnings.warn("called a synchronizing CUDA operation", stacklevel=2)

    def end_pool(self, _device, pool):
        if pool not in self.open_pools:
            raise RuntimeError("endAllocatePool: not currently recording to mempool_id")
        self.open_pools.remove(pool)

    def use(self, read, written=()):
        for tensor in (*read, *written):
            stream, waits = allocation_of(tensor).last_write
            if stream is not self.stream and stream.waits == waits:
                raise RuntimeError("race: another stream wrote this tensor, and nothing has waited for it since")
        for tensor in written:
            allocation_of(tensor).last_write = self.stream, self.stream.waits


class Allocation:
    def __init__(self, card, size):
        self.card, self.size, self.last_write = card, size, (card.stream, card.stream.waits)
        card.allocated += size
        card.reserved = max(card.reserved, card.allocated)

    def __del__(self):
        self.card.allocated -= self.size


class Stream:
    def __init__(self, card):
        self.card, self.waits = card, 0
        card.streams.append(self)

    def synchronize(self):
        if self.card.capture:
            self.card.capture.spoilt = True
            raise RuntimeError("CUDA error: operation not permitted when stream is capturing")
        self.waits += 1


class CudaGenerator(RealGenerator):
    """A CPU's generator, which only the card's operations may use."""


class _EitherGenerator(type):
    def __call__(cls, device="cpu"):
        return CudaGenerator() if is_cuda(device) else RealGenerator(device)

    def __instancecheck__(cls, instance):
        return isinstance(instance, RealGenerator)


class Generator(metaclass=_EitherGenerator):
    """Takes the place of `torch.Generator`."""
