"""What the `evaluate` stage records of the delivered model: its scores, its answers and what it learnt from."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cgda.data.dataset import CORNERS
from cgda.data.pools import Pool
from cgda.data.tables import write_csv
from cgda.evaluation.predictions import Predictions
from cgda.experiment.arms import ARMS
from cgda.inference import probability_columns
from cgda.inference.model import load
from cgda.inference.whole_frames import score_whole_frames
from cgda.pipeline.dvc.stage import Stage
from cgda.pipeline.frames import Frames
from cgda.pipeline.records import RunRecord
from cgda.storage import read_json

OUTCOMES = "outcomes.parquet"  # of the boxes in the frames that were searched
SYNTHETIC_POOLS = {"synthetic", "guided", "unguided", "reconstructions"}


def predictions_of(test: Pool, logits: np.ndarray) -> Predictions:
    return Predictions(test.spec.classes, test.index, logits)


def write_predictions(predictions: Predictions, file: Path) -> None:
    """In the columns of `cgda predict`."""
    names, items = np.array(predictions.classes), predictions.items
    chances = pd.DataFrame(predictions.probabilities.astype(np.float32), items.index, probability_columns(names))
    answers = items[["image", *CORNERS]].round(2).assign(**{"class": names[predictions.predicted]})
    write_csv(answers.join(chances).assign(true_class=names[predictions.labels], clean=items.clean), file)


def classifier_scores(stage: Stage, predictions: Predictions) -> dict[str, Any]:
    leaks = read_json(stage.input("partition", "test", "leaks.json"))
    return predictions.scores() | {key: leaks[key] for key in ("unordered", "single_objects")}


def detection_scores(stage: Stage, model: Path, truth: pd.DataFrame) -> dict[str, Any] | None:
    """Leaves each box's outcome for the report."""
    folder = stage.input("partition", "test")
    if (test := Frames.load(folder)).whole_images or not (model / "detector").is_dir():
        return None
    read, seen = partial(test.read, config=stage.config), pd.read_parquet(folder / "repeated.parquet")
    scores, outcomes = score_whole_frames(load(model, stage.config.device), test.table, truth, read, ignored=seen)
    if outcomes is not None:
        outcomes.to_parquet(stage.out / OUTCOMES)
    return scores


def description(record: RunRecord, pools: dict[str, int]) -> dict[str, Any]:
    """What the model is, and how many real and synthetic images it learnt from."""
    params = record.params
    if "description" in params:  # a recipe speaks for itself
        counts = {"labelled": params["labelled_images"], "unlabelled": params["unlabelled_images"], "synthetic": 0}
        return {"seed": record.seed, "description": params["description"], **counts}
    arm = ARMS.get(params["arm"], ARMS["cgda_iter2"])  # later iterations have no row of their own
    start = "pretrained weights" if params["weights"] else "scratch"
    d_l, d_u = pools["ground_truth"] + pools["strong"], pools["u_low"] + pools["u_high"] + pools["unlabelled"]
    counts = {"labelled": params["labelled"], "unlabelled": 0, "synthetic": 0}
    if "d_u" in arm.unlabelled and params["unlabelled"]:
        counts["unlabelled"] = d_u
    if SYNTHETIC_POOLS.intersection(arm.unlabelled):
        counts["synthetic"] = params["unlabelled"] - ((d_u or d_l) if "d_u" in arm.unlabelled else 0)
    if SYNTHETIC_POOLS.intersection(arm.labelled):
        counts |= {"labelled": d_l, "synthetic": params["labelled"] - d_l}
    described = f"a neural network trained from {start}, by the recipe “{params['arm']}”"
    return {"seed": record.seed, "description": described, **counts}
