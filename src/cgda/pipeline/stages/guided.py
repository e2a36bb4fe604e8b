"""The arms that train on generated images."""

import numpy as np

from cgda import algorithm
from cgda.data.pools import Pool
from cgda.generators.sampling import repeated, synthesise_labelled
from cgda.pipeline.dvc.stage import Stage
from cgda.pipeline.guidance import (
    StageTrainer,
    guided_afresh,
    hard_pool,
    load_generator,
    read_gamma,
    reference_model,
    sampled,
)
from cgda.pipeline.records import RunRecord, read_records
from cgda.pipeline.trials import Trial, crop_pools, load_model, run_planned_arms, run_trials
from cgda.training.inference import over_pool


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
        settings = stage.config.generator.model_copy(update={"kind": "vae"})
        trainer = StageTrainer(stage)
        model = algorithm.pretrain(pools["d_l"], settings, trainer, "pretrain for reconstructions")
        model = algorithm.finetune(model, hard, settings, trainer, "finetune for reconstructions")
        rebuilt = Pool.of(hard.spec, over_pool(model.reconstruct, hard, stage.device), "reconstruction", hard.labels)
        rebuilt.save(stage.out / "images")
    run_planned_arms(stage, {**pools, "reconstructions": rebuilt}, gamma=read_gamma(stage))


def conditional(stage: Stage) -> None:
    """Synthetic images that keep their class, as many as D_L has, beside their two controls."""
    pools, hard = crop_pools(stage), hard_pool(stage)
    count, seed = len(pools["d_l"]), stage.config.generator.seed
    added = {"repeated": repeated(hard, count) if hard else None}
    for name, source, real in (("guided", "finetune", hard), ("unguided", "pretrain", pools["d_l"])):
        model = load_generator(stage.input(source))
        added[name] = synthesise_labelled(model, real, count, seed, stage.device) if model else None
    run_planned_arms(stage, {**pools, **added}, gamma=read_gamma(stage))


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
