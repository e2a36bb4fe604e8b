import re

import numpy as np
from pretend_gpu import SITECUSTOMIZE, gpu
from workspaces import command, make, metrics, stages_run

import cgda
from cgda.experiment.arms import ARMS

RUN_NO_NETWORK = {"partition", "publish"}


def test_every_arm_runs_on_a_gpu_and_the_model_predicts_there_as_on_a_cpu(tmp_path):
    changes = {"source__frames_per_range": 8, "train__steps": 5, "recommended__steps": 5, "sweeps__k": [20]}
    workspace = make(tmp_path / "workspace", device="cuda", arms="all", **changes)
    output = command(workspace, "cgda", "run", site=SITECUSTOMIZE)

    _, *parts = re.split(r"^(\w+)@med$", output, flags=re.MULTILINE)
    on_the_gpu = {stage for stage, text in zip(parts[::2], parts[1::2], strict=True) if "device=cuda" in text}
    assert {"detector", "semi_supervised", "evaluate"} <= on_the_gpu == stages_run(output) - RUN_NO_NETWORK, output
    assert "device=cpu" not in output and "without CUDA graphs" not in output
    assert metrics(workspace)["arms"].keys() == ARMS.keys()

    frames = sorted((workspace / "data" / "source").rglob("*.png"))[:2]
    expected = cgda.load(workspace / "models" / "med", device="cpu").predict_proba(frames)
    with gpu():
        found = cgda.load(workspace / "models" / "med", device="cuda").predict_proba(frames)
    np.testing.assert_allclose(found, expected, atol=1e-4)
