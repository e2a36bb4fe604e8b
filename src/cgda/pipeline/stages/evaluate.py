"""Scoring every model on the test crops, which no earlier stage reads, and delivering one."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from cgda.data.pools import Pool
from cgda.data.tables import write_csv
from cgda.evaluation.curves import roc
from cgda.evaluation.metrics import METRICS, relative_auc
from cgda.evaluation.predictions import Predictions
from cgda.evaluation.results import Outcome, arm_figures, best_on_validation, best_seed, compare, summarise
from cgda.experiment.arms import ARMS, RECIPE_ARMS
from cgda.pipeline import model_results
from cgda.pipeline.delivery import preferred_arms, write_model
from cgda.pipeline.dvc.stage import Stage
from cgda.pipeline.frames import Frames
from cgda.pipeline.layout import MODELS, REPORTS
from cgda.pipeline.records import RunRecord, read_records
from cgda.pipeline.trials import load_model
from cgda.progress import progress
from cgda.storage import read_json, write_json, write_text
from cgda.training.inference import over_batches, over_pool

SHOWN = ("auc", "relative_auc", "accuracy", "balanced_accuracy", "validation_auc", "validation_smallest_share")
NOTHING_SOUND = (
    "No model was delivered: every run collapsed to one class or diverged. Raise train.steps, or lower train.lr."
)
NOT_SOUND = "No model was delivered: {} was skipped, collapsed or diverged. Mend that, or set deliver to auto."


def evaluate(stage: Stage) -> None:
    test = Pool.open(stage.input("crops", "test"))
    frozen: dict[Any, np.ndarray] = {}
    records = {_test(stage, record, frozen): record for record in progress(_classifier_records(stage), "Testing")}
    groups: dict[str, list[Outcome]] = defaultdict(list)
    for outcome, record in records.items():
        groups[record.name].append(outcome)
    facts = {name: records[seeds[0]].params for name, seeds in groups.items()}
    arms = _arms(groups, facts, stage.config.sweeps.choose)
    figures = arm_figures(arms, test.index.unit.to_numpy())
    baseline = figures["baseline"]["auc"]

    delivered = _delivered_arm(arms, stage.config.deliver)
    model = best_seed(arms[delivered]) if delivered else None
    folder, reports = _deliver(stage, records[model] if model else None), stage.staged(REPORTS / stage.fold)
    shown = model_results.predictions_of(test, (model or arms["baseline"][0]).logits)

    selection = read_json(stage.input("hard_set") / "selection.json")
    guided = records[arms["cgda"][0]].params if "cgda" in arms else {"gamma": selection["gamma"], "k": 0}
    pools = _pool_sizes(stage, selection, guided["k"])
    details = {
        "fold": stage.fold,
        "delivered": delivered,
        "delivered_model": model and model_results.description(records[model], pools) | model.test,
        "model": model and model_results.classifier_scores(stage, shown),
        "detection": model and model_results.detection_scores(stage, folder, test.index),
        "gamma": guided["gamma"],
        "k": guided["k"],
        "classes": test.spec.classes,
        "whole_images": Frames.load(stage.input("partition", "test")).whole_images,
        "arms": {arm: figures[arm] | {"params": records[seeds[0]].params} for arm, seeds in arms.items()},
        **compare(arms, test.index.unit.to_numpy(), test.index.clean.to_numpy(bool)),
        "sweeps": _sweeps(groups, facts, baseline),
        "runs": {r.key: o.test | {"relative_auc": relative_auc(o.test["auc"], baseline)} for o, r in records.items()},
        "pools": pools,
        "skipped": _skipped(stage),
    }
    _write_scores(reports, details)
    write_json(stage.out / "details.json", details)
    logits = {arm: (model if model and arm == delivered else seeds[0]).logits for arm, seeds in arms.items()}
    np.savez(stage.out / "test_logits.npz", **logits)  # type: ignore[arg-type]
    model_results.write_predictions(shown if model else shown[:0], reports / "predictions.csv")
    _write_plots(reports / "plots", figures, shown)


def _classifier_records(stage: Stage) -> list[RunRecord]:
    found = (record for folder in stage.declared.deps for record in read_records(folder))
    return [record for record in found if "arm" in record.params]


def _arms(groups: dict[str, list[Outcome]], facts: dict[str, Any], choose: bool) -> dict[str, list[Outcome]]:
    """With `choose`, the sweeps' best point on validation stands for cgda."""
    arms = {name: seeds for name, seeds in groups.items() if not facts[name]["sweep"]}
    points = {name: seeds for name, seeds in groups.items() if facts[name]["arm"] == "cgda"}
    if choose and (chosen := best_on_validation(points)):
        arms["cgda"] = points[chosen]
    return {name: arms[name] for name in sorted(arms, key=_place)}


