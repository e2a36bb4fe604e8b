"""Gathering what a fold's report shows from the outputs of the other stages."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from torch import Tensor

from cgda.data.pools import Pool
from cgda.evaluation.predictions import Predictions
from cgda.evaluation.samples import sample_quality
from cgda.experiment.arms import RECIPE_ARMS
from cgda.experiment.pools import pretraining_images, split_training
from cgda.inference.large_frames import displayable_in_bands
from cgda.pipeline.dvc.stage import Stage
from cgda.pipeline.frames import Frames
from cgda.pipeline.guidance import hard_pool, read_gamma, reference_model, sampled
from cgda.pipeline.model_results import OUTCOMES, predictions_of
from cgda.pipeline.trials import reference_pool
from cgda.recipe.features import quick_encoder
from cgda.report.evidence import Evidence, Generated, Picture, Scene
from cgda.report.model_pictures import model_pictures
from cgda.storage import read_json
from cgda.training.inference import over_pool

Lens = Callable[[Tensor], Tensor]  # from images to their features
SAMPLES, SCENES = 256, 4
MAPPED = {"labelled": 240, "hard": 80, "unlabelled": 140, "synthetic": 140}  # t-SNE's points


def gather(stage: Stage) -> Evidence:
    details = read_json(stage.input("evaluate") / "details.json")
    training, hard = Pool.open(stage.input("crops", "training")), hard_pool(stage)
    pools, reference = split_training(training), pd.read_parquet(stage.input("hard_set") / "reference.parquet")
    network, rebuilt = reference_model(stage).network, stage.input("reconstructions") / "images"
    pretrained_on = pretraining_images(pools, stage.config.generator.unlabelled)
    unseen = reference_pool(stage)[~reference.hard.to_numpy()]
    generated = _generated(
        stage, hard, pretrained_on, unseen, network.features, bool(RECIPE_ARMS & details["arms"].keys())
    )
    sets = {
        "labelled": pools["d_l"],
        "hard": hard,
        "unlabelled": None if pools["d_u"] is pools["d_l"] else pools["d_u"],
        "synthetic": generated.guided if generated else None,
    }
    mapped = {name: pool.sample(MAPPED[name]) for name, pool in sets.items() if pool}
    with np.load(stage.input("evaluate") / "test_logits.npz") as logits:
        return Evidence(
            details=details,
            logits=dict(logits),
            labels=Pool.open(stage.input("crops", "test")).labels,
            reference=reference,
            gamma=read_gamma(stage),
            features={name: _features(stage, network.features, pool) for name, pool in mapped.items()},
            feature_labels=mapped["labelled"].labels,
            scenes=[] if details["whole_images"] else _scenes(stage, training),
            hard=hard,
            generated=generated,
            reconstructions=Pool.open(rebuilt) if rebuilt.is_dir() else None,
        )


def delivered_model(stage: Stage, evidence: Evidence) -> tuple[Predictions | None, dict[str, list[Picture]]]:
    """Its answers on the test crops, and its pictures."""
    if not (arm := evidence.details["delivered"]):
        return None, {}
    test, file = Pool.open(stage.input("crops", "test")), stage.input("evaluate", OUTCOMES)
    predictions, outcomes = predictions_of(test, evidence.logits[arm]), pd.read_parquet(file) if file.exists() else None
    read = partial(Frames.load(stage.input("partition", "test")).read, config=stage.config)
    return predictions, model_pictures(predictions, outcomes, read, partial(displayable_in_bands, spec=test.spec))


def _generated(
    stage: Stage, hard: Pool, pretrained_on: Pool, unseen: Pool, reference_lens: Lens, has_recipe: bool
) -> Generated | None:
    """Realism is judged by the recipe's pretrained network, where that has been downloaded anyway."""
    guided = sampled(stage, "finetune", SAMPLES)
    unguided = guided and sampled(stage, "pretrain", SAMPLES)
    if not (guided and unguided):
        return None
    encoder = quick_encoder(stage.config.recommended, stage.device) if has_recipe else None
    judge = f"a frozen, pretrained {encoder.spec.backbone}" if encoder else "the reference model"
    features = partial(_features, stage, encoder or reference_lens)
    quality = sample_quality(guided, unguided, hard, pretrained_on, unseen, features)
    return Generated(guided, unguided, hard + pretrained_on, quality, judge)


def _features(stage: Stage, lens: Lens, pool: Pool) -> np.ndarray:
    return over_pool(lambda crops: lens(crops / 255), pool, stage.device)


def _scenes(stage: Stage, training: Pool) -> list[Scene]:
    """Frames spread evenly over those with ground truth, so that they span the ranges."""
    frames, boxes = Frames.load(stage.input("partition") / "labelled"), training.index
    names = frames.boxes.image.drop_duplicates().sort_values()
    chosen = names.iloc[np.unique(np.linspace(0, len(names) - 1, SCENES).astype(int))]
    return [
        Scene(name, displayable_in_bands(pixels, training.spec), boxes[boxes.image == name])
        for name, pixels in zip(chosen, frames.read(chosen, stage.config), strict=True)
    ]
