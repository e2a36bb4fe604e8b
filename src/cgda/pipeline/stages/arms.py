"""The arms that need no guidance."""

from cgda.pipeline.dvc.stage import Stage
from cgda.pipeline.trials import crop_pools, reference_pool, run_planned_arms


def supervised(stage: Stage) -> None:
    run_planned_arms(stage, crop_pools(stage))


def controls(stage: Stage) -> None:
    run_planned_arms(stage, crop_pools(stage) | {"reference": reference_pool(stage)})
