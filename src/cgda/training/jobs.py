"""Training one classifier: the job, its learner and its result."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from cgda.config.schema import Losses, Training
from cgda.data.pools import Pool
from cgda.draws import Draws
from cgda.evaluation.calibration import fit_bias, fit_temperature
from cgda.evaluation.metrics import log_loss
from cgda.methods.base import Batch, Method, one_hot
from cgda.registry import METHODS
from cgda.storage import digest
from cgda.training.augment import POLICIES
from cgda.training.backbones import Network
from cgda.training.classifier import Classifier, Description
from cgda.training.compiled import CompiledLoss, Loss
from cgda.training.devices import mixed_precision, out_of_memory_as
from cgda.training.feed import Feed
from cgda.training.groups import Starter, complete_in_groups
from cgda.training.inference import pool_logits
from cgda.training.loop import History, Learner, Log, Run
from cgda.training.pretrained import pretrained_body
from cgda.training.updates import cosine, descend, frozen_copy, make_optimiser, seeded, update_average

NEW_HEAD_LR_FACTOR = 10  # times the learning rate of a pretrained body
MEMORY_KEYS = "the batch (train.batch, recommended.batch) or the crop size"


@dataclass(frozen=True, eq=False)
class Job:
    method: str
    training: Training
    losses: Losses
    seed: int
    labelled: Pool
    unlabelled: Pool | None
    validation: Pool
    compiled: bool = False
    graphs: bool = True

    @cached_property
    def digest(self) -> str:
        """Equal for jobs that would give the same model, whose classes and preprocessing are part of it."""
        pools = [pool.digest() for pool in (self.labelled, self.unlabelled, self.validation) if pool]
        settings = [part.model_dump() for part in (self.training, self.losses, self.labelled.spec)]
        return digest([self.method, settings, self.seed, pools])

    def checkpoint(self, folder: Path) -> Path:
        return folder / f"{self.digest}.pt"


@dataclass(frozen=True)
class Trained:
    classifier: Classifier
    history: History
    diverged: bool
    validation_logits: np.ndarray


class ClassifierLearner(Learner):
    """Trains live weights, averages them, and keeps the second half's average with the lowest validation loss."""

    best_loss: Tensor

    def __init__(self, job: Job, device: torch.device) -> None:
        training, spec = job.training, job.labelled.spec
        super().__init__(training.steps, training.batch, Draws(job.seed, device))
        self.job = job
        with seeded(job.seed):
            self.live = Network(training.backbone, spec)
            if training.weights:
                self.live.body.load_state_dict(pretrained_body(training.backbone, training.weights, spec))
                nn.init.zeros_(self.live.head.weight)  # a random head would scramble the features it was given
        self.average, self.best = frozen_copy(self.live), frozen_copy(self.live)
        self.method = METHODS[job.method](job.losses, len(spec.classes))
        self.register_buffer("best_loss", torch.tensor(math.inf))
        self.to(device)
        lr_factors = {self.live.body: 1, self.live.head: NEW_HEAD_LR_FACTOR if training.weights else 1}
        self.optimisers = [make_optimiser(training.optimiser, lr_factors, training.weight_decay)]
        self.feeds = [Feed(job.labelled, self.draws, training.balance)]
        if self.method.reads_unlabelled:
            self.feeds.append(Feed(job.unlabelled or job.labelled, self.draws))
        natural = "thermal" if spec.channels == 1 else "colour"
        names = (training.augment, "shift", natural if training.augment == "shift" else training.augment)
        # Not a method, whose reference to the learner would keep it on the GPU until the next garbage collection.
        loss: Loss = partial(_losses, self.method, self.live, [POLICIES[name] for name in names])
        self.losses = CompiledLoss(loss, nn.ModuleList([self.method, self.live])) if job.compiled else loss

    def learn(self) -> dict[str, Tensor]:
        training, progress = self.job.training, self.progress
        images, labels = self.feeds[0].draw(self.batch)
        unlabelled = self.feeds[1].draw(self.batch)[0] if len(self.feeds) > 1 else images[:0]
        with mixed_precision(self.draws.device):
            losses = self.losses(self.draws, images, labels, unlabelled, progress)
        descend(self.optimisers[0], losses["loss"], training.lr * cosine(progress, training.warmup))
        update_average(self.average, self.live, self.steps)
        return losses

    def review(self, step: int) -> dict[str, float]:
        # Under a shift, the raw loss prefers whichever checkpoint is least trained, since that is the least sure.
        logits, labels = pool_logits(self.average, self.job.validation), self.job.validation.labels
        if not np.isfinite(logits).all():
            return {"validation_loss": math.nan}
        loss = log_loss(logits / fit_temperature(logits, labels), labels, self.job.training.balance)
        if 2 * step >= self.steps and loss <= self.best_loss:
            self.best_loss.fill_(loss)
            self.best.load_state_dict(self.average.state_dict())
        return {"validation_loss": loss}


def _losses(
    method: Method, network: Network, policies: Sequence[Callable[..., Tensor]], draws: Draws, *inputs: Tensor
) -> dict[str, Tensor]:
    images, labels, unlabelled, progress = inputs
    augments = [partial(policy, draws=draws) for policy in policies]
    return method(network, Batch(images, one_hot(labels, method.classes), unlabelled, progress, draws, *augments))


def train(
    jobs: Sequence[Job], device: torch.device, checkpoints: Path | None, logs: Sequence[Log | None], description: str
) -> Iterator[Trained]:
    """Train the jobs together. Each has its own random stream, so its company does not change its result."""
    files = [checkpoints and job.checkpoint(checkpoints) for job in jobs]
    with out_of_memory_as(MEMORY_KEYS):
        yield from map(_calibrated, jobs, fit(jobs, device, files, logs, description))


def fit(
    jobs: Sequence[Job], device: torch.device, files: Sequence[Path | None], logs: Sequence[Log | None], title: str
) -> Iterator[Run]:
    """The jobs' ended runs, with their checkpoints in `files`."""

    def starter(job: Job, file: Path | None, log: Log | None) -> Starter:
        return lambda graphs: Run(ClassifierLearner(job, device), file, log, graphs and job.graphs)

    starters = [starter(*each) for each in zip(jobs, files, logs, strict=True)]
    return complete_in_groups(starters, device, title, MEMORY_KEYS)


def _calibrated(job: Job, run: Run) -> Trained:
    network = run.learner.get_submodule("best")
    assert isinstance(network, Network)
    logits = pool_logits(network, job.validation, job.training.views)
    if job.training.balance:
        bias = fit_bias(logits, job.validation.labels).astype(np.float32)
        network.head.bias.add_(torch.from_numpy(bias).to(network.head.bias))
        logits = logits + bias
    temperature = fit_temperature(logits, job.validation.labels)
    description = Description(
        backbone=job.training.backbone, crops=job.labelled.spec, views=job.training.views, temperature=temperature
    )
    return Trained(Classifier(description, network.cpu()), run.history, run.diverged, logits / temperature)