def _test(stage: Stage, record: RunRecord, frozen: dict[Any, np.ndarray]) -> Outcome:
    """`frozen` keeps the frozen networks' features, which every arm and seed that chose them shares."""
    pool = Pool.open(stage.input("recommended_crops" if record.name in RECIPE_ARMS else "crops", "test"))
    model = load_model(stage, stage.input(record.stage), record)
    if record.params.get("choice") == "frozen":
        if (key := (model.description.encoders, model.description.views)) not in frozen:
            frozen[key] = over_pool(model.features, pool, stage.device, model.description.views)
        logits = over_batches(model.from_features, [torch.from_numpy(frozen[key])], stage.device)
    else:
        logits = model.logits(pool)
    return Outcome(record.validation, record.fault, logits, pool.labels)


def _place(name: str) -> tuple[int, int, str]:
    """Later iterations follow the second."""
    return list(ARMS).index(name if name in ARMS else "cgda_iter2"), len(name), name


def _delivered_arm(arms: dict[str, list[Outcome]], deliver: str) -> str | None:
    sound = [arm for arm in preferred_arms(deliver) if any(not seed.fault for seed in arms.get(arm, ()))]
    return sound[0] if sound else best_on_validation(arms) if deliver == "auto" else None


def _deliver(stage: Stage, record: RunRecord | None) -> Path:
    folder, named = stage.staged(MODELS / stage.fold), stage.config.deliver
    if record:
        detector = stage.input("recommended_detector" if record.name == "recommended" else "detector", "model")
        write_model(stage, stage.input(record.stage) / record.folder, folder, detector)
    else:
        write_text(folder / "NOT_DELIVERED.txt", NOTHING_SOUND if named == "auto" else NOT_SOUND.format(named))
    return folder


def _pool_sizes(stage: Stage, selection: dict[str, Any], k: int) -> dict[str, int]:
    counts = Pool.open(stage.input("crops", "training")).index.source.value_counts()
    sizes = {
        source: int(counts.get(source, 0)) for source in ("ground_truth", "strong", "u_low", "u_high", "unlabelled")
    }
    sizes |= {role: len(Pool.open(stage.input("crops", role))) for role in ("validation", "reference", "test")}
    return sizes | {"hard": selection["hard"], "errors": selection["errors"], "synthetic": k}


def _skipped(stage: Stage) -> dict[str, str]:
    files = [file for folder in stage.declared.deps for file in sorted(folder.glob("*/skipped.json"))]
    return {name: reason for file in files for name, reason in read_json(file).items()}


def _sweeps(groups: dict[str, list[Outcome]], facts: dict[str, Any], baseline: float) -> dict[str, Any]:
    """{sweep: {arm: points in rising order}}. The arm's own run is a point too, unless the sweep repeats it."""
    points = {(run["sweep"], run["arm"], run["point"]): name for name, run in facts.items() if run["sweep"]}
    swept = {(sweep, arm, facts[name][sweep]) for (sweep, arm, _), name in points.items()}
    for sweep, arm, _ in sorted(swept):
        if arm in facts and (sweep, arm, facts[arm][sweep]) not in swept:
            points[sweep, arm, facts[arm][sweep]] = arm
    sweeps: dict[str, Any] = {}
    for (sweep, arm, setting), name in sorted(points.items(), key=lambda point: facts[point[1]][point[0][0]]):
        seeds, value = groups[name], facts[name][sweep]
        point = {"setting": setting, "value": value, "own": value == facts.get(arm, {}).get(sweep)}
        sweeps.setdefault(sweep, {}).setdefault(arm, []).append(point | summarise(seeds, baseline))
    return sweeps


def _write_scores(folder: Path, details: dict[str, Any]) -> None:
    """From the fullest file to the shortest, which DVC's tables show."""
    model, arms = details["model"], details["arms"]
    headline = {"model": model and {name: model[name] for name in METRICS}}
    metrics = {
        **headline,
        "intervals": model and model["intervals"],
        "leaks": model and {key: model[key] for key in ("count", "leaked", "clean", "unordered", "single_objects")},
        **{key: details[key] for key in ("detection", "delivered", "gamma", "k")},
        "arms": {arm: {name: each.get(name) for name in SHOWN} for arm, each in arms.items()},
        **{key: details[key] for key in ("pools", "skipped")},
    }
    write_json(folder / "details.json", details)
    write_json(folder / "metrics.json", metrics)
    areas = {arm: each["auc"] for arm, each in arms.items()}
    write_json(folder / "scores.json", {**headline, "auc": areas, "k": details["k"], "gamma": details["gamma"]})


def _write_plots(folder: Path, figures: dict[str, Any], shown: Predictions) -> None:
    """The tables behind `dvc plots`."""
    folder.mkdir()
    write_csv(
        pd.DataFrame({"arm": list(figures), "auc": [arm["auc"] for arm in figures.values()]}), folder / "arms.csv"
    )
    names = np.array(shown.classes)
    confusion = pd.DataFrame({"actual": names[shown.labels], "predicted": names[shown.predicted]})
    write_csv(confusion, folder / "confusion.csv")
    false, true = roc(shown.logits, shown.labels)
    write_csv(pd.DataFrame({"false_positive_rate": false, "true_positive_rate": true}), folder / "roc.csv")
