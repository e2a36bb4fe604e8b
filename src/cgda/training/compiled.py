"""Compiling a loss, with its augmentation and its network, as one graph."""

from collections.abc import Callable

import torch
from torch import Tensor

from cgda.draws import Draws
from cgda.progress import console

Loss = Callable[..., dict[str, Tensor]]  # of a `Draws`, then tensors
BACKEND = "inductor"
VARIANTS = 256  # every method, network and β is one, and torch stops compiling after eight


class CompiledLoss:
    """The compiler cannot trace a job's own generator. So the first call notes what the loss draws, and later calls
    draw the same beforehand and pass it in. Torch keeps the code for as long as the process lives."""

    def __init__(self, loss: Loss) -> None:
        self.loss = loss
        self.script: list[Callable[[], Tensor]] | None = None
        self.run = torch.compile(_with_values, backend=BACKEND, dynamic=False)

    def __call__(self, draws: Draws, *inputs: Tensor) -> dict[str, Tensor]:
        from torch._dynamo.exc import TorchDynamoException

        if self.script is None:
            self.script = []
            return self.loss(_RecordedDraws(draws, self.script), *inputs)
        values = [draw() for draw in self.script]
        try:
            with torch._dynamo.config.patch(recompile_limit=VARIANTS):
                return self.run(self.loss, values, *inputs)
        except TorchDynamoException as error:  # such as no C compiler, or a GPU too old for Triton
            console.print(f"  Training uncompiled ({' '.join(str(error).split())[:200]})", style="yellow")
            self.run = _with_values
            return self.run(self.loss, values, *inputs)


def _with_values(loss: Loss, values: list[Tensor], *inputs: Tensor) -> dict[str, Tensor]:
    return loss(_PreparedDraws(values), *inputs)


class _RecordedDraws(Draws):
    def __init__(self, draws: Draws, script: list[Callable[[], Tensor]]) -> None:
        self.device, self.generator, self.script = draws.device, draws.generator, script

    def _next(self, draw: Callable[[], Tensor]) -> Tensor:
        self.script.append(draw)
        return draw()


class _PreparedDraws(Draws):
    def __init__(self, values: list[Tensor]) -> None:
        self.values = list(values)

    def _next(self, draw: Callable[[], Tensor]) -> Tensor:
        return self.values.pop(0)
