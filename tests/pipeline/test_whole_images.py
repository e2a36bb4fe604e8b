"""Class folders through the same pipeline, and awkward cases on the way."""

import subprocess

import numpy as np
import pytest
from PIL import Image
from toys import bars
from workspaces import command, guarded, make, metrics, runs

from cgda.config import params
from cgda.errors import CgdaError
from cgda.workspace.create import create

NAMES = ("=1+1 $(touch ran)", "<b>é")
PLAIN = {"data__range_pattern": None, "split__labelled_frames": None, "train__steps": 60, "detector__model": None}


@pytest.fixture
def data(tmp_path):
    pool = bars(60)
    for number, (image, label) in enumerate(zip(pool.images(), pool.labels, strict=True)):
        (folder := tmp_path / "data" / NAMES[label]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image[0].astype(np.uint16) * 8 + 7000).save(folder / f"{number}.PNG")
    return tmp_path / "data"


def test_two_folds_at_once_an_empty_hard_set_and_a_server_that_is_down(data, tmp_path):
    workspace = make(
        tmp_path / "w",
        data,
        folds={"one": {}, "two": {}},
        data__classes={name: [name] for name in NAMES},
        hard__gamma=0,
        **PLAIN,
    )
    # The guard refuses this address, as it does every other.
    output = command(workspace, "cgda", "run", "--fold", "one", MLFLOW_TRACKING_URI="http://127.0.0.1:9")
    assert "The next run publishes what it missed" in output
    guarded(workspace)[1].unlink()

    environment, log = guarded(workspace)
    both = [
        subprocess.Popen(["cgda", "run", "--fold", fold], cwd=workspace, env=environment) for fold in ("one", "two")
    ]
    assert [run.wait(900) for run in both] == [0, 0]
    assert not log.exists()

    result = metrics(workspace, "one")
    assert result == metrics(workspace, "two")
    assert result["arms"][result["delivered"]]["auc"] == 1
    assert result["arms"]["detector_labels"] == result["arms"]["baseline"]
    assert (result["pools"]["hard"], list(result["skipped"])) == (0, ["cgda"])
    baselines = [run for run in runs(workspace)[1] if run.info.run_name == "baseline seed=0"]
    assert sorted(run.data.params["fold"] for run in baselines if run.data.metrics["auc"] == 1) == ["one", "two"]
    assert not list(tmp_path.rglob("ran"))
    assert "<b>é" not in (workspace / "reports/one/report.html").read_text(encoding="utf-8")


def test_one_class_stops_the_run_before_any_training(data, tmp_path):
    workspace = make(tmp_path / "w", data, folds={"main": {}}, data__exclude=[NAMES[1]], **PLAIN)
    assert "needs two classes" in command(workspace, "cgda", "run", succeeds=False)
    assert not (workspace / "work/supervised").exists()


def test_data_where_the_pipeline_writes_is_refused_and_kept(data, tmp_path):
    workspace = make(tmp_path / "w", data, folds={"main": {}}, **PLAIN)
    moved = data.rename(workspace / "data/source")
    assert "which the pipeline overwrites" in command(
        workspace, "cgda", "run", "--set=data.path=data/source", succeeds=False
    )
    assert len(list(moved.rglob("*.PNG"))) == 60


def test_init_picks_values_from_the_data_and_overwrites_nothing(data, tmp_path):
    create(tmp_path / "w", None, data, {"device": "cpu", "train.steps": 7})
    config = params.load(tmp_path / "w/params.yaml")
    assert (config.detector.model, config.train.backbone, config.train.steps) == (None, "small", 7)
    assert create(tmp_path / "offline", "hit-uav", data, {"recommended.weights": None}).recommended.backbone == "small"
    with pytest.raises(CgdaError, match="would overwrite"):
        create(tmp_path / "w", None, data, {})
