"""A stand-in for a GPU: Python sees `cuda`, and the arithmetic runs on the CPU.

    with gpu() as device: ...  # real CUDA where it works, and otherwise the stand-in
    with pretend(memory=2**30) as card: ...  # always the stand-in, to inject a fault

As CUDA does, it refuses mixed devices and a wait for the host during a capture, runs out of memory, and replays a graph
into the same buffers. It also refuses a use across streams without a wait between. It has no CUDA kernels, so it says
nothing of their rounding or speed, nor of Triton.
"""

import sys
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import torch
import torch._dynamo  # these two read torch's names as they load
import torchvision  # noqa: F401

from cgda.training import devices, driver
from pretend_gpu.card import CUDA, Card, Generator, Stream, is_cuda, tensors
from pretend_gpu.graphs import Graph, capturing
from pretend_gpu.modes import Kernels, Places

__all__ = ["CUDA", "SITECUSTOMIZE", "gpu", "has_real_gpu", "pretend"]

# For processes that a test starts. Those that never ask for a device stay free of torch.
SITECUSTOMIZE = f"""
import sys
from importlib.machinery import PathFinder

class Pretending:
    def find_spec(self, name, path, target=None):
        if name == "cgda.training.devices":
            sys.meta_path.remove(self)
            spec = PathFinder.find_spec(name, path)
            load = spec.loader.exec_module
            spec.loader.exec_module = lambda module: (load(module), self.start())
            return spec

    def start(self):
        sys.path.append({str(Path(__file__).parents[1])!r})
        import pretend_gpu
        Pretending.gpu = pretend_gpu.gpu()
        Pretending.gpu.__enter__()

sys.meta_path.insert(0, Pretending())
"""


@cache
def has_real_gpu():
    return torch.cuda.is_available() and devices.gpu_fault(CUDA) is None


@contextmanager
def gpu():
    with ExitStack() as stack:
        if not has_real_gpu():
            stack.enter_context(pretend())
        yield CUDA


@contextmanager
def pretend(**settings):
    card = Card(**settings)
    with ExitStack() as stack:
        for owner, names in _replacements(card).items():
            stack.enter_context(patch.multiple(owner, create=True, **names))
        stack.enter_context(Places(card))
        stack.enter_context(Kernels(card))
        yield card


def _replacements(card):
    real_load, adam, sgd = torch.load, sys.modules["torch.optim.adam"], sys.modules["torch.optim.sgd"]
    major, minor = card.capability

    def load(file, map_location=None, **options):
        with card.set(checking=False):
            content = real_load(file, "cpu", **options)
        card.allocate(tensors(content) if is_cuda(map_location) else ())
        return content

    def on_real_devices(update):
        """An optimiser's update groups tensors by their device in C++, and then compares that with Python's."""

        def plain(*arguments, **options):
            with torch._C.DisableTorchFunction():
                return update(*arguments, **options)

        return plain

    class Autocast(torch.autocast):
        def __init__(self, _device, *arguments, **options):
            super().__init__("cpu", *arguments, **options)

    properties = SimpleNamespace(name="pretend GPU", total_memory=card.memory, major=major, minor=minor)
    return {
        torch: {"Generator": Generator, "autocast": Autocast, "load": load},
        torch._C: {"_cuda_endAllocateToPool": card.end_pool, "_cuda_releasePool": lambda *_: None},
        torch.cuda: {
            "CUDAGraph": partial(Graph, card),
            "graph": partial(capturing, card),
            "graph_pool_handle": object,
            "Stream": lambda _device=None: Stream(card),
            "stream": lambda stream: card.set(stream=stream),
            "synchronize": lambda _device=None: card.synchronize(),
            "current_device": lambda: 0,
            "get_device_properties": lambda _device=None: properties,
            "get_sync_debug_mode": lambda: card.sync_debug_mode,
            "set_sync_debug_mode": partial(setattr, card, "sync_debug_mode"),
            "memory_reserved": lambda _device=None: card.reserved,
            "mem_get_info": lambda _device=None: (card.memory - card.reserved, card.memory),
            "empty_cache": lambda: setattr(card, "reserved", card.allocated),
        },
        adam: {"adam": on_real_devices(adam.adam)},
        sgd: {"sgd": on_real_devices(sgd.sgd)},
        driver: {"cuda_version": lambda: card.driver},
    }
