"""The convolutions of the auto-encoders, and the shapes that every generator shares."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn

from cgda.data.pools import CropSpec

LATENT = 64


class Decoder(nn.Module):
    """Latent codes to images in about [0, 1], doubling the side at each layer."""

    def __init__(self, spec: CropSpec, width: int) -> None:
        super().__init__()
        widths, self.size = widths_for(spec, width)[::-1], spec.size
        self.seed_shape = (widths[0], *[math.ceil(spec.size / 2 ** len(widths))] * 2)
        self.project = nn.Linear(LATENT, math.prod(self.seed_shape))
        layers: list[nn.Module] = []
        for inputs, outputs in pairwise([*widths, spec.channels]):
            layers += [nn.BatchNorm2d(inputs), nn.ReLU(inplace=True), nn.ConvTranspose2d(inputs, outputs, 4, 2, 1)]
        self.layers = nn.Sequential(*layers)
        nn.init.normal_(layers[-1].get_parameter("weight"), std=0.02)  # start near grey: noise takes long to unlearn

    def forward(self, codes: Tensor) -> Tensor:
        seeds = self.project(codes).unflatten(1, self.seed_shape).contiguous(memory_format=torch.channels_last)
        return as_levels(self.layers(seeds), self.size)


class Encoder(nn.Module):
    """Images to `outputs` numbers, halving the side at each layer."""

    def __init__(self, spec: CropSpec, width: int, outputs: int) -> None:
        super().__init__()
        widths = widths_for(spec, width)
        layers: list[nn.Module] = []
        for inputs, width in pairwise([spec.channels, *widths]):
            layers += [nn.Conv2d(inputs, width, 4, 2, 1), nn.LeakyReLU(0.2, inplace=True)]
        self.layers = nn.Sequential(*layers, nn.Flatten())
        self.head = nn.Linear(widths[-1] * (spec.size >> len(widths)) ** 2, outputs)

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.layers((images * 4 - 2).contiguous(memory_format=torch.channels_last))).float()


def as_levels(outputs: Tensor, size: int) -> Tensor:
    """A little wider than [0, 1], so that black and white are within reach."""
    return outputs[..., :size, :size].float().tanh() * 0.55 + 0.5


def widths_for(spec: CropSpec, width: int) -> list[int]:
    """Channels from the image inwards, down to a side of 4 to 7."""
    return [width * min(2**level, 8) for level in range(int(math.log2(spec.size / 4)))]
