"""Compiling a loss, with its augmentation and its network, as one graph."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from cgda.draws import Draws
from cgda.errors import brief
from cgda.training.devices import say_once

Loss = Callable[..., dict[str, Tensor]]  # of a `Draws`, then tensors
BACKEND = "inductor"
VARIANTS = 256  # every method, network and β is one, and torch stops compiling after eight


class CompiledLoss:
    """The compiler cannot trace a job's own generator. So the first call notes what the loss draws, and later calls
    draw the same beforehand and pass it in. Torch keeps the code for as long as the process lives."""

    def __init__(self, loss: Loss, state: nn.Module) -> None:
        """`state` holds every buffer that the loss updates."""
        self.loss, self.state = loss, state
        self.script: list[Callable[[], Tensor]] | None = None
        self.run: Loss | None = None

    def __call__(self, draws: Draws, *inputs: Tensor) -> dict[str, Tensor]:
        if self.script is None:
            self.script = []
            return self.loss(_RecordedDraws(draws, self.script), *inputs)
        values = [draw() for draw in self.script]
        self.run = self.run or self._tried(values, inputs)
        with torch.compiler.set_stance("eager_on_recompile"):  # only what has been tried may run
            return self.run(self.loss, values, *inputs)

    def _tried(self, values: list[Tensor], inputs: tuple[Tensor, ...]) -> Loss:
        """The compiled loss if it runs both ways: the backward pass is compiled only when it is first needed."""
        saved = [(buffer, buffer.clone()) for buffer in self.state.buffers()]
        try:
            compiled = torch.compile(_with_values, backend=BACKEND, dynamic=False)
            with torch._dynamo.config.patch(recompile_limit=VARIANTS):
                loss = compiled(self.loss, values, *inputs)["loss"]
                with torch.autocast(loss.device.type, enabled=False):  # as in a real step
                    loss.backward()
        except Exception as error:  # such as no C compiler, or a GPU too old for Triton
            say_once(f"Training uncompiled ({brief(error)})")
            return _with_values
        finally:
            self.state.zero_grad()
            for buffer, value in saved:
                buffer.copy_(value)
        return compiled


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
