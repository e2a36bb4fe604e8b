"""What a stage's function is handed: its declared parameters and inputs, and places to write."""

import shutil
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cgda.config.schema import Config
from cgda.pipeline.dvc import kept
from cgda.pipeline.dvc.declarations import Declaration, recorded_hashes
from cgda.pipeline.layout import PLAN, PRIVATE, WORK
from cgda.pipeline.records import RunRecord
from cgda.progress import console
from cgda.storage import digest

if TYPE_CHECKING:
    import torch


@dataclass(frozen=True, eq=False)
class Stage:
    name: str
    fold: str
    config: Config
    declared: Declaration = field(default_factory=lambda: Declaration(deps=(WORK,)))
    plan: dict[str, Any] = field(default_factory=dict)
    kept_in_use: set[Path] = field(default_factory=set)

    @property
    def title(self) -> str:
        return f"{self.name}@{self.fold}" if self.fold else self.name

    def input(self, stage: str, *parts: str) -> Path:
        """Another stage's output for this fold, or a part of it."""
        return self.reading(WORK.joinpath(stage, self.fold, *parts))

    def reading(self, path: Path) -> Path:
        if not any(path.is_relative_to(dependency) for dependency in self.declared.deps):
            raise LookupError(f"{self.name} reads {path}, which is not among its deps in dvc.yaml")
        return path

    @property
    def out(self) -> Path:
        """Where to write this stage's own folder."""
        return self.staged(WORK / self.name / self.fold)

    @property
    def unfinished(self) -> Path:
        return PRIVATE / "unfinished" / self.title

    def staged(self, output: Path) -> Path:
        """The folder to write in place of `output`. It is moved there once the stage has succeeded."""
        folder = self.unfinished / output
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    @cached_property
    def device(self) -> "torch.device":
        from cgda.training.devices import resolve_device

        device = resolve_device(self.config.device)
        console.print(f"  device={device.type}", style="dim")
        return device

    @cached_property
    def input_hashes(self) -> dict[str, str]:
        """DVC's hash of each output that the stage reads, or reads a part of."""
        deps = [path for path in self.declared.deps if not path.is_relative_to(PLAN)]
        return {out: md5 for out, md5 in recorded_hashes().items() if any(path.is_relative_to(out) for path in deps)}

    @cached_property
    def key(self) -> str:
        """A hash of the stage's parameters, inputs and code."""
        return digest([self.title, self.plan, self.input_hashes, self.device.type])

    @cached_property
    def checkpoints(self) -> Path:
        """A folder that outlives a killed run, for exactly these parameters, inputs and code."""
        folder = PRIVATE / "checkpoints" / self.title / self.key
        for other in folder.parent.glob("*"):
            if other != folder:
                shutil.rmtree(other)
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def kept(self, what: Any, arm: str = "") -> Path:
        """Where one trained network outlives the stage, so that running it again for another arm does not repeat it.

        `what` must tell the network's settings and data. The code, named files and device are added here.
        """
        import torch

        code = self.plan["arms"].get(arm, self.plan["code"])
        folder = self._kept_folder / digest([what, code, self.plan["files"], self.device.type, torch.__version__])
        self.kept_in_use.add(folder)
        return folder

    def drop_unused(self) -> None:
        """After success: the checkpoints, and what was kept for earlier runs and not needed by this one."""
        shutil.rmtree(PRIVATE / "checkpoints" / self.title, ignore_errors=True)
        if self.kept_in_use:
            kept.keep_only(self.title, self.key, self.kept_in_use)
        else:
            shutil.rmtree(kept.KEPT / self.title, ignore_errors=True)

    def record(self, name: str, seed: int, settings: dict[str, Any]) -> RunRecord:
        facts = {"fold": self.fold, "stage": self.name, "seed": seed, "device": self.device.type}
        return RunRecord(name, self.name, seed, f"{self.key}/{name}/{seed}", facts | settings, self.input_hashes)

    @cached_property
    def _kept_folder(self) -> Path:
        return kept.open_for(self.title, self.key)
