"""Fine-tuning one small network, on labels and on a teacher's soft pseudo-labels."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from cgda.config.recipe import Recommended
from cgda.config.schema import Losses
from cgda.data.pools import Pool
from cgda.draws import Draws
from cgda.errors import CgdaError
from cgda.methods.base import Batch, one_hot
from cgda.registry import METHODS
from cgda.storage import digest
from cgda.training.augment import POLICIES, within
from cgda.training.devices import mixed_precision
from cgda.training.encoders import Encoder, EncoderSpec, Ensemble, resized
from cgda.training.feed import Feed
from cgda.training.groups import complete_in_groups
from cgda.training.loop import History, Learner, Run
from cgda.training.pretrained import pretrained_encoder
from cgda.training.updates import cosine, descend, frozen_copy, make_optimiser, seeded, update_average

NEW_HEAD_LR_FACTOR = 10  # times the learning rate of a pretrained body


@dataclass(frozen=True)
class Lesson:
    """One run of fine-tuning. `pseudo_labels` has a row of probabilities for each unlabelled crop."""

    start: Ensemble
    steps: int
    labelled: Pool
    unlabelled: Pool
    pseudo_labels: np.ndarray | None = None


@dataclass(frozen=True)
class Tuner:
    """What all the lessons of one fit share."""

    settings: Recommended
    losses: Losses
    symmetries: tuple[str, ...]
    seed: int
    device: torch.device
    checkpoints: Path | None = None
    graphs: bool = True
    history: History = field(default_factory=list)  # whose steps count on from one lesson to the next

    def __call__(self, lesson: Lesson, title: str) -> Ensemble:
        """The averaged weights at the lesson's end. The caller's `checkpoints` folder is for this one fit."""
        name = digest(title)
        file = self.checkpoints and self.checkpoints / f"{name}.pt"
        before = self.history[-1][0] if self.history else 0

        def start(graphs: bool) -> Run:
            return Run(StudentLearner(lesson, self), file, None, graphs and self.graphs)

        (run,) = complete_in_groups([start], self.device, title, "recommended.batch or recommended.size")
        if run.diverged:
            raise CgdaError("The loss of recommended became NaN or infinite. Lower recommended.lr.")
        self.history.extend((before + step, figures) for step, figures in run.history)
        network = run.learner.get_submodule("average")
        assert isinstance(network, Ensemble)
        return network


def new_student(settings: Recommended, classes: int, seed: int) -> Ensemble:
    spec = EncoderSpec(backbone=settings.backbone, size=settings.size)
    with seeded(seed):
        network = Ensemble([pretrained_encoder(spec, settings.weights) if settings.weights else Encoder(spec)], classes)
    if settings.weights:
        nn.init.zeros_(network.head.weight)  # a random head would scramble the features it was given
    return network.eval().requires_grad_(False)


class StudentLearner(Learner):
    def __init__(self, lesson: Lesson, tuner: Tuner) -> None:
        settings, classes = tuner.settings, len(lesson.labelled.spec.classes)
        super().__init__(lesson.steps, settings.batch, Draws(1000 * tuner.seed + len(tuner.history), tuner.device))
        self.settings = settings
        self.average = frozen_copy(lesson.start)
        self.live = frozen_copy(lesson.start).train().requires_grad_(True)
        self.method = METHODS[settings.method](tuner.losses, classes)
        self.to(tuner.device)
        lr_factors = {self.live.encoders: 1, self.live.head: NEW_HEAD_LR_FACTOR if settings.weights else 1}
        self.optimisers = [make_optimiser(settings.optimiser, lr_factors, settings.weight_decay)]
        self.feeds = [Feed(lesson.labelled, self.draws, settings.balance)]
        self.pseudo_labels = None
        if lesson.pseudo_labels is not None:
            self.pseudo_labels = torch.from_numpy(lesson.pseudo_labels).float().to(tuner.device)
            self.feeds.append(Feed(_numbered(lesson, tuner.seed), self.draws))
        if self.method.reads_unlabelled:
            self.feeds.append(Feed(lesson.unlabelled or lesson.labelled, self.draws))
        strong = POLICIES.get(settings.augment, partial(within, tuner.symmetries))
        weak = partial(within, {"mirror"} & set(tuner.symmetries))
        self.policies: list[Callable[..., Tensor]] = [strong, weak, strong]

    def learn(self) -> dict[str, Tensor]:
        settings, guessed = self.settings, 0 if self.pseudo_labels is None else self.batch // 2
        images, labels = self.feeds[0].draw(self.batch - guessed)
        targets = one_hot(labels, self.method.classes)
        if self.pseudo_labels is not None:
            more, rows = self.feeds[1].draw(guessed)
            images, targets = torch.cat([images, more]), torch.cat([targets, self.pseudo_labels.index_select(0, rows)])
        images, unlabelled = resized(images, settings.size), images[:0]
        if self.method.reads_unlabelled:
            unlabelled = resized(self.feeds[-1].draw(self.batch)[0], settings.size)
        augments = [partial(policy, draws=self.draws) for policy in self.policies]
        with mixed_precision(self.draws.device):
            losses = self.method(self.live, Batch(images, targets, unlabelled, self.progress, self.draws, *augments))
        descend(self.optimisers[0], losses["loss"], settings.lr * cosine(self.progress, settings.warmup))
        update_average(self.average, self.live, self.steps)
        return losses


def _numbered(lesson: Lesson, seed: int) -> Pool:
    """The unlabelled crops, redrawn so that each class is guessed equally often, with their rows as labels."""
    assert lesson.pseudo_labels is not None
    guesses, count = lesson.pseudo_labels.astype(np.float64), len(lesson.unlabelled)
    odds = guesses @ (1 / (guesses.sum(0) + 10))  # a class of a few crops is not repeated without end
    rows = np.sort(np.random.default_rng(seed).choice(count, 4 * count, p=odds / odds.sum()))
    drawn = lesson.unlabelled[rows]
    return replace(drawn, index=drawn.index.assign(label=rows))
