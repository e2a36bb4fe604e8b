"""Building each network once, so that a wrong name or a failed download stops the run at its start."""

import torch

from cgda.config.schema import Training
from cgda.data.pools import CropSpec
from cgda.experiment.arms import RECIPE_ARMS
from cgda.pipeline.dvc.stage import Stage
from cgda.recipe.features import frozen_encoders
from cgda.storage import write_json
from cgda.training.backbones import Network
from cgda.training.devices import resolve_device
from cgda.training.pretrained import pretrained_body


def networks(stage: Stage) -> None:
    config = stage.config
    resolve_device(config.device)
    _build(config.train, config.crops.size)
    if RECIPE_ARMS & {*config.arms, config.deliver}:
        _build(config.recommended, config.recommended.size)
        frozen_encoders(config.recommended, torch.device("cpu"))
    write_json(stage.out / "checked.json", True)  # the same whatever was checked, so that nothing downstream reruns


def _build(training: Training, size: int) -> None:
    spec = CropSpec(classes=("a", "b"), channels=3, size=size)
    network = Network(training.backbone, spec)
    if training.weights:
        network.body.load_state_dict(pretrained_body(training.backbone, training.weights, spec))
