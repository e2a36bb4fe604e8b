"""All that is used of ultralytics, imported on first use and without its side effects."""

import os
import re
import tempfile
import warnings
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest.mock import patch

import cv2
import numpy as np
import torch
from PIL import Image

from cgda.detection.yolo.architecture import Architecture

OFFLINE = {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false", "YOLO_VERBOSE": "false", "ULTRALYTICS_SAFE_LOAD": "1"}


def read_architecture(model: str) -> Architecture:
    """One of ultralytics' architectures, by name, or the user's own YAML file."""
    if not (re.fullmatch(r"[\w.-]+", model) or Path(model).is_file()):  # ultralytics would download a URL
        raise FileNotFoundError("no such file")
    return Architecture.model_validate(_tasks().yaml_model_load(model))


def build_network(architecture: Architecture, seed: int = 0) -> Any:
    """A new network for RGB input, on the CPU. Global random state is left alone."""
    tasks = _tasks()
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return tasks.DetectionModel(architecture.model_dump(mode="json", exclude_none=True), verbose=False)


def build_head(width: int, strides: list[int]) -> Any:
    """The head of YOLO11, for one class, on maps of this width."""
    with patch.object(_tasks().Detect, "legacy", False):  # building any network sets this for the whole class
        head = _tasks().Detect(nc=1, ch=[width] * len(strides))
    head.stride = torch.tensor(strides).float()
    head.bias_init()
    start_with_small_boxes(head)
    return head


def start_with_small_boxes(head: Any) -> None:
    """ultralytics starts boxes 15 strides wide. Its loss weighs a target by overlap, so small ones teach little."""
    for level in head.cv2:
        level[-1].bias.data -= torch.arange(head.reg_max).repeat(4) / 2  # about 3 strides wide


def build_loss(network: Any) -> Callable[[dict, dict], tuple[torch.Tensor, dict[str, torch.Tensor]]]:
    """The box, class and distribution losses at ultralytics' default weights, for a network on its final device."""
    network.args = _tasks().IterableSimpleNamespace(**_tasks().DEFAULT_CFG_DICT)
    return _tasks().v8DetectionLoss(network)


@cache
def _tasks() -> ModuleType:
    threads = cv2.getNumThreads()
    # Each of these puts back, on leaving, something that the import changes for the whole process.
    with (
        tempfile.TemporaryDirectory() as settings,
        patch.dict(os.environ, OFFLINE, YOLO_CONFIG_DIR=settings),
        patch.object(torch, "save", torch.save),
        patch.object(Image, "open", Image.open),
        np.printoptions(),
        torch._tensor_str.printoptions(),
        warnings.catch_warnings(),
    ):
        from ultralytics.nn import tasks
    cv2.setNumThreads(threads)
    return tasks
