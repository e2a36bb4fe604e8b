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

from cgda.config import params
from cgda.config.schema import Config
from cgda.data.pools import UNLABELLED, Pool
from cgda.errors import CgdaError
from cgda.evaluation.metrics import has_collapsed
from cgda.experiment.pools import Pools, split_training
from cgda.generators import fit_generator, new_generator
from cgda.generators.sampling import synthesise
from cgda.inference.arrays import as_pool, hold_out
from cgda.inference.inputs import Images, listed
from cgda.inference.model import Model
from cgda.selection.hard import select_hard
from cgda.training.arm_jobs import make_job
from cgda.training.devices import resolve_device
from cgda.training.jobs import Trained, train

ARMS = ("recommended", "baseline", "mixup", "mixmatch", "cgda")
COLLAPSED = "The model collapsed: it gives nearly every validation image one class. Raise steps, or lower the lr."


class CGDAClassifier(ClassifierMixin, BaseEstimator):
    """An image classifier that also learns from the images whose label is −1.

    `arm` is recommended, baseline, mixup, mixmatch or cgda. `backbone`, `weights`, `steps`, `size` and `augment` are
    the keys of params.yaml, and `settings` changes any other, as in {"synthetic.k": 500}. `holdout` is the share of
    the labels kept for validation; the cgda arm keeps as many again for reference.
    """

    def __init__(
        self,
        arm: str = "recommended",
        *,
        backbone: str = "small",
        weights: str | None = None,
        steps: int = 500,
        size: int = 32,
        augment: str = "shift",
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
        config, codes = self._config(semi_supervised=not labelled.all()), np.full(len(images), UNLABELLED)
        codes[labelled] = known
        size = config.recommended.size if self.arm == "recommended" else config.crops.size
        pool = as_pool(images, codes, tuple(map(str, classes)), size)
        validation, training = hold_out(pool, self.holdout, config.split.seed)
        reference = pool[:0]
        if self.arm == "cgda":
            reference, training = hold_out(training, self.holdout / (1 - self.holdout), config.split.seed)

        pools: dict[str, Pool | None] = {**split_training(training), "validation": validation, "reference": reference}
        if self.arm == "cgda":
            pools["synthetic"] = _guided(pools, reference, config)
        trained = _trained(self.arm, pools, config)
        self.classes_, self.classifier_ = classes, trained.classifier
        self.collapsed_ = has_collapsed(trained.validation_logits, validation.labels)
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

    def _config(self, semi_supervised: bool) -> Config:
        if self.arm not in ARMS or not 0 < self.holdout < 0.5:
            raise CgdaError(f"arm must be one of {', '.join(ARMS)}, and holdout between 0 and 0.5.")
        training = {"backbone": self.backbone, "weights": self.weights, "steps": self.steps, "augment": self.augment}
        # Arrays may show anything, so views that turn an image are left for the user to ask for.
        training |= {"batch": 32, "views": 1}
        changes: dict[str, Any]
        changes = {f"{section}.{key}": value for section in ("train", "recommended") for key, value in training.items()}
        changes |= dict.fromkeys(("split.seed", "generator.seed", "train.seeds"), self.seed)
        changes |= {"crops.size": self.size, "recommended.size": self.size, "device": self.device}
        changes["recommended.method"] = "mixmatch" if semi_supervised else "supervised"
        if self.weights is None:
            changes["recommended.lr"] = 0.005
        changes |= {"generator.width": 16, "generator.pretrain_steps": self.steps, "synthetic.k": 1000}
        changes["generator.finetune_steps"] = max(1, self.steps // 4)
        return params.configure(changes, self.settings or {}, origin="CGDAClassifier")


def _known(y: Any) -> tuple[np.ndarray, np.ndarray]:
    """Which images have a label, and those labels. Among strings, NumPy turns −1 into "-1"."""
    labels = np.asarray(y)
    if labels.ndim != 1 or pd.isna(labels).any():
        raise CgdaError("y must hold one label for each image, with −1 where it is unknown.")
    labelled = np.array([label not in (UNLABELLED, str(UNLABELLED)) for label in labels.tolist()], bool)
    return labelled, np.array(labels[labelled].tolist())


def _trained(arm: str, pools: Pools, config: Config) -> Trained:
    job = make_job(arm, pools, config, config.train.seeds[0])
    assert job is not None
    (trained,) = train([job], resolve_device(config.device), None, [None], arm)
    if trained.diverged:
        raise CgdaError(f"The loss of {arm} became NaN or infinite. Lower train.lr or recommended.lr in settings.")
    return trained


def _guided(pools: Pools, reference: Pool, config: Config) -> Pool:
    """The papers' steps up to the synthetic set: a reference model, its hard set, and a generator tuned on that."""
    logits = _trained("detector_labels", pools, config).classifier.logits(reference, calibrated=False)
    hard = reference[select_hard(logits, reference.labels, config.hard.gamma).hard]
    if not hard:
        warnings.warn("No reference image is hard, so none is generated. Raise hard.gamma in settings.", stacklevel=3)
        return hard
    settings, device = config.generator, resolve_device(config.device)
    generator = new_generator(settings, hard.spec)
    for pool, steps in ((pools["d_l"], settings.pretrain_steps), (hard, settings.finetune_steps)):
        assert pool is not None
        fit_generator(generator, pool, steps, settings, device)
    return synthesise(generator, config.synthetic.k, settings.seed, device)
