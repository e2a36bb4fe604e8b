"""A DVC remote on an S3-compatible server, and tracking on an MLflow server."""

import shutil
import urllib.request

import pytest
from workspaces import commit, contents, metrics, runs

pytestmark = pytest.mark.services


def test_a_server_gets_runs_and_the_model_but_images_only_when_asked(finished, loopback, mlflow_uri):
    from mlflow import MlflowClient

    client = MlflowClient(mlflow_uri, mlflow_uri)

    def newest_parent():
        run = client.search_runs(["0"], "tags.`cgda.kind` = 'fold'")[0]
        return run, {artifact.path for artifact in client.list_artifacts(run.info.run_id)}

    parent, artifacts = newest_parent()
    assert artifacts == {"metrics.json", "details.json", "charts"}
    received = contents(loopback.folder / "mlartifacts")
    assert {"metrics.json", "weights.safetensors"} <= {path.name for path in received}
    assert not [path for path in received if path.name == "report.html" or path.suffix == ".npy"]
    assert {path.stem for path in received if path.suffix == ".png"} == {
        "relative_auc_by_arm",
        "auc_by_beta",
    }
    assert parent.data.metrics["mixmatch/auc"] == metrics(finished, "main")["arms"]["mixmatch"]["auc"]
    (child,) = client.search_runs(["0"], "attributes.run_name = 'mixmatch seed=1'")
    assert child.info.status == "FINISHED"
    assert [point.step for point in client.get_metric_history(child.info.run_id, "loss")] == [*range(6, 61, 6)]
    assert len(client.search_model_versions("name = 'cgda-w-main'")) == 1
    assert not (finished / "mlflow.db").exists()

    loopback.run(finished, "cgda", "run", "--set", "tracking.remote_images=true", MLFLOW_TRACKING_URI=mlflow_uri)
    assert newest_parent()[1] == artifacts | {"report.html", "index.html", "figures"}


def test_a_server_serves_the_current_model_and_gets_deleted_results_back(finished, loopback, mlflow_uri):
    from mlflow import MlflowClient

    client, name = MlflowClient(mlflow_uri, mlflow_uri), "cgda-w-main"

    def latest_after(*settings):
        loopback.run(finished, "cgda", "run", *settings, MLFLOW_TRACKING_URI=mlflow_uri)
        (latest,) = client.search_model_versions(f"name = '{name}'", 1, ["version_number DESC"])
        assert name in client.get_logged_model(latest.source.removeprefix("models:/")).tags["mlflow.modelVersions"]
        return latest

    first = latest_after("--set", "deliver=baseline")
    assert latest_after("--set", "deliver=mixmatch").tags["cgda.content"] != first.tags["cgda.content"]
    client.delete_run(first.run_id)
    client.delete_logged_model(first.source.removeprefix("models:/"))
    again = latest_after("--set", "deliver=baseline")
    assert again.tags == first.tags and client.get_run(again.run_id).info.lifecycle_stage == "active"


def test_a_queued_experiment_keeps_its_runs(finished, loopback):
    commit(finished)
    loopback.run(finished, "dvc", "exp", "run", "--queue", "-S", "train.seeds=[0]", "-S", "sweeps.beta=[]")
    loopback.run(finished, "dvc", "exp", "run", "--run-all")
    client, found = runs(finished)
    (parent,) = [run for run in found if run.data.params.get("train.seeds") == "[0]"]
    assert "report.html" in [file.path for file in client.list_artifacts(parent.info.run_id)]


def test_a_clone_pulls_what_was_pushed(finished, loopback, tmp_path):
    with loopback.server("-m", "moto.server", "-H", "127.0.0.1", "-p") as server:
        endpoint = f"http://{server.address}"
        urllib.request.urlopen(urllib.request.Request(f"{endpoint}/bucket", method="PUT")).close()
        loopback.run(finished, "dvc", "remote", "add", "--default", "store", "s3://bucket/cgda")
        loopback.run(finished, "dvc", "remote", "modify", "store", "endpointurl", endpoint)
        loopback.run(finished, "dvc", "push")

        clone = tmp_path / "clone"
        (clone / ".dvc").mkdir(parents=True)
        for name in ("dvc.yaml", "dvc.lock", "params.yaml", ".dvcignore", ".dvc/config"):
            shutil.copy(finished / name, clone / name)
        loopback.run(clone, "git", "init")
        loopback.run(clone, "dvc", "pull")
    for output in ("models", "work/crops", "work/supervised", "reports/main/figures"):
        assert contents(clone / output) == contents(finished / output) != {}
