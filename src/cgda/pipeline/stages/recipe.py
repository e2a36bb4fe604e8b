"""The recommended model: its own crops, their frozen features, and the fit."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from cgda.data.pools import UNLABELLED, Pool
from cgda.experiment.arms import ARMS
from cgda.pipeline.delivery import deliver_early
from cgda.pipeline.dvc.stage import Stage
from cgda.pipeline.frames import Frames, read_spec
from cgda.pipeline.ray.cluster import cluster_address, join
from cgda.pipeline.records import RunRecord
from cgda.pipeline.stages.crops import whole_frames, write_crops, write_role
from cgda.pipeline.tracking import tracker_for
from cgda.pipeline.trials import validation_scores
from cgda.progress import console
from cgda.recipe.crops import likeliest_objects, stored_side
from cgda.recipe.features import encode, features_file, frozen_encoders
from cgda.recipe.fit import Fitted, fit_recipe
from cgda.recipe.limits import unlabelled_limit
from cgda.storage import read_json, replacing, write_json
from cgda.training.encoders import Encoder

SUMMARY = "  {arm}: {description}, from {labelled_images} labelled and {unlabelled_images} unlabelled images"
NOT_GUIDED = {"k": 0, "gamma": None, "sweep": None, "point": None}  # so that runs line up in MLflow
CHUNK = 1024  # crops whose features are saved together, which is the most that a killed run loses


def recommended_crops(stage: Stage) -> None:
    """Every annotation outside the test set, and no more unlabelled crops than the recipe will read."""
    settings, partition = stage.config.recommended, stage.input("partition")
    roles = [Frames.load(partition / role) for role in ("labelled", "validation", "reference", "unlabelled")]
    frames, bare, spec = roles[0], roles[-1].table, read_spec(partition)
    labelled = pd.concat([role.boxes for role in roles[:-1]]).assign(source="ground_truth")
    limit = unlabelled_limit(settings, len(spec.classes))
    if frames.whole_images:
        unlabelled = whole_frames(bare.sample(min(limit, len(bare)), random_state=0))
    else:
        found = pd.read_parquet(stage.input("detections") / "detections.parquet")
        unlabelled = likeliest_objects(found[found.image.isin(bare.image)], limit).assign(label="", source="unlabelled")
    index = pd.concat([labelled, unlabelled]).merge(pd.concat([role.table for role in roles])[["image", "unit"]])
    context = None if frames.whole_images else settings.context
    spec = spec.model_copy(update={"size": stored_side(labelled, context, settings), "context": context})
    write_crops(stage, stage.out / "training", frames, index, spec)
    write_role(stage, "test", spec)


def features(stage: Stage) -> None:
    pool, address = Pool.open(stage.input("recommended_crops", "training")), cluster_address(stage.config)
    for encoder in frozen_encoders(stage.config.recommended, stage.device):
        name = features_file(encoder)
        chunks = {stage.checkpoints / f"{at}-{name}": pool[at : at + CHUNK] for at in range(0, len(pool), CHUNK)}
        missing = {file: chunk for file, chunk in chunks.items() if not file.exists()}
        if address:
            join(address)
            from cgda.pipeline.ray.remote import encode_remotely

            results = encode_remotely(encoder, list(missing.values()), stage.device)
        else:
            results = (encode(encoder, chunk) for chunk in missing.values())
        for file, vectors in zip(missing, results, strict=True):
            _save(file, vectors)
        np.save(stage.out / name, np.concatenate([np.load(file) for file in chunks]))
        console.print(f"  {encoder.spec.backbone}: {len(pool)} crops")


def recommended(stage: Stage) -> None:
    pool, config, records = Pool.open(stage.input("recommended_crops", "training")), stage.config, []
    settings = config.recommended.model_dump(mode="json")
    losses = config.losses.model_dump() if config.recommended.method != "supervised" else None
    crops = [pool.digest(), pool.spec.model_dump(), pool.index.unit.tolist()]
    for arm in stage.plan["arms"]:
        for seed in dict.fromkeys(config.train.seeds):
            record = stage.record(arm, seed, {"arm": arm, **settings, **NOT_GUIDED})
            kept = stage.kept([arm, seed, settings, losses, crops], arm)
            if not record.take_results(kept):
                _fit(stage, pool, record, kept)
            record.params |= read_json(kept / "facts.json")
            record.save_with(kept, stage.out)
            tracker_for(stage).finish(record)
            records.append(record)
            console.print(SUMMARY.format(**record.params))
    deliver_early(stage, records)


def _fit(stage: Stage, pool: Pool, record: RunRecord, folder: Path) -> None:
    labelled, unlabelled = pool[pool.labels != UNLABELLED], pool[pool.labels == UNLABELLED]
    fitted = fit_recipe(
        labelled,
        unlabelled if ARMS[record.name].unlabelled else unlabelled[:0],
        stage.config,
        record.seed,
        stage.device,
        encode=partial(_stored_features, stage, pool),
        checkpoints=stage.checkpoints / record.folder,
    )
    _judge(record, fitted)
    fitted.classifier.save(folder)
    facts = fitted.facts | {"backbone": fitted.classifier.description.backbone, "cross_validated": True}
    facts |= {"labelled": facts["labelled_images"], "unlabelled": facts["unlabelled_images"]}
    write_json(folder / "facts.json", facts | ({"steps": 0} if facts["choice"] == "frozen" else {}))
    record.keep_results(folder)


def _judge(record: RunRecord, fitted: Fitted) -> None:
    record.history = fitted.history
    record.validation = validation_scores(fitted.held_out, fitted.labels) if len(fitted.labels) else {}
    record.fault = "collapsed" if fitted.collapsed else None


def _stored_features(stage: Stage, stored: Pool, encoder: Encoder, pool: Pool) -> np.ndarray:
    """Those of the features stage. The changed copies that a fit makes are encoded here, and kept for the next."""
    name = features_file(encoder)
    if pool.arrays is stored.arrays:
        return np.load(stage.input("features", name), mmap_mode="r")[pool.index.row]
    if not (file := stage.kept([name, pool.digest()]) / name).exists():
        _save(file, encode(encoder, pool))
    return np.load(file)


def _save(file: Path, vectors: np.ndarray) -> None:
    with replacing(file) as partial_file, partial_file.open("wb") as stream:
        np.save(stream, vectors)
