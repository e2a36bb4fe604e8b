"""Pretend CUDA graphs: a capture changes nothing, and a replay runs its operations again on the same buffers."""

from contextlib import contextmanager

import torch
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_map_only

from pretend_gpu.card import allocation_of, on_gpu, storage_of, tensors


@contextmanager
def unwatched():
    with (
        torch._C.DisableTorchFunction(),
        _disable_current_modes(),
        torch.no_grad(),
        torch.autocast("cpu", enabled=False),
    ):
        yield


class Graph:
    def __init__(self, card):
        self.card, self.tape, self.spoilt = card, [], False
        self.contents, self.generator_states = {}, {torch.default_generator: torch.default_generator.get_state()}

    def register_generator_state(self, generator):
        self.generator_states.setdefault(generator, generator.get_state())

    def record(self, operation, arguments, options):
        """Run the operation, since later ones need its results' shapes, and keep what is needed to undo it."""
        for tensor in filter(on_gpu, tensors((arguments, options))):
            if (allocation := allocation_of(tensor)) not in self.contents:
                self.contents[allocation] = storage_of(tensor), storage_of(tensor).clone()
        inputs = tree_map_only(Tensor, _as_captured, (arguments, options))
        result = operation(*arguments, **options)
        self.card.allocate(tensors(result))
        for tensor in tensors(result):
            self.contents.setdefault(allocation_of(tensor), None)
        self.tape.append((operation, *inputs, [tensor.detach() for tensor in tensors(result)]))
        return result

    def undo(self):
        with unwatched():
            for storage, content in filter(None, self.contents.values()):
                storage.copy_(content)
            for generator, state in self.generator_states.items():
                generator.set_state(state)
        self.contents = {}

    def replay(self):
        self.card.replays += 1
        with unwatched():
            for operation, arguments, options, outputs in self.tape:
                self.card.use(filter(on_gpu, tensors((arguments, options))), outputs)
                for output, result in zip(outputs, tensors(operation(*arguments, **options)), strict=True):
                    if output.data_ptr() != result.data_ptr():
                        output.copy_(result)


def _as_captured(tensor):
    """A graph holds the address of the card's tensors, and the value of the host's."""
    return tensor.detach() if on_gpu(tensor) else tensor.clone()


@contextmanager
def capturing(card, graph, pool=None, stream=None, capture_error_mode="global"):
    card.synchronize()
    card.reserved = card.allocated
    card.open_pools.add(pool)
    try:
        with card.set(capture=graph, stream=stream or card.stream):
            yield
    finally:
        graph.undo()
        card.synchronize()  # nothing ran
        # As in torch 2.11, a spoilt capture never reaches the code that frees the allocator and the generators.
        card.stuck = graph.spoilt
        if graph.spoilt:
            raise RuntimeError("CUDA error: operation failed due to a previous error during capture")
        card.open_pools.remove(pool)
    card.captures += 1
