"""What the DCGAN and the VAE share: their convolutions, averaged weights and sampling."""

import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from cgda.config.schema import Generator
from cgda.data.crops import to_bytes
from cgda.data.pools import CropSpec, Pool
from cgda.draws import Draws
from cgda.training.feed import Feed
from cgda.training.loop import Learner
from cgda.training.updates import cosine, frozen_copy, make_optimiser, update_average

LATENT = 64
ANCHORS = 4096
CHUNK = 256
NEIGHBOURHOOD = 32
LEARNING_RATE = 2e-3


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
        nn.init.normal_(layers[-1].get_parameter("weight"), std=0.02)  # start near grey: noise takes long to unlearn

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
    """An encoder, a decoder with its moving average, and a prior fitted to the training images' codes.

    A few hundred images cover so little of a standard normal prior that its samples decode to blobs.
    """

    anchors: Tensor

    def __init__(self, spec: CropSpec, width: int) -> None:
        super().__init__()
        self.spec = spec
        self.decoder, self.encoder = Decoder(spec, width), Encoder(spec, width, 2 * LATENT)
        self.average = frozen_copy(self.decoder)
        self.register_buffer("anchors", torch.zeros(ANCHORS, LATENT))

    def make_optimisers(self) -> list[torch.optim.Optimizer]:
        return [make_optimiser("adamw", {self.encoder: 1, self.decoder: 1}, betas=(0.7, 0.99))]

    def update(self, real: Tensor, learner: Learner, lr: Tensor) -> dict[str, Tensor]:
        raise NotImplementedError

    def encode(self, images: Tensor) -> Tensor:
        return self.encoder(images)[:, :LATENT]

    @torch.no_grad()
    def fit_prior(self, feed: Feed) -> None:
        for anchors in self.anchors.split(CHUNK):
            anchors.copy_(self.encode(mirrored(feed.draw(len(anchors))[0], feed.draws)))

    @torch.no_grad()
    def reconstruct(self, crops: Tensor) -> Tensor:
        return to_bytes(self.average(self.encode(crops / 255)) * 255)

    @torch.no_grad()
    def sample(self, count: int, draws: Draws, like: Pool | None = None) -> Iterator[np.ndarray]:
        """Batches of 8-bit images, from the whole prior or from that of some images, such as one class's.

        Whole chunks are drawn, so fewer samples are a prefix of more.
        """
        anchors = self.anchors
        if like is not None:
            images = torch.from_numpy(like.sample(CHUNK).images()).to(anchors.device) / 255
            anchors = self.encode(torch.cat([images, images.flip(3)]))
        for start in range(0, count, CHUNK):
            groups = anchors[draws.integers(len(anchors), CHUNK)].split(NEIGHBOURHOOD)
            codes = torch.cat([between_neighbours(group, draws) for group in groups])
            yield to_bytes(self.average(codes) * 255)[: count - start].cpu().numpy()


def between_neighbours(codes: Tensor, draws: Draws) -> Tensor:
    """The prior: each code moved part of the way to its nearest other, plus noise in proportion to their spread."""
    distances = (codes[:, None] - codes).square().sum(2)
    nearest = distances.masked_fill(distances <= 1e-3 * distances.mean(), torch.inf).argmin(1)
    noise = draws.normal(*codes.shape) * 0.3 * (distances.mean() / (2 * LATENT)).sqrt()
    return codes.lerp(codes[nearest], draws.uniform(len(codes), 1, low=0.35, high=0.5)) + noise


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
            self.model.fit_prior(self.feeds[0])
        return {}


def _widths(spec: CropSpec, width: int) -> list[int]:
    """Channels from the image inwards, down to a side of 4 to 7."""
    return [width * min(2**level, 8) for level in range(int(math.log2(spec.size / 4)))]
