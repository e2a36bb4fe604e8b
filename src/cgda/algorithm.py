"""Algorithm 1 of the thermal paper, which is Figure 1 of the RGB paper. Comments give the algorithm's line numbers.

`cgda` is the whole of it. The pipeline runs the same steps as stages, so that DVC can cache each.
"""

import copy
from typing import Literal

from cgda.config.schema import Generator
from cgda.data.pools import Pool
from cgda.experiment.pools import Pools, pretraining_images
from cgda.generators import new_generator
from cgda.generators.base import ImageModel
from cgda.generators.sampling import synthesise
from cgda.selection.hard import Selection, select_hard
from cgda.trainer import Trainer
from cgda.training.classifier import Classifier
from cgda.training.jobs import Trained

Gamma = float | Literal["fence"]


def cgda(pools: Pools, d_ref: Pool, trainer: Trainer) -> Trained:
    """C_semi. `pools` holds D_L, D_U = U_high ∪ U_low (2) and the validation set."""
    c_base = trainer.classifier("detector_labels", pools).classifier  # (i) Fully supervised training: 3
    g = pretrain(pools, trainer.config.generator, trainer)
    x_synth, _ = guided_images(c_base, d_ref, trainer.config.hard.gamma, g, trainer)
    return trainer.classifier("cgda", {**pools, "synthetic": x_synth or d_ref[:0]})  # (iv) MixMatch on D_L, D'_U: 14–16


def guided_images(
    c_base: Classifier, d_ref: Pool, gamma: Gamma, g: ImageModel, trainer: Trainer, name: str = "finetune"
) -> tuple[Pool | None, float]:
    """X_synth, or None if no sample is hard, and the γ that was used. An iteration or a sweep repeats this much."""
    selection = softmax_filter(c_base, d_ref, gamma)
    if not selection.hard.any():
        return None, selection.gamma
    tuned = finetune(g, d_ref[selection.hard], trainer.config.generator, trainer, name)
    return generate(tuned, trainer.config.synthetic.k, trainer), selection.gamma


def softmax_filter(c_base: Classifier, d_ref: Pool, gamma: Gamma) -> Selection:
    """(ii) D_REF^LOW: the reference samples that C_base gets wrong, or is less sure of than γ: 4–10."""
    return select_hard(c_base.logits(d_ref, calibrated=False), d_ref.labels, gamma)


def pretrain(pools: Pools, settings: Generator, trainer: Trainer, name: str = "pretrain") -> ImageModel:
    """(iii) G learns the domain from D_L: 11."""
    images = pretraining_images(pools, settings.unlabelled)
    return trainer.generator(name, new_generator(settings, images.spec), images, settings.pretrain_steps, settings)


def finetune(g: ImageModel, d_low: Pool, settings: Generator, trainer: Trainer, name: str = "finetune") -> ImageModel:
    """(iii) A copy of G leans towards D_REF^LOW: 12."""
    return trainer.generator(name, copy.deepcopy(g), d_low, settings.finetune_steps, settings)


def generate(g: ImageModel, k: int, trainer: Trainer) -> Pool:
    """(iii) X_synth[:K], without labels: 13."""
    return synthesise(g, k, trainer.config.generator.seed, trainer.device)
