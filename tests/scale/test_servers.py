"""A DVC remote on an S3-compatible server, and tracking on an MLflow server."""

import shutil
import urllib.request

import pytest
from workspaces import contents, metrics

pytestmark = pytest.mark.services


def test_a_server_gets_runs_and_the_model_but_images_only_when_asked(finished, loopback, mlflow_uri):
    from mlflow import MlflowClient

    client = MlflowClient(mlflow_uri, mlflow_uri)

    def newest_parent():
        run = client.search_runs(["0"], "tags.`cgda.kind` = 'fold'")[0]
        return run, {artifact.path for artifact in client.list_artifacts(run.info.run_id)}

    parent, artifacts = newest_parent()
    assert artifacts == {"metrics.json", "details.json"}
    received = contents(loopback.folder / "mlartifacts")
    assert {"metrics.json", "weights.safetensors"} <= {path.name for path in received}
    assert not [path for path in received if path.name == "report.html" or path.suffix in (".png", ".npy")]
    assert parent.data.metrics["mixmatch/auc"] == metrics(finished, "main")["arms"]["mixmatch"]["auc"]
    (child,) = client.search_runs(["0"], "attributes.run_name = 'mixmatch seed=1'")
    assert child.info.status == "FINISHED"
    assert [point.step for point in client.get_metric_history(child.info.run_id, "loss")] == [*range(6, 61, 6)]
    assert [version.name for version in client.search_model_versions()] == ["cgda-w-main"]
    assert not (finished / "mlflow.db").exists()

    loopback.run(finished, "cgda", "run", "--set", "tracking.remote_images=true", MLFLOW_TRACKING_URI=mlflow_uri)
    assert newest_parent()[1] == artifacts | {"report.html", "index.html"}


def test_a_clone_pulls_what_was_pushed(finished, loopback, tmp_path):
    with loopback.server("-m", "moto.server", "-H", "127.0.0.1", "-p") as server:
        endpoint = f"http://{server.address}"
        urllib.request.urlopen(urllib.request.Request(f"{endpoint}/bucket", method="PUT")).close()
        loopback.run(finished, "dvc", "remote", "add", "--default", "store", "s3://bucket/cgda")
        loopback.run(finished, "dvc", "remote", "modify", "store", "endpointurl", endpoint)
        loopback.run(finished, "dvc", "push")

        clone = tmp_path / "clone"
        (clone / ".dvc").mkdir(parents=True)
        for name in ("dvc.yaml", "dvc.lock", "params.yaml", ".dvcignore", ".dvc/config", ".dvc/config.local"):
            shutil.copy(finished / name, clone / name)
        loopback.run(clone, "dvc", "pull")
    for output in ("models", "work/crops", "work/supervised", "reports/main/figures"):
        assert contents(clone / output) == contents(finished / output) != {}
