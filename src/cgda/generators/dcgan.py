"""DCGAN (Radford et al., 2016): noise in, no encoder, and only the discriminator to learn from.

For little data it has spectral norm, a differentiable augmentation (Zhao et al., 2020), an average of its weights, and
a discriminator whose first layer is frozen while fine-tuning (Mo et al., 2020).
"""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, interpolate, softplus
from torch.nn.utils.parametrizations import spectral_norm

from cgda.data.pools import CropSpec
from cgda.draws import Draws
from cgda.generators.base import ImageModel
from cgda.generators.networks import LATENT, as_levels, widths_for
from cgda.training.augment import shift
from cgda.training.devices import mixed_precision
from cgda.training.feed import Feed
from cgda.training.loop import Learner
from cgda.training.updates import descend, make_optimiser

SHIFTED = 0.3  # the share of images; if all were, nothing would teach the generator their edges
FINEST_GAIN = 0.25
DISCRIMINATOR_LR_FACTOR, FINETUNING_LR_FACTOR = 2, 0.5


class DCGAN(ImageModel):
    pretrained: Tensor

    def __init__(self, spec: CropSpec, width: int) -> None:
        super().__init__(spec, SkipDecoder(spec, width))
        self.discriminator = Discriminator(spec, width)
        self.register_buffer("pretrained", torch.tensor(False))

    def make_optimisers(self) -> list[torch.optim.Optimizer]:
        factor = FINETUNING_LR_FACTOR if self.pretrained else 1
        learning = self.discriminator.later if self.pretrained else self.discriminator
        parts = ((self.decoder, 1), (learning, DISCRIMINATOR_LR_FACTOR))
        return [make_optimiser("adamw", {part: factor * own}, betas=(0.5, 0.99)) for part, own in parts]

    def update(self, real: Tensor, learner: Learner, lr: Tensor) -> dict[str, Tensor]:
        draws, (for_generator, for_discriminator) = learner.draws, learner.optimisers
        with mixed_precision(draws.device):
            fake = _augmented(self.decoder(draws.normal(len(real), LATENT)), draws)
            real_scores, fake_scores = self.discriminator(torch.stack([_augmented(real, draws), fake.detach()]))
        discriminator_loss = softplus(-real_scores).mean() + softplus(fake_scores).mean()
        descend(for_discriminator, discriminator_loss, lr)
        with mixed_precision(draws.device):
            loss = softplus(-self.discriminator(fake[None])).mean()
        descend(for_generator, loss, lr)
        return {"loss": loss, "discriminator_loss": discriminator_loss}

    def finish(self, feed: Feed) -> None:
        self.pretrained.fill_(True)


class SkipDecoder(nn.Module):
    """Transposed convolutions in which every scale adds to the image, so that coarse shapes are learnt first."""

    def __init__(self, spec: CropSpec, width: int) -> None:
        super().__init__()
        widths, self.size = widths_for(spec, width)[::-1], spec.size
        self.seed_shape = (widths[0], *[math.ceil(spec.size / 2 ** len(widths))] * 2)
        self.project, self.level = nn.Linear(LATENT, math.prod(self.seed_shape)), nn.Linear(LATENT, spec.channels)
        self.norms = nn.ModuleList(map(nn.BatchNorm2d, widths))
        self.painters = nn.ModuleList(nn.Conv2d(inputs, spec.channels, 1, bias=False) for inputs in widths)
        self.doublers = nn.ModuleList(_smooth_doubler(*pair) for pair in pairwise([*widths, spec.channels]))
        for parameter in (*self.painters.parameters(), *self.doublers[-1].parameters()):
            nn.init.zeros_(parameter)  # start flat: noise takes long to unlearn
        nn.init.normal_(self.level.weight, std=0.03)

    def forward(self, codes: Tensor) -> Tensor:
        maps = self.project(codes).unflatten(1, self.seed_shape).contiguous(memory_format=torch.channels_last)
        image = self.level(codes).float()[..., None, None]
        for norm, paint, double in zip(self.norms, self.painters, self.doublers, strict=True):
            maps = norm(maps).relu_()
            image, maps = interpolate(image + paint(maps), scale_factor=2, mode="bilinear"), double(maps)
        return as_levels(image + FINEST_GAIN * maps, self.size)


class Discriminator(nn.Module):
    """Scores sets of images. It sees their fine detail apart, and how far a set varies, which shows a collapse."""

    def __init__(self, spec: CropSpec, width: int) -> None:
        super().__init__()
        widths = widths_for(spec, width)
        self.first, *inner = (
            nn.Sequential(spectral_norm(nn.Conv2d(inputs, outputs, 4, 2, 1)), nn.LeakyReLU(0.2, inplace=True))
            for inputs, outputs in pairwise([2 * spec.channels, *widths])
        )
        looks, variety = nn.Linear(widths[-1] * (spec.size >> len(widths)) ** 2, 1), nn.Linear(widths[-1], 1)
        self.later = nn.ModuleList([nn.Sequential(*inner), looks, variety])

    def forward(self, sets: Tensor) -> Tensor:
        images, (inner, looks, variety) = sets.flatten(0, 1), self.later
        detail = images - avg_pool2d(images, 3, 1, 1, count_include_pad=False)
        seen = torch.cat([8 * (images - 0.5), 16 * detail], 1).contiguous(memory_format=torch.channels_last)
        maps = inner(self.first(seen)).unflatten(0, sets.shape[:2])
        deviations = (maps.float().var(1) + 1e-6).sqrt().mean((2, 3))
        return looks(maps.flatten(2))[..., 0].float() + variety(deviations).float()


def _smooth_doubler(inputs: int, outputs: int) -> nn.ConvTranspose2d:
    """It starts close to bilinear enlarging. A random kernel draws a chequerboard, which gives every fake away."""
    layer, ramp = nn.ConvTranspose2d(inputs, outputs, 4, 2, 1), torch.tensor([0.5, 1.5, 1.5, 0.5])
    layer.weight.data = layer.weight.data[..., :1, :1] * ramp[:, None] * ramp + 0.1 * layer.weight.data
    return layer


def _augmented(images: Tensor, draws: Draws) -> Tensor:
    return torch.where(draws.chance(SHIFTED, len(images), 1, 1, 1), shift(images, draws), images)
