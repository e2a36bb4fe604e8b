"""FixMatch (Sohn et al., 2020): a confident guess on a weak view is the label of a strong one."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from cgda.methods.base import Batch, Method, guess, one_hot


class FixMatch(Method):
    def forward(self, network: nn.Module, batch: Batch) -> dict[str, Tensor]:
        guessed = guess(network, batch.weak(batch.unlabelled))
        confidence, classes = guessed.max(1)
        trusted = (confidence >= self.thresholds(guessed)[classes]).float()
        pseudo_labels = one_hot(classes, self.classes)

        images = torch.cat([batch.augment(batch.labelled), batch.strong(batch.unlabelled)])
        logits, strong_logits = network(images).split([len(batch.labelled), len(batch.unlabelled)])

        labelled = cross_entropy(logits, batch.targets)
        unlabelled = (trusted * cross_entropy(strong_logits, pseudo_labels, reduction="none")).mean()
        loss = labelled + unlabelled + self.regulariser(strong_logits, trusted)
        return {"loss": loss, "labelled_loss": labelled, "unlabelled_loss": unlabelled, "trusted": trusted.mean()}

    def thresholds(self, guessed: Tensor) -> Tensor:
        """The confidence that a guess of each class needs."""
        return torch.full_like(guessed[0], self.settings.threshold)

    def regulariser(self, strong_logits: Tensor, trusted: Tensor) -> Tensor | float:
        return 0.0
