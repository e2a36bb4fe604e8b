"""Running one stage of dvc.yaml, so that its outputs appear whole or not at all."""

import pkgutil
import shutil
import time
from pathlib import Path

from filelock import FileLock

from cgda.errors import CgdaError
from cgda.pipeline.dvc import outputs
from cgda.pipeline.dvc.declarations import declarations
from cgda.pipeline.dvc.parameters import SEEN_BY_ALL, current_config, restricted, values_of
from cgda.pipeline.dvc.stage import Stage
from cgda.pipeline.layout import PLAN, PRIVATE
from cgda.pipeline.time_spent import add_seconds
from cgda.progress import console, working
from cgda.storage import read_json, write_json

PLAN_OF_PLAN = {"needed": True, "function": "cgda.pipeline.stages.plan:plan", "params": {}}
BOOKKEEPING = ("plan", "publish")


def run_stage(name: str, fold: str) -> None:
    declared, config = declarations(fold).get(name), current_config()
    if declared is None or (fold and fold not in config.folds):
        raise CgdaError(f"There is no stage {name}{fold and '@'}{fold}. `dvc stage list` shows them.")
    plan = PLAN_OF_PLAN if name == "plan" else read_json(PLAN / f"{name}.json")
    if plan["needed"] and plan["params"] != values_of(config, declared.params):
        raise CgdaError(f"params.yaml has changed since the stage plan ran, before {name}. Run the pipeline again.")
    visible = config if name in BOOKKEEPING else restricted(config, [*declared.params, *SEEN_BY_ALL])
    stage = Stage(name, fold, visible, declared, plan)
    with FileLock(PRIVATE / "locks" / stage.title):
        shutil.rmtree(stage.unfinished, ignore_errors=True)
        try:
            if plan["needed"]:
                _call(stage)
            for output in declared.outs:
                _put_in_place(stage, output)
        finally:
            shutil.rmtree(stage.unfinished, ignore_errors=True)
        stage.drop_unused()


def _call(stage: Stage) -> None:
    started, announced = time.monotonic(), stage.name not in BOOKKEEPING
    if announced:
        console.print(stage.title, style="bold")
    with working(stage.title):
        pkgutil.resolve_name(stage.plan["function"])(stage)
    if announced:
        add_seconds(stage.fold, time.monotonic() - started)


def _put_in_place(stage: Stage, output: Path) -> None:
    finished = stage.unfinished / output
    if output in stage.declared.persistent and output.is_file() and not finished.exists():
        return  # the stage keeps this file up to date itself
    if not finished.is_file() and not outputs.files_in(finished):
        write_json(finished / "unused.json", "params.yaml asks for nothing here")
    if finished.is_dir() and output in stage.declared.persistent:
        outputs.replace_own_files(finished, output)
    else:
        outputs.replace(finished, output)
