"""The candidate that trains no network: a linear head on frozen features, which also learns from unlabelled crops."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from cgda.config.recipe import Recommended
from cgda.data.pools import Pool
from cgda.recipe.choosing import Candidate, calibrated
from cgda.recipe.crops import bare_copies, changed_copies
from cgda.recipe.features import Encode
from cgda.recipe.folds import Folds
from cgda.recipe.probe import Examples, fit_scaling
from cgda.recipe.spreading import Spreader
from cgda.selection.suggest import most_informative
from cgda.training.encoders import Encoder, Ensemble

FOLDS = 5
FEWEST_UNLABELLED, MOST_IN_GRAPH = 30, 20_000  # to make a graph of, which takes time by the square
SPREAD_SHARES = (0.5, 1.0, 0.0)  # of the spread head beside the labels' own, in order of preference
DOUBT_SHARPNESS = 12  # about what calibration finds
BARE_SHARE = 0.25  # of the copies


class Frozen:
    """Building it reads only the labelled crops' features, which is enough to judge it by."""

    def __init__(
        self, encoders: Sequence[Encoder], encode: Encode, labelled: Pool, settings: Recommended, seed: int
    ) -> None:
        self.encoders, self.encode, self.labelled, self.settings, self.seed = encoders, encode, labelled, settings, seed
        each = int(np.median(np.bincount(labelled.labels)))
        count = FOLDS if each > 3 else max(2, each)  # a small fold that lacks some classes gives its own away
        self.folds, features = Folds.of(labelled, count, seed), self._features(labelled)
        widths = [width for encoder in encoders for width in encoder.widths]
        self.scaling = fit_scaling(features, widths, labelled.labels, self.folds.numbers)
        self.examples = Examples(
            self.scaling(features), labelled.labels, len(labelled.spec.classes), self.scaling.penalty, settings.balance
        )

    def held_out(self, folds: Folds) -> np.ndarray:
        return folds.held_out(lambda held: (self.examples.features[held] @ self.examples[~held].head()).numpy())

    def fit(self, unlabelled: Pool, symmetries: Sequence[str]) -> tuple[Candidate, np.ndarray]:
        """The candidate, and its calibrated logits for the unlabelled crops."""
        examples, origins = self._with_copies(symmetries)
        points = self.scaling(self._features(unlabelled))
        graph_rows = np.sort(np.random.default_rng(0).permutation(len(points))[:MOST_IN_GRAPH])
        spreader = Spreader(points[graph_rows], examples.classes) if len(unlabelled) >= FEWEST_UNLABELLED else None

        def heads(examples: Examples) -> Tensor:
            own = examples.head()
            return torch.stack([own, spreader.head(examples, own) if spreader else own])

        def predict(held: np.ndarray) -> np.ndarray:
            return (self.examples.features[held] @ heads(examples[~held[origins]])).permute(1, 2, 0).numpy()

        both = self.folds.held_out(predict)
        shares = SPREAD_SHARES if spreader else (0.0,)
        options = {share: (1 - share) * both[..., 0] + share * both[..., 1] for share in shares}
        share = self.folds.first_of_the_best(options, confidence=0.85)
        own, spread = heads(examples)
        head = own.lerp(spread, share)
        network = Ensemble(self.encoders, examples.classes).requires_grad_(False)
        for parameter, value in zip((network.head.weight, network.head.bias), self.scaling.undone(head), strict=True):
            parameter.copy_(value)
        candidate = Candidate(network, options[share], len(graph_rows) if share else 0)
        temperature = self.folds.temperature(options[share]) if self.folds.can_judge else 1 / DOUBT_SHARPNESS
        return calibrated(candidate, temperature), (points @ head).numpy() / temperature

    def worth_labelling(self, unlabelled: Pool, count: int) -> list[int]:
        """Rows of the unlabelled crops, best first. Doubt counts for more in a class that few crops seem to have."""
        features = self.scaling(self._features(unlabelled))
        spreader = Spreader(features, self.examples.classes)
        chances = (DOUBT_SHARPNESS * features @ spreader.head(self.examples, self.examples.head())).softmax(1)
        doubt = (1 - chances.square().sum(1)) * (chances @ (1 / chances.sum(0)))
        known = self.examples.features @ spreader.basis
        return most_informative(spreader.points, doubt, known, self.examples.penalty, count)

    def _with_copies(self, symmetries: Sequence[str]) -> tuple[Examples, np.ndarray]:
        """The examples and changed copies of them, with the row of each one's original."""
        bare, most = bare_copies(self.labelled), self.settings.frozen_views
        bare_rows = np.random.default_rng(self.seed).permutation(len(bare))[: round(BARE_SHARE * most)]
        copies, rows = changed_copies(self.labelled, symmetries, most - len(bare_rows), self.seed)
        origins = np.r_[np.arange(len(self.labelled)), rows, bare_rows]
        features = torch.cat([self.examples.features, self.scaling(self._features(copies + bare[bare_rows]))])
        return replace(self.examples, features=features, labels=self.labelled.labels[origins]), origins

    def _features(self, pool: Pool) -> np.ndarray:
        return np.concatenate([self.encode(encoder, pool) for encoder in self.encoders], 1)
