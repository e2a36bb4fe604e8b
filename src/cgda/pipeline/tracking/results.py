"""A fold's results in MLflow. Whatever is missing there, or has been deleted, is made again from the files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from PIL import Image

from cgda.pipeline.dvc.outputs import own_files
from cgda.pipeline.layout import MODELS, REPORTS
from cgda.pipeline.records import RunRecord
from cgda.pipeline.time_spent import take_seconds
from cgda.pipeline.tracking.charts import SYMBOLS, arms_chart, sweep_chart
from cgda.pipeline.tracking.model_registry import register_model
from cgda.pipeline.tracking.tracker import NOTE, Tracker
from cgda.storage import digest, read_json

ARMS_CHART = "charts/relative_auc_by_arm.png"
STEPS_IN_ONE = {"k": 1, "gamma": 1000, "beta": 1000}  # MLflow's steps are whole numbers


def publish_fold(tracker: Tracker, records: Sequence[RunRecord], pages: list[Path], remote_images: bool) -> None:
    store, fold, parent = tracker.store, tracker.fold, tracker.parent.info.run_id
    details, scores = (read_json(REPORTS / fold / f"{name}.json") for name in ("details", "metrics"))
    for record in records:
        sizes = {name: record.params.get(name) for name in ("gamma", "k")}
        tracker.finish(record, details["runs"].get(record.key, {}) | sizes)
    for sweep, curves in details["sweeps"].items():
        tracker.finish(_curve(sweep, curves, fold), note=_curve_note(sweep))
    if tracker.broken:
        return
    tracker.add_duration(take_seconds(fold))
    if details["delivered"]:
        register_model(store, parent, MODELS / fold, fold, details["delivered"], scores["model"])

    shows_images = store.is_local or remote_images
    version = digest([details, shows_images, *(page.read_text(encoding="utf-8") for page in pages)])
    if tracker.parent.data.tags.get("cgda.published") == version:
        return
    tags = {"delivered": details["delivered"] or "none", NOTE: _description(details, scores["model"], parent)}
    store.log(parent, [(0, _figures(details, scores["model"]))], tags=tags)
    for file in [REPORTS / fold / "metrics.json", REPORTS / fold / "details.json", *(pages if shows_images else [])]:
        store.client.log_text(parent, file.read_text(encoding="utf-8"), file.name)  # `log_artifact` refuses a link
    # As artifacts: MLflow's image charts are covered by the run's parameters.
    for name, image in _images(details, REPORTS / fold / "figures" if shows_images else None).items():
        store.client.log_image(parent, image, name)
    store.log(parent, tags={"cgda.published": version})


def _figures(details: dict[str, Any], model: dict[str, float] | None) -> dict[str, float]:
    figures = {"gamma": details["gamma"], "k": details["k"]}
    figures |= {f"model/{name}": value for name, value in (model or {}).items()}
    figures |= {f"pool/{name}": size for name, size in details["pools"].items()}
    if detection := details.get("detection"):
        figures |= {
            f"detection/{name}": detection[name] for name in ("precision", "recall", "map50", "detector_recall")
        }
    for arm, scores in details["arms"].items():
        figures |= {f"{arm}/{name}": scores[name] for name in ("auc", "relative_auc", "accuracy", "balanced_accuracy")}
    return figures


def _images(details: dict[str, Any], figures: Path | None) -> dict[str, Any]:
    """Our own charts show no image of the user's, and the report's figures do."""
    images: dict[str, Any] = {
        ARMS_CHART: arms_chart({arm: each["relative_auc"] or 0 for arm, each in details["arms"].items()})
    }
    images |= {f"charts/auc_by_{sweep}.png": sweep_chart(sweep, curves) for sweep, curves in details["sweeps"].items()}
    if figures:
        images |= {f"figures/{name}": Image.open(figures / name) for name in own_files(figures)}
    return images


def _description(details: dict[str, Any], model: dict[str, float] | None, run: str) -> str:
    if model:
        delivered = (
            "It delivered `{}`, with a test AUC of {auc:.3f} and a balanced accuracy of {balanced_accuracy:.3f}."
        )
        delivered = delivered.format(details["delivered"], **model)
    else:
        delivered = "It delivered no model."
    return (
        f"Fold `{details['fold']}` compares {len(details['arms'])} arms on {len(details['classes'])} classes. "
        f"{delivered} Each child run is one network, or one sweep's curve. **Artifacts** has the charts and, where "
        f"images may be shown, `report.html`.\n\n![Relative AUC by arm](get-artifact?path={ARMS_CHART}&run_uuid={run})"
    )


def _curve(sweep: str, curves: dict[str, list[dict[str, Any]]], fold: str) -> RunRecord:
    """A whole sweep as one run, whose step is the swept value."""
    history = [
        (
            round(point["value"] * STEPS_IN_ONE[sweep]),
            {sweep: point["value"], **{f"{arm}/{name}": point[name] for name in ("auc", "validation_auc", "accuracy")}},
        )
        for arm, points in curves.items()
        for point in points
    ]
    facts = {"fold": fold, "sweep": sweep}
    return RunRecord(f"sweep_{sweep} curve", "curve", 0, f"{digest(history)}/{sweep}", facts, {}, history)


def _curve_note(sweep: str) -> str:
    scale = f" × {STEPS_IN_ONE[sweep]:,}" if STEPS_IN_ONE[sweep] > 1 else ""
    return f"The step is {SYMBOLS[sweep]}{scale}. The arm's own run is one of the points."
