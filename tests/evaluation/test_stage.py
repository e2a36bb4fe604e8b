"""The `evaluate` stage, on the smallest workspace that holds what it reads."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from inference.labelled_frames import CLASSES, frames
from inference.sample_models import lively

from cgda.config.schema import Config
from cgda.data.crops import as_tensor, cut
from cgda.data.dataset import CORNERS
from cgda.data.images import decode
from cgda.data.pools import Pool
from cgda.data.readers import read_dataset
from cgda.inference.evaluate import evaluate as evaluate_command
from cgda.inference.predict import predict
from cgda.pipeline.dvc.declarations import Declaration
from cgda.pipeline.dvc.stage import Stage
from cgda.pipeline.frames import Frames
from cgda.pipeline.model_results import description
from cgda.pipeline.records import RunRecord
from cgda.pipeline.stages.evaluate import evaluate
from cgda.report import terminal
from cgda.storage import read_json, write_json


def record(arm, labelled=8, unlabelled=0):
    params = {"arm": arm, "sweep": None, "weights": None, "labelled": labelled, "unlabelled": unlabelled}
    return RunRecord(arm, "supervised", 0, "key", params, {})


@pytest.fixture
def results(tmp_path, monkeypatch):
    """What the stage writes for a baseline, where the data's vans are cars."""
    monkeypatch.chdir(tmp_path)
    data, model = read_dataset(frames(Path("data"), (*CLASSES, "van"))), lively(classes=CLASSES)
    mapping = {name: [name] for name in CLASSES} | {"car": ["car", "van"]}
    deps = tuple(Path("work", name, "main") for name in ("partition", "crops", "supervised", "hard_set", "detector"))
    stage = Stage(
        "evaluate", "main", Config(device="cpu", data={"path": "data", "classes": mapping}), Declaration(deps)
    )
    for role in ("labelled", "validation", "reference", "test"):
        table = data.frames[(data.frames.split == "test") == (role == "test")]
        boxes = data.boxes[data.boxes.image.isin(table.image)].reset_index(drop=True)
        Frames(table, boxes, False).save(stage.input("partition", role))
        corners, spec = torch.tensor(boxes[CORNERS].to_numpy(np.float32)), model.description.crops
        crops = [cut(as_tensor(decode(data.root / name)), corners[[row]], spec) for row, name in boxes.image.items()]
        labels = boxes.label.replace("van", "car").map(CLASSES.index)
        index = boxes.assign(label=labels, source="ground_truth", unit=boxes.index // 2, clean=True, row=boxes.index)
        Pool(spec, (np.concatenate(crops),), index).save(stage.input("crops", role.replace("labelled", "training")))
    write_json(stage.input("partition", "test", "leaks.json"), {"unordered": 0, "single_objects": ["vélo"]})
    write_json(stage.input("hard_set", "selection.json"), {"gamma": 0.5, "hard": 1, "errors": 1})
    record("baseline").save(stage.input("supervised"))
    model.save(stage.input("supervised") / record("baseline").folder)
    evaluate(stage)
    return stage.unfinished


def test_the_commands_agree_with_the_pipeline_on_its_test_set(results):
    model, stored = results / "models/main", read_json(results / "reports/main/metrics.json")
    test, every = (json.loads(evaluate_command(model, Path("data"), True, split=split)) for split in ("test", None))
    for scores in (test, every["clean"]):
        for name, value in stored["model"].items():
            assert [scores[name], *scores["intervals"][name]] == pytest.approx([value, *stored["intervals"][name]])
    assert (test["count"], every["leaked"], stored["detection"]) == (16, 8, None)
    shortest = read_json(results / "reports/main/scores.json")
    assert all(shortest[key] == stored[key] for key in ("model", "k", "gamma"))

    predict(model, Path("data"), Path("out.csv"))
    ours = pd.read_csv(results / "reports/main/predictions.csv")
    both = ours.merge(pd.read_csv("out.csv"), on=["image", *CORNERS, "class"])
    assert len(both) == 16 and both.p_car_x.tolist() == pytest.approx(both.p_car_y.tolist(), abs=1e-5)
    assert both.true_class_x.equals(both.true_class_y.replace("van", "car"))

    said = " ".join(terminal.fold(read_json(results / "reports/main/details.json")).split())
    assert "It learnt from 8 labelled boxes" in said and "means little: “vélo”" in said


@pytest.mark.parametrize(
    ("run", "weak", "counts"),
    [
        (record("cgda", 30, 1500), 500, [30, 500, 1000]),
        (record("cgda", 30, 1030), 0, [30, 0, 1000]),  # the labelled crops stood in for unlabelled ones
        (record("synthetic_only", 30, 1000), 500, [30, 0, 1000]),
        (record("cgda_labelled", 60), 500, [30, 0, 30]),
    ],
)
def test_real_and_synthetic_images_are_counted_apart(run, weak, counts):
    found = description(run, {"ground_truth": 10, "strong": 20, "u_low": weak, "u_high": 0, "unlabelled": 0})
    assert [found[kind] for kind in ("labelled", "unlabelled", "synthetic")] == counts
