"""The arms that train on generated images."""

from typing import cast

import numpy as np

from cgda import algorithm
from cgda.data.pools import Pool
from cgda.experiment.pools import Pools
from cgda.generators.base import ImageModel
from cgda.generators.fitted import FittedVAE
from cgda.generators.sampling import reconstruct, repeated, synthesise_labelled
from cgda.generators.vae import VAE
from cgda.pipeline.dvc.stage import Stage
from cgda.pipeline.guidance import (
    StageTrainer,
    guided_afresh,
    hard_pool,
    read_gamma,
    reference_model,
    sampled,
)
from cgda.pipeline.records import RunRecord, read_records
from cgda.pipeline.trials import Trial, crop_pools, load_model, run_planned_arms, run_trials


def semi_supervised(stage: Stage) -> None:
    folder, k = stage.input("synthetic", "synthetic"), stage.config.synthetic.k
    generated = {
        "synthetic": Pool.open(folder) if folder.is_dir() else None,
        "unguided": sampled(stage, "pretrain", k) if "unguided" in stage.plan["arms"] else None,
    }
    run_planned_arms(stage, {**crop_pools(stage), **generated}, gamma=read_gamma(stage))


def reconstructions(stage: Stage) -> None:
    """The RGB paper's reconstructions are a VAE's, whichever generator the other arms use."""
    pools, hard, rebuilt = crop_pools(stage), hard_pool(stage), None
    if hard:
        _, model = _own_generators(stage, "vae", pools, hard)
        rebuilt = reconstruct(cast(VAE, model), hard, stage.device)
        rebuilt.save(stage.out / "images")
    run_planned_arms(stage, {**pools, "reconstructions": rebuilt}, gamma=read_gamma(stage))


def conditional(stage: Stage) -> None:
    """Synthetic images that keep their class, as many as D_L has, beside their two controls. That takes an encoder."""
    pools, hard, settings = crop_pools(stage), hard_pool(stage), stage.config.generator
    before, after = _own_generators(stage, "vae_fitted" if settings.kind == "vae_fitted" else "vaegan", pools, hard)
    count = len(pools["d_l"])
    added = {"repeated": repeated(hard, count) if hard else None}
    for name, model, real in (("guided", after, hard), ("unguided", before, pools["d_l"])):
        fitted = cast(FittedVAE | None, model)
        added[name] = synthesise_labelled(fitted, real, count, settings.seed, stage.device) if fitted else None
    run_planned_arms(stage, {**pools, **added}, gamma=read_gamma(stage))


def _own_generators(stage: Stage, kind: str, pools: Pools, hard: Pool) -> tuple[ImageModel, ImageModel | None]:
    """Of this kind, before and after fine-tuning."""
    settings, trainer = stage.config.generator.model_copy(update={"kind": kind}), StageTrainer(stage)
    before = algorithm.pretrain(pools, settings, trainer, f"pretrain for {stage.name}")
    return before, algorithm.finetune(before, hard, settings, trainer, f"finetune for {stage.name}") if hard else None


def iterations(stage: Stage) -> None:
    """Each iteration's model is the next one's reference, and a fresh classifier is trained."""
    pools, settings = crop_pools(stage), stage.config.iterations
    previous = [record for record in read_records(stage.input("semi_supervised")) if record.name == "cgda"]
    if not previous:
        run_planned_arms(stage, {**pools, "synthetic": None})
        return
    c_base = reference_model(stage, "semi_supervised", "cgda")
    for iteration in range(2, settings.count + 1):
        name = f"cgda_iter{iteration}"
        images, gamma = guided_afresh(stage, name, c_base, stage.config.hard.gamma)
        records = run_trials(
            stage, [Trial("cgda", {**pools, "synthetic": images}, {"arm": name, "gamma": gamma}, name)]
        )
        if not records or records[0].fault == "diverged" or (settings.stop_early and _auc(records) <= _auc(previous)):
            return
        c_base, previous = load_model(stage, stage.out, records[0]), records


def _auc(records: list[RunRecord]) -> float:
    return float(np.mean([record.validation["auc"] for record in records]))
