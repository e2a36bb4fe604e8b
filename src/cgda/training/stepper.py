"""Stepping a learner: eagerly, or on a GPU by replaying the whole step as one CUDA graph."""

import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from cgda.errors import brief, unmasked
from cgda.training.devices import fastest_convolutions, say_once

if TYPE_CHECKING:
    from cgda.training.loop import Learner

EAGER_STEPS = 3  # cuDNN, the optimiser and the compiler set up on their first calls, which a capture forbids


class Stepper:
    """On a GPU each learner has a stream of its own. A step that cannot be captured goes on eagerly."""

    def __init__(self, learner: "Learner", graphs: bool = True) -> None:
        self.learner, self.device, self.calls = learner, learner.draws.device, 0
        self.stream: torch.cuda.Stream | None = None
        self.graph: torch.cuda.CUDAGraph | None = None
        self.losses: dict[str, Tensor] = {}
        self.may_capture = graphs and self.device.type == "cuda"
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)  # the learner was built on another stream
            self.stream = torch.cuda.Stream(self.device)

    def on_stream(self) -> AbstractContextManager[object]:
        return torch.cuda.stream(self.stream) if self.stream is not None else nullcontext()

    def __call__(self) -> dict[str, Tensor]:
        """Take a step, and return its losses."""
        with self.on_stream(), fastest_convolutions():
            if self.may_capture and self.calls == EAGER_STEPS:
                self._capture()
            if self.graph is not None:
                self.graph.replay()
            elif self.may_capture and self.calls == EAGER_STEPS - 1:
                self._rehearse()
            else:
                self._step()
        self.calls += 1
        return self.losses

    def finish(self) -> None:
        """Wait for the last step, and let go of the memory that only stepping needs."""
        if self.stream is not None:
            self.stream.synchronize()
        self.learner.zero_grad()
        self.graph, self.losses = None, {}

    def _step(self) -> None:
        self.losses = self.learner.step()

    def _rehearse(self) -> None:
        """An eager step, watched for what would spoil a capture, or make its replays silently wrong."""
        buffers, mode = dict(self.learner.named_buffers()), torch.cuda.get_sync_debug_mode()
        with warnings.catch_warnings(record=True, action="always") as caught:
            torch.cuda.set_sync_debug_mode("warn")
            try:
                self._step()
            finally:
                torch.cuda.set_sync_debug_mode(mode)
        waits = [warning for warning in caught if "called a synchronizing" in str(warning.message)]
        replaced = [name for name, buffer in self.learner.named_buffers() if buffer is not buffers.get(name)]
        if waits:
            self._stay_eager(f"{Path(waits[0].filename).name}, line {waits[0].lineno}, copies to or from the host")
        elif replaced:
            self._stay_eager(f"each step replaces the buffer {replaced[0]}")

    def _capture(self) -> None:
        pool = torch.cuda.graph_pool_handle()
        try:
            self.graph = self._recorded(self._step, pool)
        except Exception as error:  # if the fault is not the capture's, the eager step raises it again
            self._stay_eager(brief(unmasked(error)))
        if self.graph is None:
            self._recover(pool)

    def _recorded(self, work: Callable[[], object], pool: "torch.cuda._POOL_HANDLE") -> torch.cuda.CUDAGraph:
        """`work` as a graph, without running it. Graphs that shared a stream would share its cuBLAS workspace too."""
        graph = torch.cuda.CUDAGraph()
        if torch.__version__ < "2.14":  # which finds the generator itself, and warns of this call
            graph.register_generator_state(self.learner.draws.generator)
        # By default any other thread's CUDA call, such as a DataLoader's pinning, would spoil the capture.
        with torch.cuda.graph(graph, pool=pool, stream=self.stream, capture_error_mode="thread_local"):
            work()
        return graph

    def _recover(self, pool: "torch.cuda._POOL_HANDLE") -> None:
        """Older torch leaves its allocator and generators capturing after a spoilt capture, so that no draw works."""
        self.learner.zero_grad()
        with suppress(RuntimeError):  # the capture was ended properly
            torch._C._cuda_endAllocateToPool(torch.cuda.current_device(), pool)
            torch._C._cuda_releasePool(torch.cuda.current_device(), pool)
        with suppress(RuntimeError):  # where no capture can begin, no generator is held
            self._recorded(lambda: self.learner.count.add_(0), torch.cuda.graph_pool_handle())  # its end frees them
        torch.cuda.empty_cache()

    def _stay_eager(self, reason: str) -> None:
        self.may_capture = False
        say_once(f"Training without CUDA graphs, which is slower ({reason})")
