"""A convolutional variational auto-encoder (Kingma and Welling, 2014)."""

from torch import Tensor

from cgda.draws import Draws
from cgda.generators.base import ImageModel
from cgda.training.devices import mixed_precision
from cgda.training.loop import Learner
from cgda.training.updates import descend


class VAE(ImageModel):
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


def negative_elbo(decoded: Tensor, real: Tensor, divergence: Tensor) -> dict[str, Tensor]:
    """Per pixel, with the Gaussian likelihood at its best variance, so that the two terms need no tuned weight."""
    error = (decoded - real).square().mean()
    loss = (error + 1e-6).log() / 2 + divergence / real[0].numel()
    return {"loss": loss, "squared_error": error, "divergence": divergence}
