"""A convolutional variational auto-encoder (Kingma and Welling, 2014)."""

from torch import Tensor

from cgda.generators.base import ImageModel
from cgda.training.devices import mixed_precision
from cgda.training.loop import Learner
from cgda.training.updates import descend


class VAE(ImageModel):
    def update(self, real: Tensor, learner: Learner, lr: Tensor) -> dict[str, Tensor]:
        with mixed_precision(learner.draws.device):
            mean, log_variance = self.encoder(real).chunk(2, 1)
            log_variance = log_variance.clamp(-12, 4)
            decoded = self.decoder(mean + (log_variance / 2).exp() * learner.draws.normal(*mean.shape))
        error = (decoded - real).square().mean()
        divergence = (mean.square() + log_variance.exp() - log_variance - 1).sum(1).mean() / 2
        # The Gaussian likelihood at its best variance (Rybkin et al., 2021), so the two terms need no tuned weight.
        loss = (error + 1e-6).log() / 2 + divergence / real[0].numel()
        descend(learner.optimisers[0], loss, lr)
        return {"loss": loss, "squared_error": error, "divergence": divergence}
