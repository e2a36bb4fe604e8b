"""Spreading labels through the unlabelled crops. The result is an ordinary linear head, so prediction needs no graph.

Each round, the head's guesses are smoothed over a graph of nearest neighbours (Zhou et al., 2004) and sharpened, and
the head is fitted again on them.
"""

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, normalize

from cgda.recipe.probe import Examples
from cgda.recipe.ridge import ridge
from cgda.training.updates import seeded

RANKS, RANK_PER_CLASS = (384, 1024), 8  # of the pool's main directions, in which the head is fitted
NEIGHBOURS = 10
ROUNDS, HOPS = 4, 10
SMOOTHING = 0.5  # the neighbours' share in a guess
SHARPNESS = 20  # turns a regression's scores into logits


class Spreader:
    def __init__(self, unlabelled: Tensor, classes: int) -> None:
        rank = min(max(RANK_PER_CLASS * classes, RANKS[0]), RANKS[1])
        with seeded(0):
            sample = unlabelled[torch.randperm(len(unlabelled))[:4000]]
            self.basis = torch.svd_lowrank(sample, min(rank, *sample.shape), niter=1)[2]
        self.unlabelled, self.points = unlabelled, unlabelled @ self.basis
        self.graph = _graph(normalize(self.points))

    def head(self, examples: Examples, start: Tensor) -> Tensor:
        """`start` is the head that the labels alone give."""
        guesses = self.unlabelled @ start
        features = torch.cat([examples.features @ self.basis, self.points])
        for _ in range(ROUNDS):
            soft = self._smoothed((guesses * SHARPNESS).softmax(1))
            # Squaring sharpens. Dividing holds back a class that swells, but does not force even shares.
            soft = normalize(soft.square() / soft.mean(0).clamp(min=1e-6), p=1)
            weights = soft.amax(1) * (soft @ (1 / (soft.sum(0) + 1)))
            weights *= min(len(weights), len(examples.labels)) / weights.sum()  # together no more than the labels
            targets = torch.cat([examples.targets, soft - 1 / examples.classes])
            head = ridge(features, targets, torch.cat([examples.weights, weights]), examples.penalty)
            guesses = self.points @ head
        return self.basis @ head

    def _smoothed(self, start: Tensor) -> Tensor:
        neighbours, strengths = self.graph
        spread = start
        for _ in range(HOPS):
            near = embedding_bag(neighbours, spread, per_sample_weights=strengths, mode="sum")
            spread = start.lerp(near, SMOOTHING)
        return spread


def _graph(directions: Tensor) -> tuple[Tensor, Tensor]:
    """Each crop's nearest others by cosine, and weights for them that sum to one."""
    count = min(NEIGHBOURS + 1, len(directions))
    nearest = [(block @ directions.T).topk(count) for block in directions.split(1024)]
    likeness, neighbours = (torch.cat(parts)[:, 1:].contiguous() for parts in zip(*nearest, strict=True))
    return neighbours, normalize(likeness.clamp(min=1e-3) ** 3, p=1, eps=1e-30)
