"""Python, the command, ONNX Runtime and the registered model give the same probabilities."""

import base64
import json
import sys

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from inference.sample_models import CLASSES, lively, picture, pictures, reference, write

import cgda
from cgda.cli import app
from cgda.errors import CgdaError
from cgda.inference.export import SIGNATURE, export
from cgda.inference.outputs import check_output
from cgda.pipeline.tracking.model_registry import register_model
from cgda.pipeline.tracking.store import Store


def command(*words):
    app([str(word) for word in words], standalone_mode=False)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        folder = tmp_path_factory.mktemp("workspaces") / "my site"
        folder.mkdir()
        patch.chdir(folder)
        patch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{folder / 'mlflow.db'}")
        patch.setattr(sys, "path", list(sys.path))  # loading a model puts its code there
        yield Store()


@pytest.mark.parametrize("crops", [{"bits": 8}, {"bits": 16, "window": (7000, 9000), "context": 1.5}])
def test_every_way_to_predict_agrees(crops, store, tmp_path):
    from mlflow.pyfunc import load_model

    model, images = tmp_path / "model", pictures(crops["bits"])
    lively(views=8, **crops).save(model)
    files = [write(pixels, tmp_path / "crops" / f"{number}.png") for number, pixels in enumerate(images)]
    expected = cgda.load(model).predict_proba(images)
    assert np.ptp(expected, axis=0).min() > 0.1

    command("predict", model, tmp_path / "crops", "--out", tmp_path / "out.csv")
    np.testing.assert_allclose(pd.read_csv(tmp_path / "out.csv").filter(like="p_"), expected, atol=1e-3)

    command("export", model, "--onnx", tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    np.testing.assert_allclose([session.run(None, {"image": pixels})[0][0] for pixels in images], expected, atol=1e-3)
    assert tuple(json.loads(session.get_modelmeta().custom_metadata_map["classes"])) == CLASSES
    assert cgda.__path__[0].encode() not in (tmp_path / "model.onnx").read_bytes()

    run = store.create("parent", {})
    register_model(store, run, model, f"bits{crops['bits']}")
    served = load_model(store.client.get_run(run).data.tags["cgda.model"])
    request = pd.DataFrame({"image": [base64.b64encode(file.read_bytes()).decode() for file in files]})
    np.testing.assert_allclose(served.predict(request).filter(like="p_"), expected, atol=1e-3)
    encoded = request.map(str.encode)  # as the server passes on {"inputs": ...}
    np.testing.assert_allclose(served.predict(encoded).filter(like="p_"), expected, atol=1e-3)
    boxed = served.predict(request[:1].assign(xmin=2, ymin=3.0, xmax=30, ymax=20)).filter(like="p_")
    np.testing.assert_allclose(boxed, cgda.load(model).predict_proba(images[:1], [[[2, 3, 30, 20]]]), atol=1e-3)


@pytest.mark.parametrize(
    ("backbone", "channels", "bits"), [("vgg16_bn", 1, 8), ("resnet18", 3, 16), ("test_vit", 3, 8)]
)
def test_onnx_takes_boxes_any_channels_and_either_depth(backbone, channels, bits, tmp_path):
    classifier = lively(backbone, views=1, channels=channels)
    classifier.save(tmp_path / "model")
    export(tmp_path / "model", tmp_path / "model.onnx", bits, with_boxes=True)
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    boxes = [[0, 0, 47, 61], [10.5, 20.25, 30, 33], [5, 5, 5.5, 9]]
    for pixels, count in ((picture(0, (61, 47), bits, 3), 3), (picture(1, (70, 90), bits, 1), 1)):
        (found,) = session.run(None, {"image": pixels, "boxes": np.float32(boxes[:count])})
        np.testing.assert_allclose(found, reference(classifier, pixels, boxes[:count]), atol=1e-3)


def test_onnx_scales_frames_with_no_data_alike(tmp_path):
    lively(views=1, bits=32).save(tmp_path / "model")
    export(tmp_path / "model", tmp_path / "model.onnx")
    session, model = onnxruntime.InferenceSession(tmp_path / "model.onnx"), cgda.load(tmp_path / "model")
    for mark in (np.nan, -9999, 0, 65535, np.finfo("float32").max):
        pixels = picture(0, bits=16).astype("float32")
        pixels[:3, :3] = mark
        np.testing.assert_allclose(session.run(None, {"image": pixels})[0], model.predict_proba([pixels]), atol=1e-3)


def test_export_replaces_only_an_earlier_export(tmp_path):
    lively(views=1).save(tmp_path / "model")
    (tmp_path / "params.yaml").write_text("classes: [probabilities]")
    for name in ("model/weights.safetensors", "params.yaml", "model"):
        with pytest.raises(CgdaError, match="would overwrite"):
            export(tmp_path / "model", tmp_path / name)
    export(tmp_path / "model", tmp_path / "model.onnx")
    check_output(tmp_path / "model.onnx", "--onnx", SIGNATURE)


def test_only_new_bytes_make_a_new_version(store, tmp_path):
    runs = [store.create("parent", {}) for _ in range(3)]
    store.client.set_terminated(runs[0])
    for run, views in zip(runs, (1, 1, 2), strict=True):
        lively(views=views).save(tmp_path)
        register_model(store, run, tmp_path, "med")
    after = [store.client.get_run(run) for run in runs]
    assert [run.data.tags["cgda.model"] for run in after] == [f"models:/cgda-my-site-med/{n}" for n in (1, 1, 2)]
    assert [run.info.status for run in after] == ["FINISHED", "RUNNING", "RUNNING"]
    assert len(after[0].outputs.model_outputs) == 1
