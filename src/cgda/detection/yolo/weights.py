"""Where a detector's weights come from: a seed, the user's `.pt` file, or a folder that `save_detector` wrote."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import torch
from pydantic import BaseModel, Field, ValidationError
from safetensors.torch import load_file

from cgda.data import limits
from cgda.data.files import read_bytes
from cgda.detection.yolo.architecture import Architecture
from cgda.detection.yolo.layouts import in_layout_of, is_fused
from cgda.detection.yolo.library import build_network, read_architecture, start_with_small_boxes
from cgda.detection.yolo.pretrained import PretrainedDetector, spec_of
from cgda.errors import CgdaError
from cgda.training.encoders import Encoder
from cgda.training.updates import seeded
from cgda.training.weights import no_larger_than, weights_as_bytes

WEIGHTS, DESCRIPTION = "weights.safetensors", "detector.json"
STEM = "model.0.conv.weight"


class Description(BaseModel):
    """Format 1 has a YOLO's architecture, and format 2 may name a timm backbone instead."""

    format_version: Literal[1, 2]
    size: int = Field(gt=0, le=8192)
    architecture: Architecture | None = None
    backbone: str = ""


def initial_network(model: str, *, to_train: bool, seed: int) -> Any:
    """The network that `detector.model` names. One that is to be trained gets a single class."""
    remedy = "Name a YOLO architecture such as yolov8n.yaml, or the path of a YOLO detector's .pt file."
    with _explained(f"detector.model {model!r}", f"{remedy} Nothing is downloaded."):
        if model.endswith(".pt"):
            architecture, weights = _read_pt(Path(model))
            with no_larger_than(weights):
                whole = build_network(architecture)
            fused, weights = is_fused(weights), in_layout_of(whole, weights)
            whole.load_state_dict(weights)
            if not to_train:
                return whole
        else:
            architecture, weights, fused = read_architecture(model), {}, False
        network = build_network(architecture.model_copy(update={"nc": 1}), seed)
    start_with_small_boxes(network.model[-1])
    # Only the layers that score classes change shape, and they start afresh.
    shapes = {name: tensor.shape for name, tensor in network.state_dict().items()}
    network.load_state_dict({name: w for name, w in weights.items() if w.shape == shapes[name]}, strict=False)
    network.lacks_statistics = fused
    return network


def save_detector(network: Any, size: int, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / WEIGHTS).write_bytes(weights_as_bytes(network))
    if isinstance(network, PretrainedDetector):
        description = Description(format_version=2, size=size, backbone=network.encoder.spec.backbone)
    else:
        description = Description(format_version=1, size=size, architecture=network.yaml)
    unused = "backbone" if description.architecture else "architecture"
    (folder / DESCRIPTION).write_text(description.model_dump_json(exclude={unused}) + "\n")


def load_detector(folder: Path) -> tuple[Any, int]:
    """The network, and the size that it sees frames at."""
    with _explained(f"the detector in {folder}", "Fit it again, or upgrade cgda if a newer one wrote it."):
        description = Description.model_validate_json(read_bytes(folder / DESCRIPTION, limits.DESCRIPTION_BYTES))
        weights = load_file(folder / WEIGHTS)
        with no_larger_than(weights), seeded(0):
            if description.architecture:
                network = build_network(description.architecture)
            else:
                network = PretrainedDetector(Encoder(spec_of(description.backbone)))
        network.load_state_dict(weights)
    return network, description.size


class _Inert(torch.nn.Module):
    """Stands in for every class and function that a pickle names. It keeps their data and does nothing."""

    def __init__(self, *_: object) -> None:
        super().__init__()

    def __setstate__(self, state: object) -> None:
        if isinstance(state, dict):
            super().__setstate__(state)


def _read_pt(file: Path) -> tuple[Architecture, dict[str, torch.Tensor]]:
    """The architecture and tensors of an ultralytics checkpoint, without calling anything that it names.

    ultralytics' own loader lets a file construct its classes, and downloads `yolov3u.pt` when given `yolov3.pt`.
    """
    names = torch.serialization.get_unsafe_globals_in_checkpoint(file)
    with torch.serialization.safe_globals([(_Inert, name) for name in names]):
        checkpoint = torch.load(file, map_location="cpu", weights_only=True)
    network = checkpoint.get("ema") or checkpoint["model"]
    weights = network.state_dict()
    if network.yaml.get("channels") == 1:  # trained on grey: give it the mean of the three colours
        weights[STEM] = weights[STEM].float().repeat(1, 3, 1, 1) / 3
    return Architecture.model_validate(network.yaml), weights


@contextmanager
def _explained(subject: str, remedy: str) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"]))
        raise CgdaError(
            f"Cannot use {subject}: {key} is {first.get('input')!r:.40}: {first['msg']}. {remedy}"
        ) from error
    except Exception as error:  # a broken file fails in torch, YAML or ultralytics, in any number of ways
        reason = " ".join(str(error).split()).removesuffix(".")
        raise CgdaError(f"Cannot use {subject}: {type(error).__name__}: {reason}. {remedy}") from error
