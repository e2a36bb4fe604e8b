"""FreeMatch (Wang et al., 2023): FixMatch with thresholds that follow the model, and a fairness term."""

import torch
from torch import Tensor

from cgda.config.schema import Losses
from cgda.methods.base import one_hot
from cgda.methods.fixmatch import FixMatch

RATE = 0.01  # the paper's 0.001 is for a million steps
FAIRNESS = 0.01


class FreeMatch(FixMatch):
    confidence: Tensor
    expected: Tensor
    histogram: Tensor

    def __init__(self, settings: Losses, classes: int) -> None:
        super().__init__(settings, classes)
        self.register_buffer("confidence", torch.tensor(1 / classes))
        self.register_buffer("expected", torch.full((classes,), 1 / classes))
        self.register_buffer("histogram", torch.full((classes,), 1 / classes))

    def thresholds(self, guessed: Tensor) -> Tensor:
        self.confidence.lerp_(guessed.amax(1).mean(), RATE)
        self.expected.lerp_(guessed.mean(0), RATE)
        self.histogram.lerp_(one_hot(guessed.argmax(1), self.classes).mean(0), RATE)
        return self.confidence * self.expected / self.expected.max()

    def regulariser(self, strong_logits: Tensor, trusted: Tensor) -> Tensor:
        """Cross-entropy between the long-run and this batch's class probabilities, each per predicted label.

        Equation 11 and semilearn add its negative, whose descent moves the two apart. We draw them together, and
        over the classes that the batch predicts, since the logarithm of any other's share is a constant.
        """
        counts = (trusted[:, None] * one_hot(strong_logits.argmax(1), self.classes)).sum(0)
        seen = counts > 0
        in_batch = (trusted[:, None] * strong_logits.softmax(1)).sum(0) / counts.clamp(min=1) * seen
        long_run = self.expected / self.histogram.clamp(min=1e-6) * seen
        return -FAIRNESS * (_normalised(long_run) * (_normalised(in_batch) + 1e-12).log()).sum()


def _normalised(values: Tensor) -> Tensor:
    return values / values.sum().clamp(min=1e-6)
