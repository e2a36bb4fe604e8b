"""A convolutional variational auto-encoder (Kingma and Welling, 2014)."""

import torch
from torch import Tensor

from cgda.data.crops import to_bytes
from cgda.data.pools import CropSpec
from cgda.generators.base import LATENT, ImageModel
from cgda.training.devices import mixed_precision
from cgda.training.loop import Learner
from cgda.training.updates import cosine, descend, make_optimiser

LEARNING_RATE = 2e-3


class VAE(ImageModel):
    def __init__(self, spec: CropSpec, width: int) -> None:
        super().__init__(spec, width, encoder_outputs=2 * LATENT)

    def make_optimisers(self) -> list[torch.optim.Optimizer]:
        return [make_optimiser("adamw", torch.nn.ModuleList([self.encoder, self.decoder]), LEARNING_RATE)]

    def update(self, real: Tensor, learner: Learner, progress: Tensor) -> dict[str, Tensor]:
        with mixed_precision(learner.draws.device):
            mean, log_variance = self.encoder(real).chunk(2, 1)
            log_variance = log_variance.clamp(-12, 4)
            decoded = self.decoder(mean + (log_variance / 2).exp() * learner.draws.normal(*mean.shape))
        error = (decoded - real).square().mean()
        divergence = (mean.square() + log_variance.exp() - log_variance - 1).sum(1).mean() / 2
        # The Gaussian likelihood at its best variance (Rybkin et al., 2021), so the two terms need no tuned weight.
        loss = (error + 1e-6).log() / 2 + divergence / real[0].numel()
        descend(learner.optimisers[0], loss, LEARNING_RATE * cosine(progress, warmup=0.05))
        return {"loss": loss, "squared_error": error, "divergence": divergence}

    @torch.no_grad()
    def reconstruct(self, crops: Tensor) -> Tensor:
        return to_bytes(self.average(self.encoder(crops / 255)[:, :LATENT]) * 255)
