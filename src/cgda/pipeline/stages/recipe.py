"""The recommended model: its own crops, their frozen features, and the fit, first on the labels alone."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cgda.data.pools import UNLABELLED, Pool
from cgda.pipeline.delivery import deliver_early
from cgda.pipeline.dvc.stage import Stage
from cgda.pipeline.frames import Frames, annotated_frames, read_spec
from cgda.pipeline.layout import MODELS
from cgda.pipeline.records import RunRecord, read_records
from cgda.pipeline.stages.crops import whole_frames, write_crops, write_role
from cgda.pipeline.stored_features import in_chunks, stored_features
from cgda.pipeline.tracking import tracker_for
from cgda.pipeline.trials import validation_scores
from cgda.progress import console
from cgda.recipe.clutter import fit_screen
from cgda.recipe.crops import likeliest_objects, stored_side
from cgda.recipe.features import features_file, frozen_encoders
from cgda.recipe.fit import Fitted, fit_recipe
from cgda.recipe.limits import unlabelled_limit
from cgda.storage import read_json, write_json
from cgda.training.classifier import Classifier
from cgda.training.inference import over_pool

SUMMARY = "  {arm}: {description}, from {labelled_images} labelled and {unlabelled_images} unlabelled images"
NOT_GUIDED = {"k": 0, "beta": None, "gamma": None, "sweep": None, "point": None}  # so that runs line up in MLflow
Fit = Callable[[RunRecord, Path], Fitted]  # it may add files to the run's folder


def recommended_crops(stage: Stage) -> None:
    """Every annotation outside the test set, and no more unlabelled whole images than the recipe will read."""
    settings, partition = stage.config.recommended, stage.input("partition")
    frames, bare, spec = annotated_frames(partition), Frames.load(partition / "unlabelled").table, read_spec(partition)
    count = min(unlabelled_limit(settings, len(spec.classes)), len(bare)) if frames.whole_images else 0
    index = pd.concat([frames.boxes.assign(source="ground_truth"), whole_frames(bare.sample(count, random_state=0))])
    index = index.merge(pd.concat([frames.table, bare])[["image", "unit"]])
    context = None if frames.whole_images else settings.context
    spec = spec.model_copy(update={"size": stored_side(frames.boxes, context, settings), "context": context})
    write_crops(stage, stage.out / "training", frames, index, spec)
    write_role(stage, "test", spec)


def features(stage: Stage) -> None:
    pool = _training_crops(stage)
    for encoder in frozen_encoders(stage.config.recommended, stage.device):
        np.save(stage.out / features_file(encoder), in_chunks(stage, encoder, pool))
        console.print(f"  {encoder.spec.backbone}: {len(pool)} crops")


def labels_only(stage: Stage) -> None:
    pool = _training_crops(stage)
    records = _runs(stage, pool, lambda record, _: _fit(stage, pool, pool[:0], record))
    has_whole_model = (MODELS / stage.fold / "detector").is_dir()  # of an earlier run, which serves until the next
    if pool.spec.frame_side and not has_whole_model and deliver_early(stage, records):
        console.print(f"  {MODELS / stage.fold} classifies boxes now. Its detector and the unlabelled frames follow.")


def recommended(stage: Stage) -> None:
    pool, detector = _training_crops(stage), stage.input("recommended_detector")
    if not pool.spec.frame_side:
        records = _runs(stage, pool, lambda record, _: _fit(stage, pool, pool[pool.labels == UNLABELLED], record))
    else:
        found = pd.read_parquet(detector / "detections.parquet")
        limit = unlabelled_limit(stage.config.recommended, len(pool.spec.classes))
        unlabelled = _cut(stage, "unlabelled", likeliest_objects(found, limit), pool)
        earlier = {record.seed: record for record in read_records(stage.input("labels_only"))}

        def fit(record: RunRecord, folder: Path) -> Fitted:
            fitted = _fit(stage, pool, unlabelled, record, earlier.get(record.seed))
            if (detector / "model").is_dir():
                _learn_clutter(stage, fitted, pool, folder)
            return fitted

        records = _runs(stage, pool, fit, [stage.input_hashes.get(detector.as_posix()), unlabelled.digest()])
    if deliver_early(stage, records, detector / "model"):
        console.print(f"  {MODELS / stage.fold} is ready to use. The stages that follow compare and score it.")


def _training_crops(stage: Stage) -> Pool:
    return Pool.open(stage.input("recommended_crops", "training"))


def _cut(stage: Stage, name: str, boxes: pd.DataFrame, like: Pool) -> Pool:
    frames, index = Frames.load(stage.input("partition", "labelled")), boxes.assign(label="", source="unlabelled")
    write_crops(stage, stage.checkpoints / name, frames, index, like.spec)
    return Pool.open(stage.checkpoints / name)


def _runs(stage: Stage, pool: Pool, fit: Fit, other_inputs: Any = None) -> list[RunRecord]:
    """One for each seed, of the stage's arm."""
    config, (arm,), records = stage.config, stage.plan["arms"], []
    settings = config.recommended.model_dump(mode="json")
    losses = config.losses.model_dump() if config.recommended.method != "supervised" else None
    inputs = [pool.digest(), pool.spec.model_dump(), pool.index.unit.tolist(), other_inputs]
    for seed in dict.fromkeys(config.train.seeds):
        record = stage.record(arm, seed, {"arm": arm, **settings, **NOT_GUIDED})
        kept = stage.kept([arm, seed, settings, losses, inputs], arm)
        if not record.take_results(kept):
            _keep(fit(record, kept), record, kept)
        record.params |= read_json(kept / "facts.json")
        record.save_with(kept, stage.out)
        tracker_for(stage).finish(record)
        records.append(record)
        console.print(SUMMARY.format(**record.params))
    return records


