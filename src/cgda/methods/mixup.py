"""MixUp (Zhang et al., 2018) on the labelled images: MixMatch's regulariser alone."""

from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from cgda.draws import Draws
from cgda.methods.base import Batch, Method


class MixUp(Method):
    reads_unlabelled = False

    def forward(self, network: nn.Module, batch: Batch) -> dict[str, Tensor]:
        images, targets = mix_up(batch.augment(batch.labelled), batch.targets, self.settings.alpha, batch.draws)
        return {"loss": cross_entropy(network(images), targets)}


def mix_up(images: Tensor, targets: Tensor, alpha: float, draws: Draws) -> tuple[Tensor, Tensor]:
    """Blend each sample with a random partner, staying nearer to the sample itself."""
    partners, drawn = draws.permutation(len(images)), draws.beta(alpha, len(images))
    own = drawn.maximum(1 - drawn)
    return images[partners].lerp(images, own[:, None, None, None]), targets[partners].lerp(targets, own[:, None])
