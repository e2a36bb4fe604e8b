"""A VAE that samples between its training images' codes. That is in neither paper, but lets it draw one class."""

import copy
from typing import Self

import torch
from torch import Tensor

from cgda.data.pools import CropSpec, Pool
from cgda.draws import Draws
from cgda.generators.base import CHUNK, mirrored
from cgda.generators.networks import LATENT
from cgda.generators.vae import AutoEncoder
from cgda.training.feed import Feed

ANCHORS = 4096
NEIGHBOURHOOD = 32


class FittedVAE(AutoEncoder):
    anchors: Tensor

    def __init__(self, spec: CropSpec, width: int) -> None:
        super().__init__(spec, width)
        self.register_buffer("anchors", torch.zeros(ANCHORS, LATENT))

    def finish(self, feed: Feed) -> None:
        for anchors in self.anchors.split(CHUNK):
            anchors.copy_(self.encode(mirrored(feed.draw(len(anchors))[0], feed.draws)))

    def codes(self, draws: Draws) -> Tensor:
        groups = self.anchors[draws.integers(len(self.anchors), CHUNK)].split(NEIGHBOURHOOD)
        return torch.cat([between_neighbours(group, draws) for group in groups])

    def like(self, pool: Pool) -> Self:
        """A copy whose prior is fitted to these images alone."""
        narrowed, images = copy.deepcopy(self), torch.from_numpy(pool.sample(CHUNK).images()).to(self.anchors) / 255
        narrowed.anchors = self.encode(torch.cat([images, images.flip(3)]))
        return narrowed


def between_neighbours(codes: Tensor, draws: Draws) -> Tensor:
    """The prior: each code moved part of the way to its nearest other, plus noise in proportion to their spread."""
    distances = (codes[:, None] - codes).square().sum(2)
    nearest = distances.masked_fill(distances <= 1e-3 * distances.mean(), torch.inf).argmin(1)
    noise = draws.normal(*codes.shape) * 0.3 * (distances.mean() / (2 * LATENT)).sqrt()
    return codes.lerp(codes[nearest], draws.uniform(len(codes), 1, low=0.35, high=0.5)) + noise
