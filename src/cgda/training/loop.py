"""The one loop, for classifiers and generators alike: rounds of steps, logging and exact resume."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from cgda.draws import Draws
from cgda.progress import progress
from cgda.storage import replacing
from cgda.training.feed import Feed
from cgda.training.stepper import Stepper

Log = Callable[[int, dict[str, float]], None]
History = list[tuple[int, dict[str, float]]]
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


class Run:
    """A learner's way to its step budget, in rounds, from its checkpoint if it has one."""

    def __init__(
        self, learner: Learner, checkpoint: Path | None = None, log: Log | None = None, graphs: bool = True
    ) -> None:
        self.learner, self.checkpoint, self.log = learner, checkpoint, log
        self.history: History = []
        self.done, self.diverged = 0, False
        self.round_length = min(math.ceil(learner.steps / 10), 500)
        if checkpoint and checkpoint.exists():
            self._restore(checkpoint)
        self.stepper, self.saved_at = Stepper(learner, graphs), time.monotonic()

    @property
    def ended(self) -> bool:
        return self.diverged or self.done == self.learner.steps

    def advance(self) -> None:
        """Take one step, so that several runs can share a GPU."""
        if self.done % self.round_length == 0:
            length = min(self.round_length, self.learner.steps - self.done)
            with self.stepper.on_stream():
                for feed in self.learner.feeds:
                    feed.refill(self.done, length * self.learner.batch)
        losses = self.stepper()
        self.done += 1
        if self.done % self.round_length == 0 or self.ended:
            with self.stepper.on_stream():
                self._end_round(losses)
        if self.ended:
            self.stepper.finish()

    def _end_round(self, losses: dict[str, Tensor]) -> None:
        self._record({name: loss.item() for name, loss in losses.items()} | self.learner.review(self.done))
        if self.checkpoint and (self.ended or time.monotonic() - self.saved_at > CHECKPOINT_SECONDS):
            self.save(self.checkpoint)
            self.saved_at = time.monotonic()

    def _record(self, figures: dict[str, float]) -> None:
        self.diverged = not all(map(math.isfinite, figures.values()))
        if not self.diverged:
            self.history.append((self.done, figures))
            if self.log:
                self.log(self.done, figures)

    def save(self, path: Path) -> None:
        """Between rounds, on the stepper's stream."""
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
        while active := [run for run in runs if not run.ended]:
            for run in active:
                run.advance()
            yield

    for _ in progress(in_turn(), description, max(run.learner.steps - run.done for run in runs)):
        pass
