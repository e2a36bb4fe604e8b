"""Scoring every model on the test crops, which no earlier stage reads, and delivering the best on validation."""

import shutil
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cgda.data.pools import Pool
from cgda.data.tables import write_csv
from cgda.evaluation.curves import roc
from cgda.evaluation.metrics import relative_auc
from cgda.evaluation.results import Outcome, best_on_validation, best_seed, compare, summarise
from cgda.experiment.arms import ARMS
from cgda.pipeline.dvc.stage import Stage
from cgda.pipeline.frames import Frames
from cgda.pipeline.layout import MODELS, REPORTS, WORK
from cgda.pipeline.records import RunRecord, read_records
from cgda.pipeline.trials import load_model
from cgda.progress import progress
from cgda.storage import read_json, write_json, write_text

TRAINING_STAGES = (*dict.fromkeys(arm.stage for arm in ARMS.values()), "sweep_k", "sweep_gamma", "sweep_beta")
SHOWN = ("auc", "relative_auc", "accuracy", "balanced_accuracy", "validation_auc", "validation_smallest_share")
NOTHING_SOUND = (
    "No model was delivered: every run collapsed to one class or diverged. Raise train.steps, or lower train.lr."
)


def evaluate(stage: Stage) -> None:
    test = Pool.open(stage.input("crops") / "test")
    records = {_test(stage, record): record for record in progress(_classifier_records(stage), "Testing")}
    groups: dict[str, list[Outcome]] = defaultdict(list)
    for outcome, record in records.items():
        groups[record.name].append(outcome)
    facts = {name: records[seeds[0]].params for name, seeds in groups.items()}

    arms = {name: seeds for name, seeds in groups.items() if not facts[name]["sweep"]}
    if stage.config.sweeps.choose:
        points = {name: seeds for name, seeds in groups.items() if facts[name]["arm"] == "cgda"}
        if chosen := best_on_validation(points):
            arms["cgda"] = points[chosen]
    arms = {name: arms[name] for name in sorted(arms, key=_place)}
    figures, claims = compare(arms, test.index.unit.to_numpy())
    baseline = figures["baseline"]["auc"]

    delivered = best_on_validation(arms)
    model = best_seed(arms[delivered]) if delivered else None
    _deliver(stage, records[model] if model else None)
    shown = model or arms["baseline"][0]

    selection = read_json(stage.input("hard_set") / "selection.json")
    guided = records[arms["cgda"][0]].params if "cgda" in arms else {"gamma": selection["gamma"], "k": 0}
    head = {"delivered": delivered, "gamma": guided["gamma"], "k": guided["k"]}
    tail = {"pools": _pool_sizes(stage, selection, guided["k"]), "skipped": _skipped(stage)}
    details = {
        "fold": stage.fold,
        **head,
        "delivered_model": model and {"seed": records[model].seed, **model.test},
        "classes": test.spec.classes,
        "whole_images": Frames.load(stage.input("partition") / "test").whole_images,
        "test_units": test.index.unit.nunique(),
        "arms": {arm: figures[arm] | {"params": records[seeds[0]].params} for arm, seeds in arms.items()},
        "claims": claims,
        "sweeps": _sweeps(groups, facts, baseline),
        "runs": {r.key: o.test | {"relative_auc": relative_auc(o.test["auc"], baseline)} for o, r in records.items()},
        **tail,
    }
    reports = stage.staged(REPORTS / stage.fold)
    write_json(
        reports / "metrics.json", head | {"arms": {a: {n: f[n] for n in SHOWN} for a, f in figures.items()}} | tail
    )
    write_json(reports / "details.json", details)
    write_json(stage.out / "details.json", details)
    logits = {arm: (model if model and arm == delivered else seeds[0]).logits for arm, seeds in arms.items()}
    np.savez(stage.out / "test_logits.npz", **logits)  # type: ignore[arg-type]
    _write_plots(reports / "plots", figures, shown, test.spec.classes)


def _classifier_records(stage: Stage) -> list[RunRecord]:
    return [record for name in TRAINING_STAGES for record in read_records(stage.input(name)) if record.validation]


def _test(stage: Stage, record: RunRecord) -> Outcome:
    pool = Pool.open(stage.input("recommended_crops" if record.stage == "recommended" else "crops") / "test")
    logits = load_model(stage, stage.input(record.stage), record).logits(pool)
    return Outcome(record.validation, record.fault, logits, pool.labels)


def _place(name: str) -> tuple[int, int, str]:
    """Later iterations follow the second."""
    return list(ARMS).index(name if name in ARMS else "cgda_iter2"), len(name), name


def _deliver(stage: Stage, record: RunRecord | None) -> None:
    folder = stage.staged(MODELS / stage.fold)
    if record is None:
        write_text(folder / "NOT_DELIVERED.txt", NOTHING_SOUND)
        return
    for name in ("model.json", "weights.safetensors"):
        shutil.copyfile(stage.input(record.stage) / record.folder / name, folder / name)
    if (detector := stage.input("detector") / "model").is_dir():
        shutil.copytree(detector, folder / "detector", copy_function=shutil.copyfile)


def _pool_sizes(stage: Stage, selection: dict[str, Any], k: int) -> dict[str, int]:
    crops = stage.input("crops")
    counts = Pool.open(crops / "training").index.source.value_counts()
    sizes = {
        source: int(counts.get(source, 0)) for source in ("ground_truth", "strong", "u_low", "u_high", "unlabelled")
    }
    sizes |= {role: len(Pool.open(crops / role)) for role in ("validation", "reference", "test")}
    return sizes | {"hard": selection["hard"], "errors": selection["errors"], "synthetic": k}


def _skipped(stage: Stage) -> dict[str, str]:
    files = [file for name in TRAINING_STAGES for file in sorted((WORK / name / stage.fold).glob("*/skipped.json"))]
    return {name: reason for file in files for name, reason in read_json(file).items()}


def _sweeps(groups: dict[str, list[Outcome]], facts: dict[str, Any], baseline: float) -> dict[str, Any]:
    """{sweep: {arm: points in rising order}}."""
    sweeps: dict[str, Any] = {}
    for name in sorted((name for name in groups if facts[name]["sweep"]), key=lambda n: facts[n][facts[n]["sweep"]]):
        sweep, arm, seeds = facts[name]["sweep"], facts[name]["arm"], groups[name]
        point = {"setting": facts[name]["point"], "value": facts[name][sweep], **summarise(seeds, baseline)}
        point |= {"by_seed": [seed.test for seed in seeds], "faults": [seed.fault for seed in seeds if seed.fault]}
        sweeps.setdefault(sweep, {}).setdefault(arm, []).append(point)
    return sweeps


def _write_plots(folder: Path, figures: dict[str, Any], shown: Outcome, classes: tuple[str, ...]) -> None:
    """The tables behind `dvc plots`."""
    folder.mkdir()
    write_csv(
        pd.DataFrame({"arm": list(figures), "auc": [arm["auc"] for arm in figures.values()]}), folder / "arms.csv"
    )
    names = np.array(classes)
    confusion = pd.DataFrame({"actual": names[shown.labels], "predicted": names[shown.logits.argmax(1)]})
    write_csv(confusion, folder / "confusion.csv")
    false, true = roc(shown.logits, shown.labels)
    write_csv(pd.DataFrame({"false_positive_rate": false, "true_positive_rate": true}), folder / "roc.csv")
