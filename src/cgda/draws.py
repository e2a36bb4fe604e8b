"""One job's own stream of random numbers, drawn on its device."""

from collections.abc import Callable

import torch
from torch import Tensor


class Draws:
    def __init__(self, seed: int, device: torch.device) -> None:
        self.device = device
        self.generator = torch.Generator(device).manual_seed(seed)

    def uniform(self, *shape: int, low: float = 0.0, high: float = 1.0) -> Tensor:
        return self._next(lambda: torch.empty(shape, device=self.device).uniform_(low, high, generator=self.generator))

    def normal(self, *shape: int) -> Tensor:
        return self._next(lambda: torch.randn(shape, device=self.device, generator=self.generator))

    def integers(self, high: int, *shape: int) -> Tensor:
        return self._next(lambda: torch.randint(high, shape, device=self.device, generator=self.generator))

    def chance(self, probability: float, *shape: int) -> Tensor:
        return self.uniform(*shape) < probability

    def permutation(self, count: int) -> Tensor:
        return self.uniform(count).argsort()

    def beta(self, alpha: float, count: int) -> Tensor:
        # torch.distributions takes no generator, and checks its arguments on the host.
        gammas = self._next(
            lambda: torch._standard_gamma(torch.full((2, count), alpha, device=self.device), self.generator)
        )
        return gammas[0] / gammas.sum(0)

    def _next(self, draw: Callable[[], Tensor]) -> Tensor:
        """Every use of the generator passes here, so that a compiled loss can have it made beforehand."""
        return draw()
