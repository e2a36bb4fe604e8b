"""What the DCGAN and the VAE share: their convolutions, averaged weights and sampling."""

import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from cgda.config import Generator
from cgda.data.crops import to_bytes
from cgda.data.pools import CropSpec, Pool
from cgda.training.draws import Draws
from cgda.training.feed import Feed
from cgda.training.loop import Learner
from cgda.training.updates import follow, frozen_copy

LATENT = 128
CHUNK = 250


class Decoder(nn.Module):
    """Latent codes to images in about [0, 1], doubling the side at each layer."""

    def __init__(self, spec: CropSpec, width: int) -> None:
        super().__init__()
        widths, self.size = _widths(spec, width)[::-1], spec.size
        self.seed_shape = (widths[0], *[math.ceil(spec.size / 2 ** len(widths))] * 2)
        self.project = nn.Linear(LATENT, math.prod(self.seed_shape))
        layers: list[nn.Module] = []
        for inputs, outputs in pairwise([*widths, spec.channels]):
            layers += [nn.BatchNorm2d(inputs), nn.ReLU(inplace=True), nn.ConvTranspose2d(inputs, outputs, 4, 2, 1)]
        self.layers = nn.Sequential(*layers)

    def forward(self, codes: Tensor) -> Tensor:
        seeds = self.project(codes).unflatten(1, self.seed_shape).contiguous(memory_format=torch.channels_last)
        # A little wider than [0, 1], so that black and white are within reach.
        return self.layers(seeds)[..., : self.size, : self.size].float().tanh() * 0.55 + 0.5


class Encoder(nn.Module):
    """Images to `outputs` numbers, halving the side at each layer."""

    def __init__(self, spec: CropSpec, width: int, outputs: int) -> None:
        super().__init__()
        widths = _widths(spec, width)
        layers: list[nn.Module] = []
        for inputs, width in pairwise([spec.channels, *widths]):
            layers += [nn.Conv2d(inputs, width, 4, 2, 1), nn.LeakyReLU(0.2, inplace=True)]
        self.layers = nn.Sequential(*layers, nn.Flatten())
        self.head = nn.Linear(widths[-1] * (spec.size >> len(widths)) ** 2, outputs)

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.layers((images * 4 - 2).contiguous(memory_format=torch.channels_last))).float()


class ImageModel(nn.Module):
    """A generator's weights: a decoder, its moving average, and an encoder or discriminator."""

    def __init__(self, spec: CropSpec, width: int, encoder_outputs: int) -> None:
        super().__init__()
        self.spec = spec
        self.decoder, self.encoder = Decoder(spec, width), Encoder(spec, width, encoder_outputs)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.average = frozen_copy(self.decoder)

    def make_optimisers(self) -> list[torch.optim.Optimizer]:
        raise NotImplementedError

    def update(self, real: Tensor, learner: Learner, progress: Tensor) -> dict[str, Tensor]:
        raise NotImplementedError

    def prior(self, count: int, draws: Draws) -> Tensor:
        return draws.normal(count, LATENT)

    @torch.no_grad()
    def sample(self, count: int, draws: Draws) -> Iterator[np.ndarray]:
        """Batches of 8-bit images. Whole chunks are drawn, so fewer samples are a prefix of more."""
        for start in range(0, count, CHUNK):
            yield to_bytes(self.average(self.prior(CHUNK, draws)) * 255)[: count - start].cpu().numpy()


class GeneratorLearner(Learner):
    def __init__(self, model: ImageModel, pool: Pool, steps: int, settings: Generator, device: torch.device) -> None:
        super().__init__(steps, settings.batch, Draws(settings.seed, device))
        self.model = model.to(device)
        self.optimisers, self.feeds = model.make_optimisers(), [Feed(pool, self.draws)]

    def learn(self, progress: Tensor) -> dict[str, Tensor]:
        real, _ = self.feeds[0].draw(self.batch)
        real = torch.where(self.draws.chance(0.5, self.batch, 1, 1, 1), real.flip(3), real)
        losses = self.model.update(real, self, progress)
        follow(self.model.average, self.model.decoder, self.steps // 4 + 1)
        return losses


def _widths(spec: CropSpec, width: int) -> list[int]:
    """Channels from the image inwards, down to a side of 4 to 7."""
    return [width * min(2**level, 8) for level in range(int(math.log2(spec.size / 4)))]
