"""Cross-entropy on the labelled images."""

from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from cgda.methods.base import Batch, Method


class Supervised(Method):
    reads_unlabelled = False

    def forward(self, network: nn.Module, batch: Batch) -> dict[str, Tensor]:
        return {"loss": cross_entropy(network(batch.augment(batch.labelled)), batch.targets)}
