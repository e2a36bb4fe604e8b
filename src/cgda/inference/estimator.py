"""The pipeline's training as a scikit-learn estimator on image arrays."""

import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import accuracy_score
from sklearn.utils.validation import check_is_fitted

from cgda import algorithm
from cgda.config import params
from cgda.config.profiles import FROM_SCRATCH, Changes
from cgda.config.schema import Config
from cgda.data.pools import UNLABELLED, Pool
from cgda.errors import CgdaError
from cgda.evaluation.metrics import has_collapsed
from cgda.experiment.pools import split_training
from cgda.inference.arrays import as_pool, hold_out, with_units
from cgda.inference.inputs import Images, listed
from cgda.inference.model import Model
from cgda.recipe.fit import fit_recipe
from cgda.recipe.limits import frozen_weights
from cgda.trainer import Trainer
from cgda.training.classifier import Classifier
from cgda.training.devices import resolve_device
from cgda.training.pretrained import locate_weights
from cgda.training.weight_names import is_hub_name

AUTO = "auto"
KEYS = ("backbone", "weights", "steps", "size", "augment")
PAPERS_ARMS: Changes = {"backbone": "small", "steps": 500, "batch": 32, "size": 32}
NO_DOWNLOAD = (
    "The pretrained weights could not be downloaded, so a small network is trained from scratch, which is far less "
    "accurate. Pass weights=None to ask for that, or give backbone and a weights file."
)
ARMS = ("recommended", "baseline", "mixup", "mixmatch", "cgda")
COLLAPSED = "The model collapsed: it gives nearly every image one class. Raise steps, or lower the lr."


