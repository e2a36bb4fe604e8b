"""The time that each fold's stages have taken since MLflow was last told."""

from cgda.pipeline.layout import PRIVATE
from cgda.storage import read_json, write_json

FILE = PRIVATE / "seconds.json"


def add_seconds(fold: str, seconds: float) -> None:
    spent = _spent()
    write_json(FILE, spent | {fold: spent.get(fold, 0) + seconds})


def take_seconds(fold: str) -> float:
    """The stages that the folds share count towards the first fold to ask."""
    spent = _spent()
    seconds = spent.pop(fold, 0) + spent.pop("", 0)
    write_json(FILE, spent)
    return seconds


def _spent() -> dict[str, float]:
    return read_json(FILE) if FILE.exists() else {}
