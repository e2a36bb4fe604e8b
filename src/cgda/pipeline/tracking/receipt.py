"""Knowing that MLflow is up to date without importing it, which takes seconds."""

import os

from cgda.config.schema import Config
from cgda.pipeline.layout import PLAN, WORK
from cgda.pipeline.tracking.database import DATABASE, home, workspace_id
from cgda.storage import digest, read_json

RECEIPT = WORK / "publish" / "receipt.json"
STATE = PLAN / "state.json"  # the whole run's parameters, and a hash of its code and named files


def store_state(config: Config) -> str | None:
    """A hash that changes with the workspace's own database. None for any other store, which must be asked."""
    if "MLFLOW_TRACKING_URI" in os.environ or not (home() / DATABASE).exists():
        return None
    status = (home() / DATABASE).stat()
    choices = [os.environ.get(f"MLFLOW_{name}") for name in ("RUN_ID", "EXPERIMENT_NAME", "EXPERIMENT_ID")]
    return digest([status.st_size, status.st_mtime_ns, workspace_id(), choices, config.model_dump(mode="json")])


def drop_stale_receipt(config: Config) -> None:
    """The receipt is the publish stage's output, so DVC runs that stage when it is gone."""
    state = store_state(config)
    if RECEIPT.exists() and (state is None or read_json(RECEIPT) != state):
        RECEIPT.unlink()