class CGDAClassifier(ClassifierMixin, BaseEstimator):
    """An image classifier that also learns from the images whose label is −1.

    `arm` is recommended, baseline, mixup, mixmatch or cgda. `backbone`, `weights`, `steps`, `size` and `augment` are
    the keys of params.yaml, and `settings` changes any other, as in {"synthetic.k": 500}. Left at "auto" they are the
    command's defaults, which download pretrained weights once; `weights=None` trains from scratch instead.
    `holdout` is the share of the labels that the papers' arms keep for validation, and cgda again for reference.
    """

    def __init__(
        self,
        arm: str = "recommended",
        *,
        backbone: str = AUTO,
        weights: str | None = AUTO,
        steps: int | str = AUTO,
        size: int | str = AUTO,
        augment: str = AUTO,
        holdout: float = 0.2,
        seed: int = 0,
        device: str = "auto",
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        self.arm, self.backbone, self.weights, self.steps, self.size = arm, backbone, weights, steps, size
        self.augment, self.holdout, self.seed, self.device, self.settings = augment, holdout, seed, device, settings

    def fit(self, X: Images, y: Any) -> Self:
        images, (labelled, labels) = listed(X), _known(y)
        if len(images) != len(labelled):
            raise CgdaError(f"X has {len(images)} images and y has {len(labelled)} labels. Give each image one.")
        classes, known = np.unique(labels, return_inverse=True)
        if len(classes) < 2:
            raise CgdaError(f"y has {len(classes)} class besides −1, which means unlabelled. Label at least two.")
        config, codes = self._config(), np.full(len(images), UNLABELLED)
        codes[labelled] = known
        size = config.recommended if self.arm == "recommended" else config.crops.size
        pool, device = as_pool(images, codes, tuple(map(str, classes)), size), resolve_device(config.device)
        if self.arm == "recommended":
            fitted = fit_recipe(with_units(pool[labelled]), pool[~labelled], config, config.train.seeds[0], device)
            self.classifier_, self.collapsed_, self.facts_ = fitted.classifier, fitted.collapsed, fitted.facts
        else:
            self.classifier_, self.collapsed_ = self._papers_arm(pool, Trainer(config, device))
        self.classes_ = classes
        if self.collapsed_:
            warnings.warn(COLLAPSED, ConvergenceWarning, stacklevel=2)
        return self

    def predict_proba(self, X: Images) -> np.ndarray:
        check_is_fitted(self)
        probabilities = Model(self.classifier_, device=self.device).predict_proba(X).astype(np.float64)
        return probabilities / probabilities.sum(1, keepdims=True)

    def predict(self, X: Images) -> np.ndarray:
        likeliest = self.predict_proba(X).argmax(1)
        return self.classes_[likeliest]

    def score(self, X: Images, y: Any, sample_weight: Any = None) -> float:
        """Accuracy on the labelled images."""
        labelled, labels = _known(y)
        weights = None if sample_weight is None else np.asarray(sample_weight)[labelled]
        return float(accuracy_score(labels, self.predict(X)[labelled], sample_weight=weights))

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write a model folder for `cgda.load`, `cgda predict` and `cgda export`."""
        check_is_fitted(self)
        if self.collapsed_:
            raise CgdaError(COLLAPSED)
        if (Path(folder) / "detector").exists():
            raise CgdaError(f"{folder} holds another model's detector. Choose a new folder.")
        self.classifier_.save(Path(folder))

    def _papers_arm(self, pool: Pool, trainer: Trainer) -> tuple[Classifier, bool]:
        """The classifier, and whether it has collapsed."""
        seed = trainer.config.split.seed
        validation, training = hold_out(pool, self.holdout, seed)
        if self.arm == "cgda":
            reference, training = hold_out(training, self.holdout / (1 - self.holdout), seed)
        pools = split_training(training) | {"validation": validation}
        if self.arm == "cgda":
            trained = algorithm.cgda(pools, reference, trainer)
        else:
            trained = trainer.classifier(self.arm, pools)
        return trained.classifier, has_collapsed(trained.validation_logits, validation.labels)

    def _config(self) -> Config:
        if self.arm not in ARMS or not 0 < self.holdout < 0.5:
            raise CgdaError(f"arm must be one of {', '.join(ARMS)}, and holdout between 0 and 0.5.")
        given = {name: value for name in KEYS if (value := getattr(self, name)) != AUTO}
        changes: Changes = dict.fromkeys(("split.seed", "generator.seed", "train.seeds"), self.seed)
        changes["device"] = self.device
        if self.arm == "recommended":
            changes |= _recipe(given, self.settings or {})
        else:
            training = PAPERS_ARMS | given
            changes |= {"crops.size": training.pop("size"), "generator.width": 16, "synthetic.k": 1000}
            changes |= {f"train.{name}": value for name, value in training.items()}
            changes |= {"generator.batch": 16, "generator.pretrain_steps": 8 * training["steps"]}
            changes["generator.finetune_steps"] = training["steps"]
        return params.configure(changes, self.settings or {}, origin="CGDAClassifier")


def _recipe(given: Changes, settings: Mapping[str, Any]) -> Changes:
    """A backbone that is named without weights starts from scratch, as does the default where it cannot download."""
    changes = {f"recommended.{name}": value for name, value in given.items()}
    named = changes | dict(settings)
    if "recommended.weights" in named:
        return changes if named["recommended.weights"] else FROM_SCRATCH | changes
    if "recommended.backbone" in named:
        return FROM_SCRATCH | changes
    defaults = params.configure(named, origin="CGDAClassifier").recommended
    try:
        for weights in filter(is_hub_name, (str(defaults.weights), *frozen_weights(defaults))):
            locate_weights(weights)
    except CgdaError:
        warnings.warn(NO_DOWNLOAD, stacklevel=4)
        return FROM_SCRATCH | changes
    return changes | {"recommended.size": max(defaults.size, 32)}  # the least that the default network takes


def _known(y: Any) -> tuple[np.ndarray, np.ndarray]:
    """Which images have a label, and those labels. Among strings, NumPy turns −1 into "-1"."""
    labels = np.asarray(y)
    if labels.ndim != 1 or pd.isna(labels).any():
        raise CgdaError("y must hold one label for each image, with −1 where it is unknown.")
    labelled = np.array([label not in (UNLABELLED, str(UNLABELLED)) for label in labels.tolist()], bool)
    return labelled, np.array(labels[labelled].tolist())
