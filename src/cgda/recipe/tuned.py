"""The candidate that fine-tunes one small network.

A third of its steps go to two scouts, which each learn half of the labels and predict the other half. Their mean
weights are where the final network starts, so cross-validation wastes none of them.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor

from cgda.data.pools import Pool
from cgda.recipe.choosing import Candidate, calibrated
from cgda.recipe.crops import View, bare_copies, changed, views_of
from cgda.recipe.folds import Folds
from cgda.recipe.student import Lesson, Tuner, new_student
from cgda.registry import METHODS
from cgda.training.encoders import Ensemble
from cgda.training.inference import device_of, over_pool
from cgda.training.updates import frozen_copy

TEACHER_VIEWS = 4
SHARPENING = 2


class Tuned:
    """Building it trains the scouts, which is enough to judge it by."""

    def __init__(self, tuner: Tuner, labelled: Pool, folds: Folds) -> None:
        self.tuner, self.labelled, self.folds, settings = tuner, labelled, folds, tuner.settings
        self.start = new_student(settings, len(labelled.spec.classes), tuner.seed)
        self.steps, self.held_out = settings.steps, np.zeros((len(labelled), len(labelled.spec.classes)), np.float32)
        if folds.can_judge:
            self.scouts, steps = [self.start, self.start], max(1, settings.steps // 6)
            self._scout(steps, "cross-validating")
            self.steps = max(1, settings.steps - 2 * steps)

    def scout_further(self) -> None:
        """For about as long as the final network trains, since short runs make it look worse than it is."""
        self._scout(max(1, self.tuner.settings.steps // 2), "cross-validating further")

    def _scout(self, steps: int, title: str) -> None:
        starts, self.scouts = iter(self.scouts), []

        def predict(held: np.ndarray) -> np.ndarray:
            lesson = Lesson(next(starts), steps, _with_bare(self.labelled[~held]), self.labelled[:0])
            self.scouts.append(self.tuner(lesson, f"{title}, half {len(self.scouts) + 1}"))
            return _logits(self.scouts[-1], self.labelled[held], [()])

        self.held_out = self.folds.held_out(predict)
        # Networks trained from scratch drift too far apart to be averaged.
        self.start = _mean_of(self.scouts if self.tuner.settings.weights else self.scouts[-1:])

    def fit(self, unlabelled: Pool) -> Candidate:
        """Only a method such as FixMatch reads the unlabelled crops."""
        settings = self.tuner.settings
        network = self.tuner(Lesson(self.start, self.steps, _with_bare(self.labelled), unlabelled), "fine-tuning")
        read = min(len(unlabelled), self.steps * settings.batch) if METHODS[settings.method].reads_unlabelled else 0
        return calibrated(Candidate(network, self.held_out, read), self.folds.temperature(self.held_out))


def self_trained(
    network: Ensemble, labelled: Pool, unlabelled: Pool, tuner: Tuner, advice: np.ndarray | None = None
) -> tuple[Ensemble, int]:
    """A calibrated network goes on to learn its own mean answer over several views of each unlabelled crop.

    `advice` has another model's calibrated logits, which count as much. The result is the network's mean with where
    it started, which holds back the drift that wrong guesses cause, and the most crops that it can have drawn.
    """
    network, steps = frozen_copy(network).to(tuner.device), max(1, tuner.settings.steps // 3)
    own = _logits(network, unlabelled, _far_apart(views_of(tuner.symmetries)))
    teacher = own if advice is None else (own + advice) / 2
    lesson = Lesson(network, steps, _with_bare(labelled), unlabelled, softmax(SHARPENING * teacher, 1))
    drawn = min(len(unlabelled), steps * (tuner.settings.batch // 2))
    return _mean_of([tuner(lesson, "learning from unlabelled crops"), network]), drawn


def _far_apart(views: Sequence[View]) -> list[View]:
    """A few views, in half of which each symmetry is applied: some from the list's start, and their opposites."""
    firsts = views[: len(views) // 2][:: max(1, len(views) // TEACHER_VIEWS + 1)][: TEACHER_VIEWS // 2]
    return [*firsts, *(tuple(name for name in views[-1] if name not in view) for view in firsts)] or [()]


def _logits(network: Ensemble, pool: Pool, views: Sequence[View]) -> np.ndarray:
    def seen(view: View, crops: Tensor) -> Tensor:
        return network(changed(crops / 255, view))

    return np.mean([over_pool(partial(seen, view), pool, device_of(network)) for view in views], 0)


def _with_bare(labelled: Pool) -> Pool:
    """A quarter of the draws lack their surroundings, as a crop that arrives in a file of its own does."""
    return labelled + labelled + labelled + bare if (bare := bare_copies(labelled)) else labelled


def _mean_of(networks: Sequence[Ensemble]) -> Ensemble:
    mean, states = frozen_copy(networks[0]), [network.state_dict() for network in networks]
    floats = [name for name, tensor in states[0].items() if tensor.is_floating_point()]
    mean.load_state_dict({name: torch.stack([state[name] for state in states]).mean(0) for name in floats}, False)
    return mean
