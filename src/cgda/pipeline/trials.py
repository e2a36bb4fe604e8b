"""Training a stage's arms: a job for each seed, tracked as it runs and saved as it ends."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from cgda.config.schema import Config
from cgda.data.pools import Pool
from cgda.evaluation.metrics import has_collapsed, predicted_shares, score
from cgda.experiment.pools import Pools, split_training
from cgda.pipeline.dvc.stage import Stage
from cgda.pipeline.executor import execute
from cgda.pipeline.records import RunRecord
from cgda.pipeline.tracking import tracker_for
from cgda.progress import console
from cgda.storage import write_json
from cgda.training.arm_jobs import make_job
from cgda.training.classifier import Classifier
from cgda.training.jobs import Job, Trained

NO_HARD_SET = "the reference model left no sample to select; raise hard.gamma or label more reference frames"


@dataclass(frozen=True)
class Trial:
    """An arm on these pools. A sweep's point also has a name, and may have a configuration of its own."""

    arm: str
    pools: Pools
    facts: dict[str, Any] = field(default_factory=dict)
    name: str | None = None
    config: Config | None = None


def crop_pools(stage: Stage) -> dict[str, Pool]:
    training, validation = (Pool.open(stage.input("crops", role)) for role in ("training", "validation"))
    return split_training(training) | {"validation": validation}


def reference_pool(stage: Stage) -> Pool:
    return Pool.open(stage.input("crops", "reference"))


def run_planned_arms(stage: Stage, pools: Pools, **facts: Any) -> list[RunRecord]:
    return run_trials(stage, [Trial(arm, pools, facts) for arm in stage.plan["arms"]])


def run_trials(stage: Stage, trials: Sequence[Trial]) -> list[RunRecord]:
    runs: list[tuple[Job, RunRecord, Path]] = []
    for trial in trials:
        name = trial.name or trial.arm
        for seed in dict.fromkeys(stage.config.train.seeds):
            if job := make_job(trial.arm, trial.pools, trial.config or stage.config, seed):
                runs.append((job, stage.record(name, seed, _describe(trial, job)), stage.kept(job.digest, trial.arm)))
            else:
                write_json(stage.out / name.replace(" ", "_") / "skipped.json", {name: NO_HARD_SET})
    new = [(job, record, kept) for job, record, kept in runs if not record.take_results(kept)]
    tracker, records = tracker_for(stage), [record for _, record, _ in new]
    with tracker.watching(records) as logs:
        for position, trained in execute([job for job, *_ in new], [record.name for record in records], logs, stage):
            job, record, kept = new[position]
            trained.classifier.save(kept)
            _note_results(record, trained, job)
            record.keep_results(kept)
            tracker.finish(record)
            fault = f", {record.fault}" if record.fault else ""
            console.print(f"  {record.name}, seed {record.seed}: validation AUC {record.validation['auc']:.3f}{fault}")
    for _, record, kept in runs:
        record.save_with(kept, stage.out)
    return [record for _, record, _ in runs]


def validation_scores(logits: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    return score(logits, labels) | {"smallest_share": float(predicted_shares(logits).min())}


def _note_results(record: RunRecord, trained: Trained, job: Job) -> None:
    logits, labels = trained.validation_logits, job.validation.labels
    record.history = trained.history
    record.validation = validation_scores(logits, labels)
    record.fault = "diverged" if trained.diverged else "collapsed" if has_collapsed(logits, labels) else None


def load_model(stage: Stage, output: Path, record: RunRecord) -> Classifier:
    return Classifier.load(output / record.folder, stage.device)


def _describe(trial: Trial, job: Job) -> dict[str, Any]:
    """The same keys for every arm, so that runs line up in MLflow's compare view."""
    spec, beta = job.labelled.spec, job.losses.beta
    return {
        "arm": trial.arm,
        "method": job.method,
        **job.training.model_dump(),
        "size": spec.size,
        "beta": (len(spec.classes) if beta == "classes" else beta) if job.method == "mixmatch" else None,
        "k": len((job.unlabelled or job.labelled).only("synthetic")),
        "gamma": None,
        "labelled": len(job.labelled),
        "unlabelled": len(job.unlabelled or ()),
        "sweep": None,
        "point": None,
    } | trial.facts
