"""The tracking store: opening it safely, finding runs, and closing those whose process died."""

import logging
import os
import socket
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import psutil
from filelock import FileLock

from cgda.pipeline.dvc.worker import is_alive
from cgda.pipeline.layout import PRIVATE
from cgda.storage import digest, replacing

DATABASE = Path("mlflow.db")
# MLflow's own seven retries would hold training up for minutes when the server is down.
PATIENCE = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "10",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
}


def tracking_uri() -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{DATABASE}"


def workspace_id() -> str:
    return digest([socket.gethostname(), str(Path.cwd())])


class Store:
    def __init__(self) -> None:
        for name, value in PATIENCE.items():
            os.environ.setdefault(name, value)
        from mlflow import MlflowClient

        logging.getLogger("alembic").setLevel(logging.ERROR)
        self.workspace = workspace_id()
        with FileLock(PRIVATE / "locks" / "mlflow"):  # processes that create the database together corrupt it
            if tracking_uri() == f"sqlite:///{DATABASE}" and not DATABASE.exists():
                _create_database()
            self.client = MlflowClient(tracking_uri())
            launcher = os.environ.get("MLFLOW_RUN_ID")
            self.launcher = self.client.get_run(launcher) if launcher else None  # the run of `mlflow run`
            self.experiment = self.launcher.info.experiment_id if self.launcher else self._named_experiment()
        if launcher:
            self.log(launcher, tags=self.marks())  # so that a later run can close it, if it is killed

    @property
    def is_local(self) -> bool:
        return tracking_uri().startswith("sqlite:")

    def find(self, condition: str) -> Iterator[Any]:
        """This workspace's runs that meet the condition, newest first."""
        condition, token = f"tags.`cgda.workspace` = '{self.workspace}' and {condition}", None
        while True:
            page = self.client.search_runs([self.experiment], condition, page_token=token)
            yield from page
            if not (token := page.token):
                return

    def create(self, name: str, tags: Mapping[str, str]) -> str:
        return self.client.create_run(self.experiment, run_name=name, tags={**self.marks(), **tags}).info.run_id

    def marks(self) -> dict[str, str]:
        process = psutil.Process()
        return {"cgda.workspace": self.workspace, "cgda.process": f"{process.pid}:{process.create_time():.0f}"}

    def log(
        self,
        run: str,
        curves: Any = (),
        params: Mapping[str, Any] | None = None,
        tags: Mapping[str, str] | None = None,
    ) -> None:
        """`curves` holds (step, {name: value}) pairs. The client splits what exceeds a request's limits."""
        from mlflow.entities import Metric, Param, RunTag

        now = int(time.time() * 1000)
        metrics = [
            Metric(name, value, now, step)
            for step, values in curves
            for name, value in values.items()
            if value is not None
        ]
        self.client.log_batch(
            run,
            metrics,
            [Param(name, str(value)[:6000]) for name, value in (params or {}).items()],
            [RunTag(name, value) for name, value in (tags or {}).items()],
        )

    def close_abandoned(self) -> None:
        for run in list(self.find("attributes.status = 'RUNNING'")):
            pid, started = map(int, run.data.tags["cgda.process"].split(":"))
            if not is_alive(pid, started) and run.info.run_id != os.environ.get("MLFLOW_RUN_ID"):
                self.client.update_run(run.info.run_id, "KILLED")

    def _named_experiment(self) -> str:
        if name := os.environ.get("MLFLOW_EXPERIMENT_NAME"):
            found = self.client.get_experiment_by_name(name)
            return found.experiment_id if found else self.client.create_experiment(name)
        return os.environ.get("MLFLOW_EXPERIMENT_ID", "0")  # where `mlflow run` puts its runs too


def _create_database() -> None:
    """Build it aside: SQLite's migrations are not atomic, so a kill would leave a database that never opens."""
    from mlflow import MlflowClient

    with replacing(PRIVATE / "new.db") as partial:
        # The tag opens the UI on training runs rather than on traces.
        MlflowClient(f"sqlite:///{partial}").set_experiment_tag(
            "0", "mlflow.experimentKind", "custom_model_development"
        )
    (PRIVATE / "new.db").replace(DATABASE)
