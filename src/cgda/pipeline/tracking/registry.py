"""The delivered model in MLflow's registry, in a form that `mlflow models serve` runs."""

import hashlib
import os
import re
import tempfile
from importlib.metadata import version
from pathlib import Path

import cgda
from cgda.data.dataset import CORNERS
from cgda.data.files import walk
from cgda.inference import probability_columns
from cgda.pipeline.tracking.store import Store
from cgda.storage import digest, read_versioned

# What predicting imports. cgda itself is on no index, so its code goes into the model instead.
REQUIREMENTS = (
    *("defusedxml", "mlflow", "numpy", "pandas", "pillow", "pydantic", "rich", "ruamel.yaml", "safetensors", "timm"),
    *("torch", "torchvision", "opencv-python-headless"),
)
CONTENT = "cgda.content"


def register_model(store: Store, run: str, model: Path, fold: str) -> None:
    """Make the model the latest version of cgda-<workspace>-<fold>, unless it already is, and tag the run with it."""
    from mlflow.exceptions import MlflowException

    client, name = store.client, re.sub(r"[^\w.-]+", "-", f"cgda-{Path.cwd().name}-{fold}")
    content = digest({str(f.relative_to(model)): hashlib.sha256(f.read_bytes()).hexdigest() for f in walk(model)})
    try:
        client.create_registered_model(name)
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise
    versions = client.search_model_versions(f"name = '{name}'", max_results=1, order_by=["version_number DESC"])
    if versions and versions[0].tags.get(CONTENT) == content:
        latest = versions[0]
    else:
        logged = _log(store, run, model)
        latest = client.create_model_version(name, f"models:/{logged}", run, {CONTENT: content}, model_id=logged)
    store.log(run, tags={"cgda.model": f"models:/{name}/{latest.version}"})


def _log(store: Store, run: str, model: Path) -> str:
    """Through the client, because `mlflow.pyfunc.log_model` would reopen the run. Returns the logged model's id."""
    from mlflow.entities import LoggedModelOutput
    from mlflow.models import Model, ModelSignature
    from mlflow.types import ColSpec, Schema

    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
    classes = read_versioned(model / "model.json")["crops"]["classes"]
    inputs = [ColSpec("binary", "image"), *(ColSpec("double", corner, required=False) for corner in CORNERS)]
    outputs = [ColSpec("string", "class"), *(ColSpec("float", column) for column in probability_columns(classes))]
    logged, status = store.client.create_logged_model(store.experiment, "model", run).model_id, "FAILED"
    try:
        with tempfile.TemporaryDirectory() as folder:
            from mlflow.pyfunc import save_model

            save_model(
                folder,
                python_model=str(Path(__file__).with_name("served.py")),
                artifacts={"model": str(model)},
                code_paths=[str(Path(cgda.__file__).parent)],
                signature=ModelSignature(Schema(inputs), Schema(outputs)),  # type: ignore[arg-type]
                pip_requirements=[f"{name}=={version(name).partition('+')[0]}" for name in REQUIREMENTS],
                mlflow_model=Model(run_id=run, model_id=logged),
            )
            store.client.log_model_artifacts(logged, folder)
        store.client.log_outputs(run, [LoggedModelOutput(logged, 0)])
        status = "READY"
    finally:
        store.client.finalize_logged_model(logged, status)  # type: ignore[arg-type]
    return logged
