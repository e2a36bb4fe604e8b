"""The tracking store: opening it safely, finding runs, and closing those whose process died."""

import logging
import os
import time
from collections.abc import Iterator, Mapping
from typing import Any

import psutil
from filelock import FileLock

from cgda.errors import CgdaError
from cgda.pipeline.layout import PRIVATE
from cgda.pipeline.processes import is_alive
from cgda.pipeline.tracking import database
from cgda.storage import digest

# MLflow's own seven retries would hold training up for minutes when the server is down.
PATIENCE = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "10",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
}


class Store:
    def __init__(self) -> None:
        for name, value in PATIENCE.items():
            os.environ.setdefault(name, value)
        from mlflow import MlflowClient

        logging.getLogger("alembic").setLevel(logging.ERROR)
        self.workspace, self.uri = database.workspace_id(), database.tracking_uri()
        # Processes that create the database together corrupt it.
        with FileLock(database.home() / PRIVATE / "locks" / "mlflow"):
            if database.is_own(self.uri):
                database.prepare()
            self.client = MlflowClient(self.uri)
            launcher = os.environ.get("MLFLOW_RUN_ID")
            self.launcher = self.client.get_run(launcher) if launcher else None  # the run of `mlflow run`
            self.experiment = self.launcher.info.experiment_id if self.launcher else self._named_experiment()
        if launcher:
            self.log(launcher, tags=self.marks())  # so that a later run can close it, if it is killed

    @property
    def is_local(self) -> bool:
        return self.uri.startswith("sqlite:")

    def find(self, condition: str) -> Iterator[Any]:
        """This workspace's runs that meet the condition, newest first."""
        token = None
        if not database.is_own(self.uri):  # in which all are, whatever path the workspace had then
            condition += f" and tags.`cgda.workspace` = '{self.workspace}'"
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
        for run in list(self.find("attributes.status = 'RUNNING' and tags.`cgda.process` != ''")):
            pid, started = map(int, run.data.tags["cgda.process"].split(":"))
            if not is_alive(pid, started) and run.info.run_id != os.environ.get("MLFLOW_RUN_ID"):
                self.client.update_run(run.info.run_id, "KILLED")

    def _named_experiment(self) -> str:
        found: Any
        if not (name := os.environ.get("MLFLOW_EXPERIMENT_NAME")):
            found = self.client.get_experiment(os.environ.get("MLFLOW_EXPERIMENT_ID", "0"))  # as for `mlflow run`
        elif not (found := self.client.get_experiment_by_name(name)):
            folder = database.home() / database.ARTIFACTS / digest(name)
            return self.client.create_experiment(name, str(folder) if database.is_own(self.uri) else None)
        if found.lifecycle_stage == "deleted":
            raise CgdaError(
                f"The experiment {found.name} has been deleted. Restore it with `mlflow experiments restore -x "
                f"{found.experiment_id}`, or name another in MLFLOW_EXPERIMENT_NAME. Then run again."
            )
        return found.experiment_id
