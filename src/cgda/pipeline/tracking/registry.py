from pathlib import Path

from cgda.pipeline.tracking.store import Store


def register_model(store: Store, run: str, model: Path, fold: str) -> None:
    pass
