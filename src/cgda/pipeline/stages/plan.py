"""A small file for each stage: is it needed, and with which arms, parameters, named files and code?

A stage depends on its own file, so a change reruns only the stages that it touches. This is the one stage that always
runs, since DVC takes a second to record each.
"""

from collections.abc import Iterator
from typing import Any

from cgda.config.schema import Config
from cgda.experiment.arms import ARMS, arms_to_run
from cgda.pipeline.dvc.code import code_hash, functions_in
from cgda.pipeline.dvc.declarations import Declaration, declarations
from cgda.pipeline.dvc.kept import adopt_outputs
from cgda.pipeline.dvc.parameters import values_of
from cgda.pipeline.dvc.stage import Stage
from cgda.pipeline.layout import WORK
from cgda.pipeline.named_files import DATASET_KEYS, check_paths, file_hashes
from cgda.pipeline.ray.cluster import cluster_address
from cgda.pipeline.tracking.receipt import STATE, drop_stale_receipt
from cgda.storage import digest, write_json


def plan(stage: Stage) -> None:
    config = stage.config
    check_paths(config)
    cluster_address(config)  # a cluster that is down should stop the run now, not after the detector
    plans = plan_stages(config, declarations())
    for name, entry in plans.items():
        write_json(stage.out / f"{name}.json", entry)
    # A dataset's listing holds its files' times, which tell nothing of a result.
    code = [(entry.get("code"), entry.get("arms")) for entry in plans.values()]
    files = {key: value for entry in plans.values() for key, value in entry.get("files", {}).items()}
    rest = digest([code, {key: value for key, value in files.items() if key not in DATASET_KEYS}])
    write_json(stage.out / STATE.name, {"params": config.model_dump(mode="json"), "code_and_files": rest})
    drop_stale_receipt(config)
    adopt_outputs()


def plan_stages(config: Config, stages: dict[str, Declaration]) -> dict[str, dict[str, Any]]:
    arms = arms_to_run(config)
    needed, files, functions = _needed(config, stages, arms), file_hashes(config), functions_in(__package__)
    plans: dict[str, dict[str, Any]] = {name: {"needed": False} for name in stages if name != "plan"}
    for name in needed & plans.keys():
        keys, function = stages[name].params, functions[name]
        values = values_of(config, keys)
        mentioned = set(_strings({key: value for key, value in values.items() if key != "arms"}))
        plans[name] = {
            "needed": True,
            "function": ":".join(function),
            "code": code_hash(function, mentioned),
            "arms": {arm: code_hash(function, {arm, *mentioned}) for arm in arms if ARMS[arm].stage == name},
            "params": values,
            "files": {key: hashes for key, hashes in files.items() if key in keys or key.partition(".")[0] in keys},
        }
    return plans


def _needed(config: Config, stages: dict[str, Declaration], arms: list[str]) -> set[str]:
    def is_set(key: str) -> bool:
        return bool(values_of(config, [key])[key])

    training, running = {arm.stage for arm in ARMS.values()}, {ARMS[arm].stage for arm in arms}
    needed, read = set(), set()
    for name, stage in reversed(stages.items()):  # so that readers come before what they read
        if stage.when:
            wanted = name in read if stage.when == "read" else is_set(stage.when)
        else:
            wanted = name in running or name not in training
        if wanted and not (stage.unless and is_set(stage.unless)):
            needed.add(name)
            if stage.when or name in training:
                read |= {path.parts[1] for path in stage.deps if path.is_relative_to(WORK)}
    return needed


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)
