"""What dvc.yaml declares of each stage, and what dvc.lock records.

These are read with a YAML library, since DVC's own loader would cost every stage a large part of a second.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from cgda.errors import CgdaError

PIPELINE, LOCK = Path("dvc.yaml"), Path("dvc.lock")
PIPELINE_FORMAT = 2
COMMAND = "-m cgda stage "


@dataclass(frozen=True)
class Declaration:
    deps: tuple[Path, ...] = ()
    outs: tuple[Path, ...] = ()
    persistent: tuple[Path, ...] = ()  # the outputs that DVC does not delete before the stage runs
    params: tuple[str, ...] = ()
    when: str | None = None  # a key that must be set, or `read`: another optional stage that runs must depend on it
    unless: str | None = None  # a key that must not be set


def declarations(fold: str = "") -> dict[str, Declaration]:
    """cgda's stages, with this fold's paths. Stages that the user has added are DVC's business alone."""
    stages = read_yaml(PIPELINE)["stages"]
    if (found := pipeline_format(stages)) != PIPELINE_FORMAT:
        older = "an earlier cgda. Run `cgda run` once: it upgrades the workspace, and keeps your results and edits."
        raise CgdaError(
            "This workspace was made by " + (older if found < PIPELINE_FORMAT else "a later cgda. Upgrade.")
        )
    bodies = {name: stage.get("do", stage) for name, stage in stages.items()}
    return {name: _declaration(body, fold) for name, body in bodies.items() if f"{COMMAND}{name}" in str(body["cmd"])}


def pipeline_format(stages: dict[str, Any]) -> int:
    return stages.get("plan", {}).get("meta", {}).get("format", 1)


def recorded_hashes() -> dict[str, str]:
    """DVC's hash of each output, by its path."""
    stages = read_yaml(LOCK)["stages"].values()
    return {out["path"]: out.get("md5", "") for stage in stages for out in stage.get("outs", ())}


def read_yaml(path: Path) -> Any:
    return yaml.load(path.read_bytes(), yaml.CSafeLoader)


def _declaration(body: dict[str, Any], fold: str) -> Declaration:
    def paths(*kinds: str) -> dict[Path, dict[str, Any]]:
        entries: list[Any] = [
            {entry: {}} if isinstance(entry, str) else entry for kind in kinds for entry in body.get(kind, ())
        ]
        return {Path(path.replace("${key}", fold)): options for entry in entries for path, options in entry.items()}

    outs, meta = paths("outs", "metrics", "plots"), body.get("meta", {})
    persistent = tuple(path for path, options in outs.items() if options.get("persist"))
    params = tuple(meta.get("params", ()))
    return Declaration(tuple(paths("deps")), tuple(outs), persistent, params, meta.get("when"), meta.get("unless"))
