"""The whole pipeline on simulated frames. The tests share one finished workspace, and copy it to change it."""

import json
import os
import re
import shutil
import signal
import subprocess

import pandas as pd
import pytest
import yaml
from PIL import Image, ImageOps
from workspaces import command, contents, guarded, make, metrics, runs, stages_run

from cgda.config import params
from cgda.data.simulator import simulate
from cgda.experiment.arms import ARMS

EVERYTHING = {"arms": "all", "sweeps__k": [0, 20], "sweeps__gamma": [0.9], "sweeps__beta": [5]}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data") / "caméra 1"
    simulate(folder, 8, 0)
    return folder


@pytest.fixture(scope="module")
def finished(data, tmp_path_factory):
    before = contents(data)
    workspace = make(tmp_path_factory.mktemp("runs") / "mon étude", data, **EVERYTHING)
    output = command(workspace, "cgda", "run")
    assert contents(data) == before
    return workspace, output


def test_every_arm_is_scored_printed_and_reported(finished):
    workspace, output = finished
    arms, page = metrics(workspace)["arms"], (workspace / "reports/med/report.html").read_text(encoding="utf-8")
    assert list(arms) == list(ARMS)
    assert "Warning" not in output
    for name, scores in arms.items():
        assert scores["relative_auc"] == pytest.approx(100 * (scores["auc"] / arms["baseline"]["auc"] - 1))
        assert re.search(rf"{name} +{scores['auc']:.3f}", output)
        assert name in page


def test_dvc_versions_every_file_of_the_model_and_every_figure(finished):
    stages = yaml.safe_load((finished[0] / "dvc.lock").read_bytes())["stages"].values()
    counts = {out["path"]: out.get("nfiles") for stage in stages for out in stage["outs"]}
    for folder in ("models/med", "reports/med/figures"):
        assert counts[folder] == len(contents(finished[0] / folder))


def test_the_default_model_is_trained_first_and_delivered(finished):
    workspace, output = finished
    events = ["models/med classifies boxes now", "\nrecommended_detector@med", "models/med is ready", "\ndetector@med"]
    assert sorted(events, key=output.index) == events
    stored = json.loads((workspace / "models/med/detector/screen.json").read_bytes())
    assert metrics(workspace)["detection"]["confidence"] == stored["threshold"]
    assert metrics(workspace)["delivered"] == "recommended"
    assert metrics(workspace)["model"]["auc"] == metrics(workspace)["arms"]["recommended"]["auc"]


def test_a_sweeps_curve_has_the_true_values_and_the_arms_own_point(finished):
    client, found = runs(finished[0])
    own = metrics(finished[0])
    for sweep, steps in (("k", [0, 20, 40]), ("gamma", sorted([900, round(1000 * own["gamma"])]))):
        (run,) = [run for run in found if run.info.run_name.startswith(f"sweep_{sweep} curve")]
        curve = {point.step: point.value for point in client.get_metric_history(run.info.run_id, "cgda/auc")}
        assert sorted(curve) == steps
        assert curve[40 if sweep == "k" else round(1000 * own["gamma"])] == own["arms"]["cgda"]["auc"]


def test_mlflow_has_one_parent_and_uniform_children(finished):
    client, found = runs(finished[0])
    (parent,) = [run for run in found if "mlflow.parentRunId" not in run.data.tags]
    classifiers = {run.info.run_name: run for run in found if "arm" in run.data.params}
    assert {run.info.status for run in found} == {"FINISHED"}
    assert {run.data.tags.get("mlflow.parentRunId") for run in found} == {None, parent.info.run_id}
    keys = {name: frozenset(run.data.params) for name, run in classifiers.items()}
    (shared,) = {own for name, own in keys.items() if not name.startswith("recommended")}
    assert keys["recommended seed=0"] >= shared
    assert {f"{arm} seed=0" for arm in [*ARMS, "cgda k=20", "cgda gamma=0.9"]} <= classifiers.keys()
    cgda = classifiers["cgda seed=0"]
    assert cgda.data.metrics["auc"] == parent.data.metrics["cgda/auc"] == metrics(finished[0])["arms"]["cgda"]["auc"]
    assert [point.step for point in client.get_metric_history(cgda.info.run_id, "loss")] == list(range(1, 11))
    locked = yaml.safe_load((finished[0] / "dvc.lock").read_bytes())["stages"]["synthetic@med"]["outs"][0]["md5"]
    assert cgda.data.tags["dvc.work/synthetic"] == locked


def test_a_second_run_trains_nothing_and_adds_no_run(finished):
    count = len(runs(finished[0])[1])
    assert stages_run(command(finished[0], "dvc", "repro")) == set()
    assert re.findall("Running stage '(.*)'", command(finished[0], "dvc", "repro")) == ["plan"]
    assert len(runs(finished[0])[1]) == count


