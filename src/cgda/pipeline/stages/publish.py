"""Making MLflow show every result, whether its stage ran just now or DVC found it cached."""

from pathlib import Path
from typing import Any

from cgda.pipeline.dvc.stage import Stage
from cgda.pipeline.layout import MODELS, REPORTS, WORK
from cgda.pipeline.records import RunRecord, read_records
from cgda.pipeline.stages import STAGES
from cgda.pipeline.tracking import Tracker
from cgda.pipeline.tracking.receipt import RECEIPT, store_state
from cgda.storage import digest, read_json, write_json


def publish(stage: Stage) -> None:
    for fold in [stage.fold] if stage.fold else stage.config.folds:
        tracker = Tracker(stage.config, fold)
        with tracker.tolerant():
            # The page across folds is up to date only when every fold is.
            _publish(tracker, [REPORTS / fold / "report.html", *([] if stage.fold else [REPORTS / "index.html"])])
        if tracker.broken:
            break
    complete = not tracker.broken and not stage.fold
    write_json(stage.staged(RECEIPT.parent) / RECEIPT.name, store_state(stage.config) if complete else None)


def _publish(tracker: Tracker, pages: list[Path]) -> None:
    store, fold, parent = tracker.store, tracker.fold, tracker.parent.info.run_id
    details = read_json(REPORTS / fold / "details.json")
    version = digest([details, *(page.read_text(encoding="utf-8") for page in pages)])
    if tracker.parent.data.tags.get("cgda.published") == version:
        return
    for stage in STAGES:
        for record in read_records(WORK / stage / fold):
            sizes = {name: record.params.get(name) for name in ("gamma", "k")}
            tracker.finish(record, details["runs"].get(record.key, {}) | sizes)
    for name, curves in details["sweeps"].items():
        tracker.finish(_curve(name, curves, fold))
    if tracker.broken:
        return

    figures = {"gamma": details["gamma"], "k": details["k"]}
    figures |= {f"pool/{name}": size for name, size in details["pools"].items()}
    for arm, scores in details["arms"].items():
        figures |= {f"{arm}/{name}": scores[name] for name in ("auc", "relative_auc", "accuracy", "balanced_accuracy")}
    store.log(parent, [(0, figures)], tags={"delivered": details["delivered"] or "none"})
    may_show_images = store.is_local or tracker.config.tracking.remote_images
    for file in [REPORTS / fold / "metrics.json", REPORTS / fold / "details.json", *(pages if may_show_images else [])]:
        store.client.log_artifact(parent, str(file))
    if details["delivered"]:
        from cgda.pipeline.tracking.registry import register_model

        register_model(store, parent, MODELS / fold, fold)
    store.log(parent, tags={"cgda.published": version})


def _curve(sweep: str, curves: dict[str, list[dict[str, Any]]], fold: str) -> RunRecord:
    """A whole sweep as one run. MLflow's steps are whole numbers, so only K can be the step itself."""
    history = [
        (
            point["value"] if sweep == "k" else position,
            {sweep: point["value"], **{f"{arm}/{name}": point[name] for name in ("auc", "validation_auc", "accuracy")}},
        )
        for arm, points in curves.items()
        for position, point in enumerate(points)
    ]
    return RunRecord(
        f"sweep_{sweep} curve", "curve", 0, f"{digest(curves)}/{sweep}", {"fold": fold, "sweep": sweep}, {}, history
    )
