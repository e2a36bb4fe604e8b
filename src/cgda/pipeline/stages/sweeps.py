"""Sweeps over K, γ and β. Each point is a run of its own for each seed."""

from typing import Any

from cgda.config.schema import Config
from cgda.experiment.pools import Pools
from cgda.pipeline.dvc.stage import Stage
from cgda.pipeline.guidance import guided_afresh, read_gamma, reference_model, sampled
from cgda.pipeline.trials import Trial, crop_pools, run_trials


def sweep_k(stage: Stage) -> None:
    sweeps, pools, gamma = stage.config.sweeps, crop_pools(stage), read_gamma(stage)
    images = sampled(stage, "finetune", max(sweeps.k))
    points = [
        _point(arm, "k", k, {**pools, "synthetic": images and images[:k]}, gamma=gamma)
        for arm in dict.fromkeys(sweeps.k_arms)
        for k in dict.fromkeys(sweeps.k)
    ]
    run_trials(stage, points)


def sweep_gamma(stage: Stage) -> None:
    pools, c_base, points = crop_pools(stage), reference_model(stage), []
    for setting in dict.fromkeys(stage.config.sweeps.gamma):
        images, gamma = guided_afresh(stage, f"gamma={setting}", c_base, setting)
        points.append(_point("cgda", "gamma", setting, {**pools, "synthetic": images}, gamma=gamma))
    run_trials(stage, points)


def sweep_beta(stage: Stage) -> None:
    config, pools, points = stage.config, crop_pools(stage), []
    for beta in dict.fromkeys(config.sweeps.beta):
        changed = config.model_copy(update={"losses": config.losses.model_copy(update={"beta": beta})})
        points.append(_point("mixmatch", "beta", beta, pools, changed))
    run_trials(stage, points)


def _point(arm: str, sweep: str, value: Any, pools: Pools, config: Config | None = None, **facts: Any) -> Trial:
    return Trial(arm, pools, {"sweep": sweep, "point": value, **facts}, f"{arm} {sweep}={value}", config)
