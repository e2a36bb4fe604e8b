"""A fold's parent run and its children. Tracking never costs a training run: a fault only turns it off."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property, lru_cache, partial
from typing import Any

from cgda.config import params
from cgda.errors import CgdaError
from cgda.pipeline.dvc.declarations import recorded_hashes
from cgda.pipeline.dvc.stage import Stage
from cgda.pipeline.layout import WORK
from cgda.pipeline.records import RunRecord
from cgda.pipeline.tracking.receipt import STATE
from cgda.pipeline.tracking.store import Store
from cgda.progress import console
from cgda.storage import digest, read_json

PARENT, NOTE = "mlflow.parentRunId", "mlflow.note.content"


class Tracker:
    def __init__(self, fold: str) -> None:
        self.fold = fold
        self.broken = False
        self.open_runs: dict[str, str] = {}

    @cached_property
    def store(self) -> Store:
        store = Store()
        store.close_abandoned()
        return store

    @cached_property
    def parent(self) -> Any:
        """The run of `mlflow run`, or else the one run for these parameters, files and code."""
        store, state = self.store, read_json(STATE)
        values, frames = state["params"], recorded_hashes()[(WORK / "partition" / self.fold).as_posix()]
        tags = {"cgda.key": digest([self.fold, state, frames]), "cgda.kind": "fold"}
        if store.launcher and store.launcher.data.params.get("fold") == self.fold:
            run = store.launcher.info.run_id
            tags |= {"mlflow.runName": self.fold}
        else:
            tags |= {PARENT: store.launcher.info.run_id} if store.launcher else {}
            if found := next(store.find(" and ".join(f"tags.`{name}` = '{tag}'" for name, tag in tags.items())), None):
                run = found.info.run_id
            else:
                run = store.create(self.fold, tags)
        current = store.client.get_run(run)
        if "cgda.ready" not in current.data.tags:
            store.log(
                run, params=dict(params.flatten(values)) | {"fold": self.fold}, tags=tags | {"cgda.ready": "true"}
            )
        if current.info.status != "FINISHED" and run != (store.launcher and store.launcher.info.run_id):
            # No one process lives as long. `add_duration` moves the end.
            store.client.set_terminated(run, end_time=current.info.start_time)
        return store.client.get_run(run)

    def add_duration(self, seconds: float) -> None:
        """Count the stages' time in the parent's duration. MLflow times the run of `mlflow run` itself."""
        info = self.parent.info
        if seconds and info.status == "FINISHED":
            self.store.client.set_terminated(info.run_id, end_time=info.end_time + round(1000 * seconds))

    @cached_property
    def children(self) -> dict[str, Any]:
        """The parent's runs by their record's key."""
        runs = self.store.find(f"tags.`{PARENT}` = '{self.parent.info.run_id}'")
        return {run.data.tags.get("cgda.key"): run for run in runs}

    @contextmanager
    def watching(self, records: Sequence[RunRecord]) -> Iterator[list[Any]]:
        """A function for each record that logs a step's figures. No run stays open past the block."""
        status = "FAILED"
        try:
            yield [partial(self._log_step, record) for record in records]
        except KeyboardInterrupt:
            status = "KILLED"
            raise
        finally:
            with self.tolerant():
                while self.open_runs and not self.broken:
                    self.store.client.update_run(self.open_runs.popitem()[1], status)

    def finish(
        self, record: RunRecord, figures: Mapping[str, float | None] | None = None, note: str | None = None
    ) -> None:
        """Bring the record's run up to date, making it from the record if it was never seen."""
        if self.broken:
            return
        with self.tolerant():
            known = self.children.get(record.key)
            figures = {f"validation_{name}": value for name, value in record.validation.items()} | dict(figures or {})
            if known and known.info.status == "FINISHED":
                new = {name: value for name, value in figures.items() if known.data.metrics.get(name) != value}
                self.store.log(known.info.run_id, [(0, new)])
                return
            run = self._open(record)
            first = next(iter(record.history[0][1]), "loss") if record.history else "loss"
            logged = {metric.step for metric in self.store.client.get_metric_history(run, first)}
            curves = [(step, values) for step, values in record.history if step not in logged]
            self.store.log(
                run,
                [*curves, (0, figures)],
                tags={"cgda.fault": record.fault or "none"} | ({NOTE: note} if note else {}),
            )
            self.store.client.set_terminated(run)
            del self.open_runs[record.key]

    @contextmanager
    def tolerant(self) -> Iterator[None]:
        try:
            # MLflow warns about its own classes as it loads, and overrides any filter.
            with warnings.catch_warnings(record=True):
                yield
        except Exception as error:  # MLflow passes on the errors of HTTP, SQL and every artifact store
            self.broken = True
            cause = " ".join(str(error).split())[:200]
            why = (
                f". {error}" if isinstance(error, CgdaError) else f" ({cause}). The next run publishes what it missed."
            )
            console.print(f"  MLflow is not being updated{why}", style="yellow")

    def _log_step(self, record: RunRecord, step: int, figures: dict[str, float]) -> None:
        if not self.broken:
            with self.tolerant():
                known = self.children.get(record.key)
                if not known or step > known.data.metrics.get("step", 0):  # a resumed run may repeat steps
                    self.store.log(self._open(record), [(step, figures | {"step": step})])

    def _open(self, record: RunRecord) -> str:
        if record.key not in self.open_runs:
            tags = {PARENT: self.parent.info.run_id, "cgda.key": record.key, "cgda.kind": record.stage}
            if known := self.children.get(record.key):
                run = known.info.run_id
                self.store.client.update_run(run, "RUNNING")
            else:
                run = self.store.create(f"{record.name} seed={record.seed}", tags)
            hashes = {f"dvc.{path.replace(f'/{self.fold}', '')}": md5 for path, md5 in record.inputs.items()}
            self.store.log(run, params=record.params, tags=self.store.marks() | hashes)
            self.open_runs[record.key] = run
        return self.open_runs[record.key]


@lru_cache(maxsize=1)
def tracker_for(stage: Stage) -> Tracker:
    """One for the whole stage, so that a fault is told once."""
    return Tracker(stage.fold)
