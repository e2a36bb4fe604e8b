"""The workspace's own MLflow database: where it is, making it, and mending its paths after a move."""

import os
import socket
import sqlite3
from contextlib import chdir, closing
from pathlib import Path

from cgda.pipeline.layout import PRIVATE
from cgda.storage import digest, replacing

DATABASE, ARTIFACTS = Path("mlflow.db"), "mlruns"
# MLflow stores absolute paths in these, and has no call that changes them.
PATH_COLUMNS = {
    "experiments": "artifact_location",
    "runs": "artifact_uri",
    "logged_models": "artifact_location",
    "model_versions": "storage_location",
}


def home() -> Path:
    """The workspace. `dvc exp run --temp` and `--queue` run in a copy of it, which they then delete."""
    root = Path(os.environ.get("DVC_ROOT", ".")).resolve()
    return root if Path.cwd().is_relative_to(root / ".dvc" / "tmp") else Path.cwd()


def tracking_uri() -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{home() / DATABASE}"


def is_own(uri: str) -> bool:
    return uri.startswith("sqlite:///") and Path(uri.removeprefix("sqlite:///")).resolve() == home() / DATABASE


def workspace_id() -> str:
    return digest([socket.gethostname(), str(home())])


def prepare() -> None:
    """Make the database if there is none, and point it at the workspace's present place."""
    with chdir(home()):
        if not DATABASE.exists():
            _create()
        _follow_move()


def _create() -> None:
    """Build it aside: SQLite's migrations are not atomic, so a kill would leave a database that never opens."""
    from mlflow import MlflowClient

    with replacing(PRIVATE / "new.db") as partial:
        client = MlflowClient(f"sqlite:///{partial.absolute()}")
        # The tag opens the UI on training runs rather than on traces.
        client.set_experiment_tag("0", "mlflow.experimentKind", "custom_model_development")
    (PRIVATE / "new.db").replace(DATABASE)


def _follow_move() -> None:
    with closing(sqlite3.connect(DATABASE, timeout=60)) as database, database:
        (location,) = database.execute("SELECT artifact_location FROM experiments WHERE experiment_id = 0").fetchone()
        old, new = location.removesuffix("0"), f"{Path.cwd() / ARTIFACTS}/"
        # A database that was made from another folder has had its artifacts there all along.
        made_elsewhere = (
            Path(old).exists() and not Path(ARTIFACTS).exists() and not (Path(old).parent / DATABASE).exists()
        )
        if old != new and old.startswith("/") and old.endswith(f"/{ARTIFACTS}/") and not made_elsewhere:
            for table, column in PATH_COLUMNS.items():
                moved = f"SET {column} = :new || substr({column}, length(:old) + 1) WHERE instr({column}, :old) = 1"
                database.execute(f"UPDATE {table} {moved}", {"old": old, "new": new})
