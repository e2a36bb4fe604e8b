"""A convolutional variational auto-encoder (Kingma and Welling, 2014)."""

import torch
from torch import Tensor

from cgda.data.pools import CropSpec
from cgda.draws import Draws
from cgda.generators.base import CHUNK, ImageModel, mirrored
from cgda.generators.networks import LATENT, Decoder, Encoder
from cgda.training.devices import mixed_precision
from cgda.training.feed import Feed
from cgda.training.loop import Learner
from cgda.training.updates import descend, make_optimiser

CHUNKS_OF_CODES = 8


class AutoEncoder(ImageModel):
    """An encoder and a decoder, trained on the evidence lower bound."""

    def __init__(self, spec: CropSpec, width: int) -> None:
        super().__init__(spec, Decoder(spec, width))
        self.encoder = Encoder(spec, width, 2 * LATENT)

    def make_optimisers(self) -> list[torch.optim.Optimizer]:
        return [make_optimiser("adamw", {self.encoder: 1, self.decoder: 1}, betas=(0.7, 0.99))]

    def update(self, real: Tensor, learner: Learner, lr: Tensor) -> dict[str, Tensor]:
        with mixed_precision(learner.draws.device):
            codes, divergence = self.posterior(real, learner.draws)
            losses = negative_elbo(self.decoder(codes), real, divergence)
        descend(learner.optimisers[0], losses["loss"], lr)
        return losses

    def posterior(self, images: Tensor, draws: Draws) -> tuple[Tensor, Tensor]:
        """A sampled code for each image, and the mean divergence from a standard normal."""
        mean, log_variance = self.encoder(images).chunk(2, 1)
        log_variance = log_variance.clamp(-12, 4)
        divergence = (mean.square() + log_variance.exp() - log_variance - 1).sum(1).mean() / 2
        return mean + (log_variance / 2).exp() * draws.normal(*mean.shape), divergence

    @torch.no_grad()
    def encode(self, images: Tensor) -> Tensor:
        return self.encoder(images)[:, :LATENT]

    def reconstruct(self, crops: Tensor) -> Tensor:
        return self.decode(self.encode(crops / 255))


class VAE(AutoEncoder):
    """Samples a normal prior, mapped to the mean and covariance of its training codes.

    A short run leaves the codes strongly correlated, and without this one linear map every sample is mid-grey.
    """

    centre: Tensor
    basis: Tensor

    def __init__(self, spec: CropSpec, width: int) -> None:
        super().__init__(spec, width)
        self.register_buffer("centre", torch.zeros(LATENT))
        self.register_buffer("basis", torch.eye(LATENT))

    @torch.no_grad()
    def finish(self, feed: Feed) -> None:
        batches = (mirrored(feed.draw(CHUNK)[0], feed.draws) for _ in range(CHUNKS_OF_CODES))
        codes = torch.cat([self.posterior(images, feed.draws)[0] for images in batches]).double()
        self.centre.copy_(codes.mean(0))
        self.basis.copy_(torch.linalg.cholesky_ex(codes.T.cov(), upper=True).L)  # no error if it has diverged

    def codes(self, draws: Draws) -> Tensor:
        return self.centre + super().codes(draws) @ self.basis


def negative_elbo(decoded: Tensor, real: Tensor, divergence: Tensor) -> dict[str, Tensor]:
    """Per pixel, with the Gaussian likelihood at its best variance, so that the two terms need no tuned weight."""
    error = (decoded - real).square().mean()
    loss = (error + 1e-6).log() / 2 + divergence / real[0].numel()
    return {"loss": loss, "squared_error": error, "divergence": divergence}
