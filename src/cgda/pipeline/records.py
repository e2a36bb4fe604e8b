"""What one training run did. It lives in a file, so that MLflow can be told again when DVC skips the stage."""

import shutil
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from cgda.storage import read_json, write_json

RESULTS = ("history", "validation", "fault")


@dataclass
class RunRecord:
    name: str
    stage: str
    seed: int
    key: str
    params: dict[str, Any]
    inputs: dict[str, str]
    history: list[tuple[int, dict[str, float]]] = field(default_factory=list)
    validation: dict[str, float] = field(default_factory=dict)
    fault: str | None = None  # "diverged" or "collapsed"
    kept: str | None = None  # the name under which a copy of this run's folder outlives its stage

    @property
    def folder(self) -> Path:
        """Below its stage's output."""
        return Path(self.name.replace(" ", "_"), f"seed{self.seed}")

    def save(self, output: Path) -> None:
        write_json(output / self.folder / "run.json", asdict(self))

    def save_with(self, kept: Path, output: Path) -> None:
        """Save the record together with a copy of its kept network."""
        shutil.copytree(kept, output / self.folder)
        self.kept = kept.name
        self.save(output)

    def keep_results(self, folder: Path) -> None:
        """Call this last: it marks the folder as whole."""
        write_json(folder / "run.json", {name: getattr(self, name) for name in RESULTS})

    def take_results(self, folder: Path) -> bool:
        """Take the results kept in the folder, if it has any."""
        if whole := (folder / "run.json").exists():
            stored = read_json(folder / "run.json")
            vars(self).update({name: stored[name] for name in RESULTS})
        return whole


def read_records(output: Path) -> list[RunRecord]:
    """DVC empties an output before its stage runs, so none of these is left from other parameters."""
    return [RunRecord(**read_json(file)) for file in sorted(output.glob("*/seed*/run.json"))]
