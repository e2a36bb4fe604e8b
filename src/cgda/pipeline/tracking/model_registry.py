"""The delivered model in MLflow's registry, in a form that `mlflow models serve` runs."""

import hashlib
import json
import os
import re
import shutil
import tempfile
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path

import cgda
from cgda.data.dataset import CORNERS
from cgda.inference import probability_columns
from cgda.pipeline.dvc.outputs import files_in, own_files
from cgda.pipeline.tracking.database import home
from cgda.pipeline.tracking.store import Store
from cgda.registry import BACKBONES
from cgda.storage import digest, read_versioned

# What predicting imports. cgda itself is on no index, so its code goes into the model instead.
REQUIREMENTS = (
    *("beautifulsoup4", "imagecodecs", "lxml", "mlflow", "numpy", "opencv-python-headless", "pandas", "pillow"),
    *("pydantic", "rich", "ruamel.yaml", "safetensors", "tifffile", "timm", "torch", "torchvision"),
)
CONTENT = "cgda.content"


def register_model(
    store: Store, run: str, model: Path, fold: str, arm: str = "", scores: Mapping[str, float] | None = None
) -> None:
    """Log the model under the run, and make it the latest version of cgda-<workspace>-<fold> unless it is already.

    An experiment that DVC runs in a temporary copy is not the workspace's current model, so it is only logged.
    """
    from mlflow.exceptions import MlflowException

    client, name = store.client, re.sub(r"[^\w.-]+", "-", f"cgda-{home().name}-{fold}")
    files = own_files(model) or files_in(model)
    content = digest({file: hashlib.sha256((model / file).read_bytes()).hexdigest() for file in files})
    logged = _already_logged(store, content) or _log(store, run, model, files, {CONTENT: content}, arm, scores or {})
    if home() != Path.cwd():
        store.log(run, tags={"cgda.model": f"models:/{logged}"})
        return
    try:
        client.create_registered_model(name)
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise
    versions = client.search_model_versions(f"name = '{name}'", max_results=1, order_by=["version_number DESC"])
    if versions and versions[0].source == f"models:/{logged}":
        latest = versions[0]
    else:
        facts = {CONTENT: content, "arm": arm} | {key: f"{value:.3f}" for key, value in (scores or {}).items()}
        origin = client.get_logged_model(logged).source_run_id  # a server accepts no other run
        latest = client.create_model_version(name, f"models:/{logged}", origin, facts, model_id=logged)
        # The model's page reads this tag, which only `mlflow.register_model` and a server would set.
        registered = json.dumps([{"name": name, "version": latest.version}])
        client.set_logged_model_tags(logged, {"mlflow.modelVersions": registered})
    store.log(run, tags={"cgda.model": f"models:/{name}/{latest.version}"})


def _already_logged(store: Store, content: str) -> str | None:
    found = store.client.search_logged_models([store.experiment], f"tags.`{CONTENT}` = '{content}'")
    return next((model.model_id for model in found if model.status == "READY"), None)


def _log(
    store: Store, run: str, model: Path, files: list[str], tags: dict[str, str], arm: str, scores: Mapping[str, float]
) -> str:
    """Through the client, because `mlflow.pyfunc.log_model` would reopen the run. Returns the logged model's id."""
    from mlflow.entities import LoggedModelOutput
    from mlflow.models import Model, ModelSignature
    from mlflow.types import ColSpec, Schema
    from mlflow.types.schema import AnyType

    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
    classes = read_versioned(model / "model.json")["crops"]["classes"]
    # As doubles, MLflow would refuse whole numbers.
    inputs = [ColSpec("binary", "image"), *(ColSpec(AnyType(), corner, required=False) for corner in CORNERS)]
    outputs = [ColSpec("string", "class"), *(ColSpec("float", column) for column in probability_columns(classes))]
    named = (model / "model.json").read_text(encoding="utf-8")
    extensions = {entry.dist.name for name, entry in BACKBONES.installed.items() if entry.dist and f'"{name}"' in named}
    logged, status = (
        store.client.create_logged_model(store.experiment, "model", run, tags, {"arm": arm}).model_id,
        "FAILED",
    )
    try:
        with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as plain:
            from mlflow.pyfunc import save_model

            for file in files:  # MLflow refuses links, which DVC's cache may make of them
                Path(plain, "model", file).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(model / file, Path(plain, "model", file))
            save_model(
                folder,
                python_model=str(Path(__file__).with_name("served.py")),
                artifacts={"model": str(Path(plain, "model"))},
                code_paths=[str(Path(cgda.__file__).parent)],
                signature=ModelSignature(Schema(inputs), Schema(outputs)),  # type: ignore[arg-type]
                pip_requirements=[
                    f"{name}=={version(name).partition('+')[0]}" for name in (*REQUIREMENTS, *extensions)
                ],
                mlflow_model=Model(run_id=run, model_id=logged),
            )
            store.client.log_model_artifacts(logged, folder)
        store.client.log_outputs(run, [LoggedModelOutput(logged, 0)])
        for key, value in scores.items():
            store.client.log_metric(run, f"model/{key}", value, model_id=logged)
        status = "READY"
    finally:
        store.client.finalize_logged_model(logged, status)  # type: ignore[arg-type]
    return logged
