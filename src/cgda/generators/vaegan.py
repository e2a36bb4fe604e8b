"""A hybrid of a VAE and a GAN, which is in neither paper.

Its decoder must reconstruct the real images, so it cannot drop any of them, and a discriminator has a small say.
"""

import torch
from torch import Tensor
from torch.nn.functional import softplus

from cgda.data.pools import CropSpec
from cgda.draws import Draws
from cgda.generators.fitted import FittedVAE, between_neighbours
from cgda.generators.networks import Encoder
from cgda.generators.vae import negative_elbo
from cgda.training.augment import cut_out, shift
from cgda.training.devices import mixed_precision
from cgda.training.loop import Learner
from cgda.training.updates import descend, make_optimiser

ADVERSARIAL = 0.04


class VAEGAN(FittedVAE):
    def __init__(self, spec: CropSpec, width: int) -> None:
        super().__init__(spec, width)
        self.discriminator = Encoder(spec, width, 1)

    def make_optimisers(self) -> list[torch.optim.Optimizer]:
        return [*super().make_optimisers(), make_optimiser("adamw", {self.discriminator: 1}, betas=(0.5, 0.99))]

    def update(self, real: Tensor, learner: Learner, lr: Tensor) -> dict[str, Tensor]:
        draws, (for_generator, for_discriminator) = learner.draws, learner.optimisers
        with mixed_precision(draws.device):
            codes, divergence = self.posterior(real, draws)
            rebuilt, fake = self.decoder(torch.cat([codes, between_neighbours(codes.detach(), draws)])).chunk(2)
            fake = _augmented(fake, draws)
            real_scores, fake_scores = self.discriminator(torch.cat([_augmented(real, draws), fake.detach()])).chunk(2)
        discriminator_loss = softplus(-real_scores).mean() + softplus(fake_scores).mean()
        descend(for_discriminator, discriminator_loss, lr)
        with mixed_precision(draws.device):
            adversarial = softplus(-self.discriminator(fake)).mean()
        losses = negative_elbo(rebuilt, real, divergence)
        # The discriminator has a growing say: early on it only disturbs the reconstructions.
        loss = losses["loss"] + ADVERSARIAL * learner.progress * adversarial
        descend(for_generator, loss, lr)
        return losses | {"loss": loss, "discriminator_loss": discriminator_loss}


def _augmented(images: Tensor, draws: Draws) -> Tensor:
    brightness = draws.uniform(len(images), 1, 1, 1, low=-0.05, high=0.05)
    return cut_out(shift(images + brightness, draws), draws, 0.3)
