"""Finding D_REF^LOW with the reference model, and the arms that use real reference samples."""

from dataclasses import replace

import numpy as np

from cgda.algorithm import softmax_filter
from cgda.pipeline.dvc.stage import Stage
from cgda.pipeline.guidance import hard_pool, read_gamma, reference_model
from cgda.pipeline.trials import crop_pools, reference_pool, run_planned_arms
from cgda.progress import console
from cgda.selection.brace import brace_utility
from cgda.storage import write_json


def hard_set(stage: Stage) -> None:
    reference = reference_pool(stage)
    gamma, confidence, errors, hard = softmax_filter(reference_model(stage), reference, stage.config.hard.gamma)
    scored = replace(reference, index=reference.index.assign(top_probability=confidence, error=errors, hard=hard))
    scored[hard].save(stage.out / "hard")
    scored.index.drop(columns="row").to_parquet(stage.out / "reference.parquet", index=False)
    write_json(stage.out / "selection.json", {"gamma": gamma, "errors": int(errors.sum()), "hard": int(hard.sum())})
    console.print(
        f"  γ = {gamma:.4f}: {hard.sum()} of {len(hard)} reference crops are hard, {errors.sum()} of them errors"
    )


def selections(stage: Stage) -> None:
    reference, hard = reference_pool(stage), hard_pool(stage)
    chosen = {
        "hard": hard,
        "errors": hard[hard.index.error.to_numpy()],
        "random": reference.sample(len(hard), stage.config.split.seed + stage.config.train.seeds[0]),
    }
    if "brace" in stage.plan["arms"]:
        utility = brace_utility(reference_model(stage).network, reference)
        chosen["brace"] = reference[np.sort(np.argsort(-utility, kind="stable")[: len(hard)])]
    pools = {name: pool or None for name, pool in chosen.items()}
    run_planned_arms(stage, {**crop_pools(stage), **pools}, gamma=read_gamma(stage))
