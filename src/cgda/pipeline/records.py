"""What one training run did. It lives in a file, so that MLflow can be told again when DVC skips the stage."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from cgda.storage import read_json, write_json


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

    @property
    def folder(self) -> Path:
        """Below its stage's output."""
        return Path(self.name.replace(" ", "_"), f"seed{self.seed}")

    def save(self, output: Path) -> None:
        write_json(output / self.folder / "run.json", asdict(self))

    def keep_results(self, folder: Path) -> None:
        """Call this last: it marks the folder as whole."""
        write_json(folder / "run.json", {"history": self.history, "validation": self.validation, "fault": self.fault})

    def take_results(self, folder: Path) -> bool:
        """Take the results kept in the folder, if it has any."""
        if whole := (folder / "run.json").exists():
            vars(self).update(read_json(folder / "run.json"))
        return whole


def read_records(output: Path) -> list[RunRecord]:
    """DVC empties an output before its stage runs, so none of these is left from other parameters."""
    return [RunRecord(**read_json(file)) for file in sorted(output.glob("*/seed*/run.json"))]