def _fit(stage: Stage, pool: Pool, unlabelled: Pool, record: RunRecord, earlier: RunRecord | None = None) -> Fitted:
    return fit_recipe(
        pool[pool.labels != UNLABELLED],
        unlabelled,
        stage.config,
        record.seed,
        stage.device,
        encode=partial(stored_features, stage, pool),
        checkpoints=stage.checkpoints / record.folder,
        earlier=_reopened(stage.input("labels_only") / earlier.folder, earlier) if earlier else None,
    )


def _learn_clutter(stage: Stage, fitted: Fitted, pool: Pool, folder: Path) -> None:
    detector, classifier = stage.input("recommended_detector"), fitted.classifier
    held_out = read_json(detector / "held_out.json")
    accuracy = np.mean(fitted.held_out.argmax(1) == fitted.labels) if len(fitted.labels) else 1
    examples = _cut(stage, "examples", pd.read_parquet(detector / "examples.parquet"), pool)
    vectors = over_pool(classifier.to(stage.device).features, examples, stage.device, classifier.description.views)
    screen = fit_screen(examples.index, vectors, held_out["objects"], float(accuracy))
    screen.save(folder)
    console.print(f"  A detection needs a score of {screen.threshold:g}, going by {held_out['frames']} held-out frames")


def _keep(fitted: Fitted, record: RunRecord, folder: Path) -> None:
    record.history = fitted.history
    record.validation = validation_scores(fitted.held_out, fitted.labels) if len(fitted.labels) else {}
    record.fault = "collapsed" if fitted.collapsed else None
    fitted.classifier.save(folder)
    np.savez(folder / "held_out.npz", held_out=fitted.held_out, labels=fitted.labels)
    facts = fitted.facts | {"backbone": fitted.classifier.description.backbone, "cross_validated": True}
    facts |= {"labelled": facts["labelled_images"], "unlabelled": facts["unlabelled_images"]}
    write_json(folder / "facts.json", facts | ({"steps": 0} if facts["choice"] == "frozen" else {}))
    record.keep_results(folder)


def _reopened(folder: Path, record: RunRecord) -> Fitted:
    classifier, facts = Classifier.load(folder), read_json(folder / "facts.json")
    with np.load(folder / "held_out.npz") as arrays:
        return Fitted(classifier, arrays["held_out"], arrays["labels"], bool(record.fault), record.history, facts)
