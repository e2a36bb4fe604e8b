"""Where things lie in a workspace. Paths are relative, since stages run in the workspace."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cgda.config.schema import Config

PARAMS = Path("params.yaml")
SOURCE = Path("data/source")
WORK = Path("work")
PLAN = WORK / "plan"
MODELS = Path("models")
REPORTS = Path("reports")
PRIVATE = Path(".cgda")  # checkpoints, locks and unfinished outputs, which DVC must not delete
OUTPUTS = (SOURCE, WORK, MODELS, REPORTS, PRIVATE)
PATH_KEYS = (
    "data.path",
    "data.unlabelled",
    "data.corrections",
    "source.location",
    "split.file",
    "detector.model",
    "detector.detections",
    "train.weights",
    "recommended.weights",
    "recommended.frozen",
)
EXTRA = "<unlabelled>/"  # before the names of the images in data.unlabelled


def dataset_path(config: "Config") -> Path:
    return Path(config.data.path).expanduser() if config.data.path else SOURCE


def detections_path(config: "Config", fold: str) -> Path | None:
    name = config.detector.detections
    return Path(name.replace("{fold}", fold)).expanduser() if name else None


def user_path(name: str) -> Path:
    return Path(name).expanduser()
