"""Running one stage of dvc.yaml: its inputs, its checkpoints, and outputs that appear whole or not at all."""

import importlib
import os
import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml
from filelock import FileLock

from cgda.config import params
from cgda.config.schema import Config
from cgda.errors import CgdaError
from cgda.pipeline.layout import PARAMS, PRIVATE, WORK
from cgda.pipeline.records import RunRecord
from cgda.pipeline.stages import STAGES
from cgda.progress import console
from cgda.storage import digest, read_json, write_json

if TYPE_CHECKING:
    import torch

    from cgda.pipeline.tracking import Tracker


@dataclass(frozen=True)
class Stage:
    name: str
    fold: str
    config: Config

    @property
    def title(self) -> str:
        return f"{self.name}@{self.fold}" if self.fold else self.name

    def input(self, stage: str) -> Path:
        """Another stage's output for this fold."""
        return WORK / stage / self.fold

    @property
    def out(self) -> Path:
        """Where to write this stage's own folder."""
        return self.staged(self.input(self.name))

    @property
    def unfinished(self) -> Path:
        return PRIVATE / "unfinished" / self.title

    def staged(self, output: Path) -> Path:
        """The folder to write in place of `output`. It is moved there once the stage has succeeded."""
        folder = self.unfinished / output
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    @cached_property
    def plan(self) -> dict[str, Any]:
        file = WORK / "plan" / f"{self.name}.json"
        return read_json(file) if file in self.declared("deps") else {"needed": True}

    @cached_property
    def device(self) -> "torch.device":
        from cgda.training.devices import resolve_device

        device = resolve_device(self.config.device)
        console.print(f"  device={device.type}", style="dim")
        return device

    @cached_property
    def tracker(self) -> "Tracker":
        from cgda.pipeline.tracking import Tracker

        return Tracker(self.config, self.fold)

    @cached_property
    def input_hashes(self) -> dict[str, str]:
        """DVC's hash of each dependency, which the stage that made it has just recorded."""
        recorded = recorded_hashes()
        return {path.as_posix(): recorded[path.as_posix()] for path in self.declared("deps")}

    @cached_property
    def key(self) -> str:
        """A hash of the stage's parameters, inputs and code."""
        return digest([self.title, self.own_params(self.config), self.input_hashes, self.device.type])

    def own_params(self, config: Config) -> list[Any]:
        values = config.model_dump(mode="json")
        values |= dict(params.flatten(values))
        return [values.get(key) for key in self._entries("params")]

    @cached_property
    def checkpoints(self) -> Path:
        """A folder that outlives a killed run, for exactly these parameters, inputs and code."""
        folder = PRIVATE / "checkpoints" / self.title / self.key
        for other in folder.parent.glob("*"):
            if other != folder:
                shutil.rmtree(other)
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def record(self, name: str, seed: int, settings: dict[str, Any]) -> RunRecord:
        facts = {"fold": self.fold, "stage": self.name, "seed": seed, "device": self.device.type}
        return RunRecord(name, self.name, seed, f"{self.key}/{name}/{seed}", facts | settings, self.input_hashes)

    def declared(self, *kinds: str) -> list[Path]:
        return [Path(entry) for kind in kinds for entry in self._entries(kind)]

    def _entries(self, kind: str) -> list[str]:
        entries = [entry if isinstance(entry, str) else next(iter(entry)) for entry in self._definition.get(kind, ())]
        return [entry.replace("${key}", self.fold) for entry in entries]

    @cached_property
    def _definition(self) -> dict[str, Any]:
        definition = read_yaml(Path("dvc.yaml"))["stages"][self.name]
        return definition.get("do", definition)


def run_stage(name: str, fold: str) -> None:
    stage = Stage(name, fold, params.load(PARAMS))
    if name not in STAGES or (fold and fold not in stage.config.folds):
        raise CgdaError(f"There is no stage {stage.title}. `dvc stage list` shows them.")
    with FileLock(PRIVATE / "locks" / stage.title):
        shutil.rmtree(stage.unfinished, ignore_errors=True)
        try:
            _run(stage)
        finally:
            shutil.rmtree(stage.unfinished, ignore_errors=True)
        shutil.rmtree(PRIVATE / "checkpoints" / stage.title, ignore_errors=True)


def _run(stage: Stage) -> None:
    if stage.plan["needed"]:
        if stage.name not in ("plan", "publish"):
            console.print(stage.title, style="bold")
        getattr(importlib.import_module(f"cgda.pipeline.stages.{STAGES[stage.name]}"), stage.name)(stage)
    # DVC reads the parameters again after the command, and would file this result under the new ones.
    if stage.own_params(stage.config) and stage.own_params(params.load(PARAMS)) != stage.own_params(stage.config):
        raise CgdaError(f"params.yaml was changed while {stage.title} ran. Run the same command again.")
    for output in stage.declared("outs", "metrics", "plots"):
        written = stage.unfinished / output
        if not written.exists() or _is_empty(written):
            write_json(written / "unused.json", "params.yaml asks for nothing here")
        _replace(written, output)


def _is_empty(path: Path) -> bool:
    return path.is_dir() and not any(files for _, _, files in os.walk(path))


def _replace(finished: Path, output: Path) -> None:
    shutil.rmtree(output, ignore_errors=True)
    output.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(finished, output)


def recorded_hashes() -> dict[str, str]:
    """DVC's hash of each output, by its path."""
    stages = read_yaml(Path("dvc.lock"))["stages"].values()
    return {out["path"]: out.get("md5", "") for stage in stages for out in stage.get("outs", ())}


def read_yaml(path: Path) -> Any:
    return yaml.load(path.read_bytes(), yaml.CSafeLoader)
