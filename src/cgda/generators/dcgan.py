"""DCGAN (Radford et al., 2016), with differentiable augmentation (Zhao et al., 2020) for small data."""

import torch
from torch import Tensor
from torch.nn.functional import softplus

from cgda.data.pools import CropSpec
from cgda.generators.base import ImageModel
from cgda.training.augment import cut_out, shift
from cgda.training.devices import mixed_precision
from cgda.training.draws import Draws
from cgda.training.loop import Learner
from cgda.training.updates import descend, make_optimiser

LEARNING_RATE = 1e-3


class DCGAN(ImageModel):
    def __init__(self, spec: CropSpec, width: int) -> None:
        super().__init__(spec, width, encoder_outputs=1)

    def make_optimisers(self) -> list[torch.optim.Optimizer]:
        return [make_optimiser("adamw", part, LEARNING_RATE, betas=(0.5, 0.99)) for part in (self.encoder, self.decoder)]

    def update(self, real: Tensor, learner: Learner, progress: Tensor) -> dict[str, Tensor]:
        draws, (for_discriminator, for_generator) = learner.draws, learner.optimisers
        with mixed_precision(draws.device):
            fake = _disguise(self.decoder(self.prior(len(real), draws)), draws)
            real_scores, fake_scores = self.encoder(torch.cat([_disguise(real, draws), fake.detach()])).chunk(2)
        discriminator_loss = softplus(-real_scores).mean() + softplus(fake_scores).mean()
        descend(for_discriminator, discriminator_loss)
        with mixed_precision(draws.device):
            generator_loss = softplus(-self.encoder(fake)).mean()
        descend(for_generator, generator_loss)
        return {"loss": generator_loss, "discriminator_loss": discriminator_loss}


def _disguise(images: Tensor, draws: Draws) -> Tensor:
    """The discriminator sees real and fake images only through this, so it cannot learn a small set by heart."""
    brightness = draws.uniform(len(images), 1, 1, 1, low=-0.1, high=0.1)
    return cut_out(shift(images + brightness, draws), draws, 0.5)