def test_a_lost_database_is_filled_again_without_training(finished, tmp_path):
    workspace = shutil.copytree(finished[0], tmp_path / "copy", ignore=shutil.ignore_patterns("mlflow.db", "mlruns"))
    assert stages_run(command(workspace, "dvc", "repro")) == set()
    assert len(runs(workspace)[1]) == len(runs(finished[0])[1])


def test_changing_k_reruns_nothing_upstream_and_the_new_run_shows_cached_arms_too(finished, tmp_path):
    workspace = shutil.copytree(finished[0], tmp_path / "copy")
    settings = ["synthetic.k=20", "arms=baseline,mixup,mixmatch,ref_all,cgda", "sweeps.gamma=[]"]
    output = command(workspace, "cgda", "run", *(f"--set={setting}" for setting in settings))
    assert stages_run(output) == {"synthetic", "semi_supervised", "evaluate", "report"}
    _, found = runs(workspace)
    (parent,) = [run for run in found if run.data.params.get("synthetic.k") == "20"]
    children = {
        run.info.run_name: run for run in found if run.data.tags.get("mlflow.parentRunId") == parent.info.run_id
    }
    assert children["baseline seed=0"].data.metrics["auc"] == metrics(finished[0])["arms"]["baseline"]["auc"]
    assert children["cgda seed=0"].data.metrics["auc"] == children["cgda k=20 seed=0"].data.metrics["auc"]


def test_test_frames_and_hidden_labels_change_no_weight_and_neither_does_a_kill(finished, data, tmp_path):
    altered = shutil.copytree(data, tmp_path / "altered")
    roles = {
        role: pd.read_parquet(finished[0] / "work/partition/med" / role / "frames.parquet").image
        for role in ("test", "unlabelled")
    }
    for image in roles["test"]:
        ImageOps.invert(Image.open(altered / image)).save(altered / image)
    for image in [*roles["test"], *roles["unlabelled"]]:
        file = altered / image.replace("JPEGImages", "Annotations").replace(".png", ".xml")
        text = re.sub(
            "tracked|wheeled", lambda name: "wheeled" if name[0] == "tracked" else "tracked", file.read_text()
        )
        file.write_text(re.sub(r"<xmin>(\d+)", lambda x: f"<xmin>{int(x[1]) // 2}", text))
    workspace = make(tmp_path / "workspace", altered)

    for stage, how in (("supervised", signal.SIGKILL), ("semi_supervised", signal.SIGINT)):
        interrupt(workspace, stage, how)
    lock = workspace / "dvc.lock"
    lock.write_bytes(lock.read_bytes().rpartition(b"path:")[0] + b"pa")  # as a kill leaves it while DVC writes
    command(workspace, "cgda", "run")

    weights, expected = contents(workspace / "work", "*.safetensors"), contents(finished[0] / "work", "*.safetensors")
    assert len(weights) == 10
    assert [name for name in weights if weights[name] != expected[name]] == []
    assert metrics(workspace)["arms"]["cgda"]["auc"] != metrics(finished[0])["arms"]["cgda"]["auc"]
    assert {run.info.status for run in runs(workspace)[1]} == {"FINISHED"}


def interrupt(workspace, stage, how):
    """Hold the stage as it saves its first model. Then kill `cgda run` alone, or press Ctrl-C, which reaches all."""
    running = subprocess.Popen(
        ["cgda", "run"],
        cwd=workspace,
        env=guarded(workspace, PAUSE_AT_FILE=f"kept/{stage}@.*model.json")[0],
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a shell's background jobs ignore it
    )
    assert any(line == "paused\n" for line in running.stderr)
    (os.killpg if how == signal.SIGINT else os.kill)(running.pid, how)
    assert "Traceback" not in running.communicate(timeout=300)[1]  # the pipe closes only once they all have ended
    assert running.returncode != 0


def test_the_papers_detector_sees_no_validation_label_and_the_delivered_one_does(finished, data, tmp_path):
    altered = shutil.copytree(data, tmp_path / "altered")
    for image in pd.read_parquet(finished[0] / "work/partition/med/validation/frames.parquet").image:
        file = altered / image.replace("JPEGImages", "Annotations").replace(".png", ".xml")
        file.write_text(re.sub(r"<xmin>(\d+)", lambda x: f"<xmin>{int(x[1]) // 2}", file.read_text()))
    workspace = make(tmp_path / "workspace", altered)
    command(workspace, "dvc", "repro", "detector@med")
    same = {
        stage: contents(workspace / "work" / stage, "*.safetensors")
        == contents(finished[0] / "work" / stage, "*.safetensors")
        for stage in ("detector", "recommended_detector")
    }
    assert same == {"detector": True, "recommended_detector": False}


def test_a_rerun_that_stops_before_its_detector_leaves_the_whole_model(finished, tmp_path):
    workspace = shutil.copytree(finished[0], tmp_path / "copy")
    params.update(workspace / "params.yaml", {"recommended.steps": 12})
    assert stages_run(command(workspace, "dvc", "repro", "labels_only@med")) == {"labels_only"}
    assert contents(workspace / "models") == contents(finished[0] / "models")
