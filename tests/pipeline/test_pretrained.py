"""Frames through the default model's pretrained path, with untrained weights standing in."""

import json

import numpy as np
import pandas as pd
import timm
import torch
from safetensors.torch import save_file
from workspaces import command, make, metrics

import cgda
from cgda.data.dataset import CORNERS


def test_the_delivered_detector_is_on_the_backbone_and_the_scored_answers_are_the_models(tmp_path):
    torch.manual_seed(0)
    save_file(timm.create_model("test_convnext").state_dict(), weights := tmp_path / "test_convnext.safetensors")
    recipe = {"backbone": "test_convnext", "weights": str(weights), "frozen": [str(weights)], "choose": "frozen"}
    recipe |= {"size": 32, "frozen_size": 32, "frozen_views": 20}
    changes = {f"recommended__{name}": value for name, value in recipe.items()}
    workspace = make(
        tmp_path / "w", arms="recommended", source__frames_per_range=8, detector__pretrained_steps=6, **changes
    )
    command(workspace, "cgda", "run")

    folder = workspace / "models/med"
    assert json.loads((folder / "detector/detector.json").read_bytes())["backbone"] == "test_convnext"
    assert json.loads((workspace / "work/detector/med/model/detector.json").read_bytes())["format_version"] == 1
    model, scored = cgda.load(folder), pd.read_csv(workspace / "reports/med/predictions.csv")
    assert metrics(workspace)["detection"]["confidence"] == model.threshold
    answers = model.predict_proba(
        [workspace / "data/source" / name for name in scored.image], scored[CORNERS].to_numpy()[:, None]
    )
    np.testing.assert_allclose(scored.filter(regex="^p_"), answers, atol=1e-3)
