"""The recommended recipe from crops to a classifier. The pipeline and the estimator both call it."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from cgda.config.schema import Config
from cgda.data.pools import Pool
from cgda.evaluation.metrics import has_collapsed
from cgda.recipe.choosing import Candidate, averaged, choose, speed_counts
from cgda.recipe.features import Encode, encode, frozen_encoders
from cgda.recipe.folds import Folds, evenly
from cgda.recipe.frozen import Frozen
from cgda.recipe.limits import unlabelled_limit
from cgda.recipe.student import Tuner
from cgda.recipe.symmetries import FEWEST_CROPS, symmetries_for
from cgda.recipe.tuned import Tuned, self_trained
from cgda.registry import METHODS
from cgda.training.augment import SYMMETRIES
from cgda.training.classifier import Classifier, Description
from cgda.training.encoders import Ensemble
from cgda.training.inference import pool_logits
from cgda.training.loop import History
from cgda.training.updates import seeded


@dataclass(frozen=True)
class Fitted:
    """`held_out` has cross-validated logits of the crops that `labels` belong to: none, if labels are too few."""

    classifier: Classifier
    held_out: np.ndarray
    labels: np.ndarray
    collapsed: bool
    history: History
    facts: dict[str, Any]

    @property
    def symmetries(self) -> tuple[str, ...]:
        return tuple(name for name in SYMMETRIES if name in self.facts["symmetries"])


@seeded(0)  # building a network draws weights, which must leave the caller's random state alone
def fit_recipe(
    labelled: Pool,
    unlabelled: Pool,
    config: Config,
    seed: int,
    device: torch.device,
    *,
    encode: Encode = encode,
    checkpoints: Path | None = None,
    earlier: Fitted | None = None,
) -> Fitted:
    """`encode` may bring features that were computed before. `earlier` is a fit of the labels alone, to go on from."""
    settings = config.recommended
    unlabelled = unlabelled.sample(unlabelled_limit(settings, len(labelled.spec.classes)))
    if earlier and not unlabelled:
        return earlier
    if earlier and len(labelled) >= FEWEST_CROPS:
        symmetries = earlier.symmetries
    else:
        symmetries = symmetries_for(labelled, unlabelled, settings, seed, device)
    tuner = Tuner(settings, config.losses, symmetries, seed, device, checkpoints, bool(config.graphs))
    choice = earlier and earlier.facts["choice"]
    if earlier and choice == "tuned" and not METHODS[settings.method].reads_unlabelled:
        fitted = earlier
        tuner.history.extend(earlier.history)
    else:
        halves = Folds.of(labelled, 2, seed)
        chosen = _chosen(labelled, unlabelled, halves, tuner, encode, choice or settings.choose)
        fitted = _described(*chosen, labelled, halves, tuner)
    if fitted.facts["choice"] != "tuned" or fitted.facts["unlabelled_images"] or not unlabelled:
        return fitted
    assert isinstance(fitted.classifier.network, Ensemble)
    network, drawn = self_trained(fitted.classifier.network, labelled, unlabelled, tuner)
    return replace(
        fitted,
        classifier=Classifier(fitted.classifier.description, network.cpu()),
        collapsed=_has_collapsed(network, labelled, seed),
        history=tuner.history,
        facts=fitted.facts | {"unlabelled_images": drawn, "symmetries": ", ".join(symmetries) or "none"},
    )


def _chosen(
    labelled: Pool, unlabelled: Pool, halves: Folds, tuner: Tuner, encode: Encode, choice: str
) -> tuple[str, Candidate]:
    encoders, boxes = frozen_encoders(tuner.settings, tuner.device), bool(labelled.spec.frame_side)
    choice = choice if encoders else "tuned"
    choice = "frozen" if choice == "auto" and not halves.can_judge else choice

    # Each is judged cheaply, on the labels alone, and only what is chosen is then trained in full.
    frozen = Frozen(encoders, encode, labelled, tuner.settings, tuner.seed) if choice != "tuned" else None
    tuned = Tuned(tuner, labelled, halves) if choice != "frozen" else None
    rival = frozen.held_out(halves) if frozen and choice == "auto" else None

    def verdict() -> str:
        return choose(tuned.held_out, rival, halves, boxes) if tuned and rival is not None else choice

    if tuned and boxes and speed_counts(halves) and verdict() != "tuned":
        tuned.scout_further()
    choice = verdict()

    head = advice = student = None
    if frozen and (choice != "tuned" or (unlabelled and not boxes)):  # on boxes, its advice did not help
        head, advice = frozen.fit(unlabelled, tuner.symmetries)
    if tuned and choice != "frozen":
        student = tuned.fit(unlabelled)
        if head and unlabelled and not student.unlabelled:
            network, drawn = self_trained(student.network, labelled, unlabelled, tuner, advice)
            student = Candidate(network, student.held_out, max(drawn, head.unlabelled))
    model = averaged(student, head, labelled) if student and head and choice == "both" else student or head
    assert model
    return choice, model


def _described(choice: str, model: Candidate, labelled: Pool, halves: Folds, tuner: Tuner) -> Fitted:
    settings, symmetries, specs = tuner.settings, tuner.symmetries, model.network.specs
    views = settings.views if settings.views != "auto" else 2 if choice == "tuned" and "mirror" in symmetries else 1
    description = Description(
        backbone="+".join(spec.backbone for spec in specs),
        crops=labelled.spec,
        views=views,
        temperature=halves.temperature(model.held_out) * model.boldness,
        encoders=specs,
    )
    facts = {
        "description": _in_words(choice, description, bool(settings.weights)),
        "choice": choice,
        "symmetries": ", ".join(symmetries) or "none",
        "labelled_images": len(labelled),
        "unlabelled_images": model.unlabelled,
    }
    tested = halves.tested & halves.can_judge
    # Scouts are weaker than their network, and a few held-out crops may all go one way by chance.
    is_suspect = choice == "tuned" or (halves.can_judge and has_collapsed(model.held_out, labelled.labels))
    collapsed = is_suspect and _has_collapsed(model.network.to(tuner.device), labelled, tuner.seed)
    classifier = Classifier(description, model.network.cpu())
    held_out = model.held_out[tested] * model.boldness / description.temperature
    return Fitted(classifier, held_out, halves.labels[tested], collapsed, tuner.history, facts)


def _has_collapsed(network: Ensemble, labelled: Pool, seed: int) -> bool:
    seen = labelled[evenly(labelled.labels, 256, seed)]
    return has_collapsed(pool_logits(network, seen), seen.labels)


def _in_words(choice: str, description: Description, pretrained: bool) -> str:
    first, *others = names = [spec.backbone for spec in description.encoders]
    tuned = f"a fine-tuned {first}" if pretrained else f"the network “{first}”, trained from scratch"
    frozen = f"a linear classifier on the frozen features of {', '.join(others if choice == 'both' else names)}"
    return {"tuned": tuned, "frozen": frozen, "both": f"the mean of {tuned} and {frozen}"}[choice]
