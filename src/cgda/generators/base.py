"""What every generator has: a decoder, its averaged weights, a prior, and a learner."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

from cgda.config.schema import Generator
from cgda.data.crops import to_bytes
from cgda.data.pools import CropSpec, Pool
from cgda.draws import Draws
from cgda.generators.networks import LATENT
from cgda.training.feed import Feed
from cgda.training.loop import Learner
from cgda.training.updates import cosine, frozen_copy, update_average

CHUNK = 256
LEARNING_RATE = 2e-3


class ImageModel(nn.Module):
    """Codes from a standard normal prior go through the decoder's moving average.

    A subclass is built from the crops' spec and `generator.width`.
    """

    def __init__(self, spec: CropSpec, decoder: nn.Module) -> None:
        super().__init__()
        self.spec, self.decoder = spec, decoder
        self.average = frozen_copy(self.decoder)

    def make_optimisers(self) -> list[torch.optim.Optimizer]:
        raise NotImplementedError

    def update(self, real: Tensor, learner: Learner, lr: Tensor) -> dict[str, Tensor]:
        """One step on a batch of real images. Returns its losses."""
        raise NotImplementedError

    def finish(self, feed: Feed) -> None:
        """Called once, after the last step."""

    def codes(self, draws: Draws) -> Tensor:
        """A chunk from the prior."""
        return draws.normal(CHUNK, LATENT)

    @torch.no_grad()
    def decode(self, codes: Tensor) -> Tensor:
        return to_bytes(self.average(codes) * 255)

    def sample(self, count: int, draws: Draws) -> Iterator[np.ndarray]:
        """Batches of 8-bit images. Whole chunks are drawn, so fewer samples are a prefix of more."""
        return (self.decode(self.codes(draws))[: count - start].cpu().numpy() for start in range(0, count, CHUNK))


def mirrored(images: Tensor, draws: Draws) -> Tensor:
    return torch.where(draws.chance(0.5, len(images), 1, 1, 1), images.flip(3), images)


class GeneratorLearner(Learner):
    def __init__(self, model: ImageModel, pool: Pool, steps: int, settings: Generator, device: torch.device) -> None:
        super().__init__(steps, settings.batch, Draws(settings.seed, device))
        self.model = model.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.optimisers, self.feeds = model.make_optimisers(), [Feed(pool, self.draws)]

    def learn(self) -> dict[str, Tensor]:
        real = mirrored(self.feeds[0].draw(self.batch)[0], self.draws)
        losses = self.model.update(real, self, LEARNING_RATE * cosine(self.progress, warmup=0.05))
        update_average(self.model.average, self.model.decoder, self.steps // 4 + 1)
        return losses

    def review(self, step: int) -> dict[str, float]:
        if step == self.steps:
            self.model.finish(self.feeds[0])
        return {}
