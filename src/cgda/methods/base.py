"""What every method is given, and the pieces that several share."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from cgda.config.schema import Losses
from cgda.draws import Draws

Augment = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Batch:
    """Images in [0, 1], not yet augmented. `targets` are one-hot, and `progress` runs from 0 to 1."""

    labelled: Tensor
    targets: Tensor
    unlabelled: Tensor
    progress: Tensor
    draws: Draws
    augment: Augment
    weak: Augment
    strong: Augment


class Method(nn.Module):
    """A loss. `forward(network, batch)` returns named terms, and the loop descends the one named `loss`."""

    reads_unlabelled = True

    def __init__(self, settings: Losses, classes: int) -> None:
        super().__init__()
        self.settings, self.classes = settings, classes


@torch.no_grad()
def guess(network: nn.Module, images: Tensor) -> Tensor:
    """The live weights' probabilities, leaving batch norm's running statistics alone."""
    norms = [layer for layer in network.modules() if isinstance(layer, nn.BatchNorm2d) and layer.track_running_stats]
    for norm in norms:
        norm.track_running_stats = False
    try:
        return network(images).softmax(1)
    finally:  # training goes on after a failed capture
        for norm in norms:
            norm.track_running_stats = True


def one_hot(labels: Tensor, classes: int) -> Tensor:
    # torch's own checks the labels on the host.
    return (labels[:, None] == torch.arange(classes, device=labels.device)).float()
