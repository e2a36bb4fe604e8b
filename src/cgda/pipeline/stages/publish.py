"""Making MLflow show every result, whether its stage ran just now or DVC found it cached."""

from typing import Any

from cgda.pipeline.layout import MODELS, REPORTS, WORK
from cgda.pipeline.records import Record, read_records
from cgda.pipeline.stage import Stage
from cgda.pipeline.stages import STAGES
from cgda.pipeline.tracking import Tracker
from cgda.storage import digest, read_json


def publish(stage: Stage) -> None:
    for fold in [stage.fold] if stage.fold else stage.config.folds:
        tracker = Tracker(stage.config, fold)
        with tracker.tolerant():
            _publish(tracker, read_json(REPORTS / fold / "details.json"))
        if tracker.broken:
            return


def _publish(tracker: Tracker, details: dict[str, Any]) -> None:
    store, fold, parent = tracker.store, tracker.fold, tracker.parent.info.run_id
    version = digest(details)
    if tracker.parent.data.tags.get("cgda.published") == version:
        return
    for stage in STAGES:
        for record in read_records(WORK / stage / fold):
            sizes = {name: record.params.get(name) for name in ("gamma", "k")}
            tracker.finish(record, details["runs"].get(record.key, {}) | sizes)
    for name, curves in details["sweeps"].items():
        tracker.finish(_curve(name, curves, fold, version))
    if tracker.broken:
        return

    figures = {"gamma": details["gamma"], "k": details["k"]}
    figures |= {f"pool/{name}": size for name, size in details["pools"].items()}
    for arm, scores in details["arms"].items():
        figures |= {f"{arm}/{name}": scores[name] for name in ("auc", "relative_auc", "accuracy", "balanced_accuracy")}
    store.log(parent, [(0, figures)], tags={"delivered": details["delivered"] or "none"})
    for file in ("metrics.json", "details.json"):
        store.client.log_artifact(parent, str(REPORTS / fold / file))
    if store.is_local or tracker.config.tracking.remote_images:
        store.client.log_artifact(parent, str(REPORTS / fold / "report.html"))
    if details["delivered"]:
        from cgda.pipeline.tracking.registry import register_model

        register_model(store, parent, MODELS / fold, fold)
    store.log(parent, tags={"cgda.published": version})


def _curve(sweep: str, curves: dict[str, list[dict[str, Any]]], fold: str, version: str) -> Record:
    """A whole sweep as one run. MLflow's steps are whole numbers, so only K can be the step itself."""
    history = [
        (
            point["value"] if sweep == "k" else position,
            {sweep: point["value"], **{f"{arm}/{name}": point[name] for name in ("auc", "validation_auc", "accuracy")}},
        )
        for arm, points in curves.items()
        for position, point in enumerate(points)
    ]
    return Record(f"sweep_{sweep} curve", "curve", 0, f"{version}/{sweep}", {"fold": fold, "sweep": sweep}, {}, history)
