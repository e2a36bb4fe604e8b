"""The one loop, for classifiers and generators alike: graph capture, logging and exact resume."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path

import torch
from torch import Tensor, nn

from cgda.draws import Draws
from cgda.progress import progress
from cgda.storage import replacing
from cgda.training.feed import Feed

Log = Callable[[int, dict[str, float]], None]
History = list[tuple[int, dict[str, float]]]
EAGER_STEPS = 3  # cuDNN and the optimiser allocate on their first calls, which a capture forbids
CHECKPOINT_SECONDS = 15


class Learner(nn.Module):
    """What the loop trains. All its state is in its state dict, its optimisers and its draws."""

    count: Tensor

    def __init__(self, steps: int, batch: int, draws: Draws) -> None:
        super().__init__()
        self.steps, self.batch, self.draws = steps, batch, draws
        self.optimisers: list[torch.optim.Optimizer] = []
        self.feeds: list[Feed] = []
        self.register_buffer("count", torch.zeros((), dtype=torch.int64, device=draws.device))

    @property
    def progress(self) -> Tensor:
        return self.count / self.steps

    def learn(self) -> dict[str, Tensor]:
        """One update, at fixed shapes and with no read back to the host. Returns its losses."""
        raise NotImplementedError

    def review(self, step: int) -> dict[str, float]:
        """Called after each round of steps, outside the graph."""
        return {}

    def step(self) -> dict[str, Tensor]:
        losses = self.learn()
        self.count += 1
        return {name: loss.detach() for name, loss in losses.items()}


class Stepper:
    """Steps a learner: eagerly on a CPU, and on CUDA by replaying the whole step as one graph."""

    def __init__(self, learner: Learner) -> None:
        self.learner, self.calls = learner, 0
        self.stream: torch.cuda.Stream | None = None
        self.graph: torch.cuda.CUDAGraph | None = None
        if learner.draws.device.type == "cuda":
            torch.backends.cudnn.benchmark = True
            torch.cuda.synchronize(learner.draws.device)  # the learner was built on another stream
            self.stream = torch.cuda.Stream(learner.draws.device)

    def on_stream(self) -> torch.cuda.StreamContext | nullcontext[None]:
        return torch.cuda.stream(self.stream) if self.stream is not None else nullcontext()

    def __call__(self) -> dict[str, Tensor]:
        with self.on_stream():
            if self.stream is not None and self.calls == EAGER_STEPS:
                self._capture()
            if self.graph is None:
                self.losses = self.learner.step()
            else:
                self.graph.replay()
        self.calls += 1
        return self.losses

    def _capture(self) -> None:
        """RunRecord a step without running it. Graphs that shared a stream would share its cuBLAS workspace too."""
        self.graph = torch.cuda.CUDAGraph()
        if torch.__version__ < "2.14":  # which finds the generator itself, and warns of this call
            self.graph.register_generator_state(self.learner.draws.generator)
        # By default any other thread's CUDA call, such as a DataLoader's pinning, would spoil the capture.
        with torch.cuda.graph(self.graph, stream=self.stream, capture_error_mode="thread_local"):
            self.losses = self.learner.step()


class Run:
    """A learner's way to its step budget, in rounds, from its checkpoint if it has one."""

    def __init__(self, learner: Learner, checkpoint: Path | None = None, log: Log | None = None) -> None:
        self.learner, self.checkpoint, self.log = learner, checkpoint, log
        self.history: History = []
        self.done, self.diverged = 0, False
        if checkpoint and checkpoint.exists():
            self._restore(checkpoint)

    def steps(self) -> Iterator[None]:
        """Train, yielding after each step so that several runs can share a GPU."""
        learner, stepper, saved_at = self.learner, Stepper(self.learner), time.monotonic()
        round_length = min(math.ceil(learner.steps / 10), 500)
        while self.done < learner.steps and not self.diverged:
            length = min(round_length, learner.steps - self.done)
            with stepper.on_stream():
                for feed in learner.feeds:
                    feed.refill(self.done, length * learner.batch)
            for _ in range(length):
                losses = stepper()
                yield
            self.done += length
            with stepper.on_stream():
                self._record({name: loss.item() for name, loss in losses.items()} | learner.review(self.done))
                finished = self.done == learner.steps or self.diverged
                if self.checkpoint and (finished or time.monotonic() - saved_at > CHECKPOINT_SECONDS):
                    self._save(self.checkpoint)
                    saved_at = time.monotonic()
        if stepper.stream is not None:
            stepper.stream.synchronize()

    def _record(self, figures: dict[str, float]) -> None:
        self.diverged = not all(map(math.isfinite, figures.values()))
        if not self.diverged:
            self.history.append((self.done, figures))
            if self.log:
                self.log(self.done, figures)

    def _save(self, path: Path) -> None:
        state = {
            "learner": self.learner.state_dict(),
            "optimisers": [optimiser.state_dict() for optimiser in self.learner.optimisers],
            "draws": self.learner.draws.generator.get_state(),
            "run": (self.done, self.diverged, self.history),
        }
        with replacing(path) as partial, partial.open("wb") as file:
            torch.save(state, file)

    def _restore(self, path: Path) -> None:
        state = torch.load(path, self.learner.draws.device, weights_only=True)
        self.learner.load_state_dict(state["learner"])
        for optimiser, saved in zip(self.learner.optimisers, state["optimisers"], strict=True):
            optimiser.load_state_dict(saved)
        self.learner.draws.generator.set_state(state["draws"].cpu())
        self.done, self.diverged, self.history = state["run"]


def has_ended(checkpoint: Path, steps: int) -> bool:
    """Whether the checkpoint is a run's last."""
    if not checkpoint.exists():
        return False
    done, diverged, _ = torch.load(checkpoint, "cpu", weights_only=True, mmap=True)["run"]
    return diverged or done == steps


def complete(runs: Sequence[Run], description: str) -> None:
    """Take the runs to their end, a step of each in turn. On a GPU their streams overlap."""

    def in_turn() -> Iterator[None]:
        active = [run.steps() for run in runs]
        while active:
            active = [steps for steps in active if next(steps, True) is None]
            yield

    for _ in progress(in_turn(), description, max(run.learner.steps - run.done for run in runs)):
        pass
