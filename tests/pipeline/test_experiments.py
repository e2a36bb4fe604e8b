"""One workspace inside a larger git repository, with DVC's symlink cache, through the life of an experiment."""

import json
import shutil
from pathlib import Path

import pytest
from workspaces import class_folders, command, commit, contents, make, metrics, published, runs, stages_run

from cgda.config.params import update
from cgda.pipeline.tracking import Tracker

SMALL = {"folds": {"main": {}}, "data__range_pattern": None, "split__labelled_frames": None, "detector__model": None}
A, B = "train.steps=60", "train.steps=70"


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    """Parameters A are committed, and have been run again after B. The user has left notes among the results."""
    outer = tmp_path_factory.mktemp("outer")
    command(outer, "git", "init")
    folder = make(outer / "study", class_folders(tmp_path_factory.mktemp("data")), arms=["mixup"], **SMALL)
    command(folder, "dvc", "config", "cache.type", "symlink")
    command(folder, "cgda", "run", "--set", A, "--set", "deliver=mixup")
    commit(outer)
    for name in ("models/main", "reports/main", "reports/main/figures"):
        (folder / name / "notes.png").write_text("mine")
    first = (folder / "models/main/weights.safetensors").read_bytes()
    command(folder, "dvc", "exp", "run", "--name", "longer", "-S", B)
    difference = json.loads(command(folder, "dvc", "metrics", "diff", "--json", "--all"))
    assert "auc.mixup" in next(iter(difference.values())) and "model.auc" in next(iter(difference.values()))
    assert (folder / "models/main/weights.safetensors").read_bytes() != first
    assert "supervised" not in stages_run(command(folder, "cgda", "run", "--set", A))
    assert (folder / "models/main/weights.safetensors").read_bytes() == first
    return folder


def latest_weights(workspace):
    client, _ = runs(workspace)
    latest = max(client.search_model_versions(), key=lambda version: int(version.version))
    folder = Path(client.get_model_version_download_uri(latest.name, latest.version))
    assert folder.is_relative_to(workspace)
    return (folder / "artifacts/model/weights.safetensors").read_bytes()


def test_the_users_files_survive_and_stay_out_of_the_registry(workspace):
    assert len(list(workspace.glob("[mr]*s/main/**/notes.png"))) == 3
    assert not list((workspace / "mlruns").rglob("notes.png"))


def test_the_latest_registered_model_is_the_current_one(workspace):
    assert latest_weights(workspace) == (workspace / "models/main/weights.safetensors").read_bytes()


def test_the_folds_run_tells_what_happened(workspace):
    client, found = runs(workspace)
    (parent,) = [run for run in found if run.data.params.get("train.steps") == "60"]
    assert "delivered `mixup`" in parent.data.tags["mlflow.note.content"]
    assert 1000 < parent.info.end_time - parent.info.start_time < 900_000
    images = {
        file.path for folder in ("charts", "figures") for file in client.list_artifacts(parent.info.run_id, folder)
    }
    assert {"charts/relative_auc_by_arm.png", "figures/roc.png"} <= images
    logged = client.get_logged_model(parent.outputs.model_outputs[0].model_id)
    assert logged.params["arm"] == "mixup" and "cgda-study-main" in logged.tags["mlflow.modelVersions"]
    assert {each.key: each.value for each in logged.metrics}["model/auc"] == metrics(workspace, "main")["model"]["auc"]


def test_a_temporary_experiment_keeps_its_runs_and_dvc_shows_its_scores(workspace):
    command(workspace, "dvc", "exp", "run", "--temp", "--name", "aside", "-S", "train.steps=50")
    client, found = runs(workspace)
    (parent,) = [run for run in found if run.data.params.get("train.steps") == "50"]
    assert "report.html" in [file.path for file in client.list_artifacts(parent.info.run_id)]
    assert latest_weights(workspace) == (workspace / "models/main/weights.safetensors").read_bytes()
    header, *rows = (line.split(",") for line in command(workspace, "dvc", "exp", "show", "--csv").split())
    assert {row[0] for row in rows} >= {"longer", "aside"}
    assert all(0 <= float(row[header.index("model.auc")]) <= 1 for row in rows)
    short = command(workspace, "dvc", "exp", "show", "--csv", "--only-changed", "--drop", ".*/|reports$").split()[0]
    assert "train.steps" in short and short.count(",") < 14


def test_mlflow_run_takes_k_and_gamma_for_one_run_and_a_new_arm_trains_alone(workspace, tmp_path):
    copy = shutil.copytree(workspace, tmp_path / "study", symlinks=True)
    update(params := copy / "params.yaml", {"arms": ["mixup", "ref_all", "cgda"]})
    before, untouched = params.read_bytes(), contents(workspace)
    options = ["-P", "fold=main", "-P", "k=12", "-P", "gamma=1", "--env-manager", "local"]
    output = command(copy, "mlflow", "run", ".", *options, MLFLOW_DISABLE_TELEMETRY="true")
    assert (metrics(copy, "main")["k"], metrics(copy, "main")["gamma"]) == (12, 1)
    assert "ref_all, seed 0" in output and "mixup, seed 0" not in output
    assert params.read_bytes() == before

    assert contents(workspace) == untouched
    assert {run.info.run_id for run in runs(workspace)[1]} < {run.info.run_id for run in runs(copy)[1]}
    assert all(run.info.artifact_uri.startswith(str(copy)) for run in runs(copy)[1])
    assert latest_weights(copy) == (copy / "models/main/weights.safetensors").read_bytes()


def test_a_clone_compares_experiments_after_a_pull(workspace, tmp_path):
    remote = ["remote", "add", "--local", "--default", "store", str(tmp_path / "store")]
    command(workspace, "dvc", *remote)
    command(workspace, "dvc", "push", "--all-commits")
    command(tmp_path, "git", "clone", str(workspace.parent), "clone")
    clone = tmp_path / "clone/study"
    command(clone, "dvc", *remote)
    command(clone, "dvc", "pull")
    expected = metrics(workspace, "main")["model"]["auc"]
    assert metrics(clone, "main") == metrics(workspace, "main")
    assert f",{expected}," in command(clone, "dvc", "exp", "show", "--csv")
    assert "model.auc" in command(clone, "dvc", "metrics", "diff", "--all")


def test_publishing_restores_what_was_deleted(workspace, monkeypatch, capsys):
    monkeypatch.chdir(workspace)
    client, _ = runs(workspace)

    def children():
        return sorted(run.info.run_name for run in Tracker("main").children.values())

    expected, parent = children(), Tracker("main").parent
    client.delete_run(next(iter(Tracker("main").children.values())).info.run_id)
    client.delete_logged_model(parent.outputs.model_outputs[0].model_id)
    published(workspace)
    assert children() == expected
    assert latest_weights(workspace) == (workspace / "models/main/weights.safetensors").read_bytes()
    assert client.get_logged_model(client.search_model_versions()[0].source.removeprefix("models:/"))

    client.delete_run(parent.info.run_id)
    client.delete_registered_model("cgda-study-main")
    published(workspace)
    assert children() == expected and len(client.search_model_versions()) == 1

    client.delete_experiment(gone := client.create_experiment("gone"))
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "gone")
    published(workspace)
    assert f"mlflow experiments restore -x {gone}" in capsys.readouterr().err
