"""MixMatch (Berthelot et al., 2019), with two views of each unlabelled image."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, mse_loss

from cgda.methods.base import Batch, Method, guess
from cgda.methods.mixup import mix_up


class MixMatch(Method):
    def forward(self, network: nn.Module, batch: Batch) -> dict[str, Tensor]:
        settings, count = self.settings, len(batch.labelled)
        images = batch.augment(torch.cat([batch.labelled, batch.unlabelled, batch.unlabelled]))
        first, second = guess(network, images[count:]).chunk(2)
        guessed = sharpen((first + second) / 2, settings.temperature)

        images, targets = mix_up(images, torch.cat([batch.targets, guessed, guessed]), settings.alpha, batch.draws)
        logits = network(images)

        labelled = cross_entropy(logits[:count], targets[:count])
        unlabelled = mse_loss(logits[count:].softmax(1), targets[count:])
        beta = self.classes if settings.beta == "classes" else settings.beta
        ramp = (batch.progress / settings.ramp).clamp(max=1) if settings.ramp else 1.0
        return {"loss": labelled + ramp * beta * unlabelled, "labelled_loss": labelled, "unlabelled_loss": unlabelled}


def sharpen(probabilities: Tensor, temperature: float) -> Tensor:
    """p^(1/T), normalised; through logarithms so that a low T cannot underflow."""
    return (probabilities.log() / temperature).softmax(1)
