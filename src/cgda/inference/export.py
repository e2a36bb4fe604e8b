"""`cgda export`: the classifier and its preprocessing as one ONNX file."""

import json
import logging
import warnings
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.export import Dim

from cgda.errors import CgdaError
from cgda.inference.outputs import check_output
from cgda.storage import replacing
from cgda.training.classifier import Classifier

TYPES = {8: torch.uint8, 16: torch.uint16, 32: torch.float32}
OPSET = 18
SIGNATURE = rb"(?s)\A\x08.\x12\x07pytorch.*probabilities.*\n\x07classes\x12"  # producer, output and metadata


class RawImage(nn.Module):
    """The classifier for an image of one or three channels, whole unless boxes are given."""

    def __init__(self, classifier: Classifier) -> None:
        super().__init__()
        self.classifier = classifier

    def forward(self, image: Tensor, boxes: Tensor | None = None) -> Tensor:
        height, width, channels = image.shape
        if self.classifier.description.crops.channels == 3:  # a graph cannot branch on the number of channels
            image = image.index_select(2, torch.arange(3).clamp(max=channels - 1))
        frame = torch.stack([torch.scalar_tensor(side) for side in (width, height, width, height)])[None]
        boxes = frame * torch.tensor([0, 0, 1, 1]) if boxes is None else boxes.clamp(min=0).minimum(frame)
        return self.classifier(image, boxes)


def export(folder: Path, file: Path, bits: int | None = None, with_boxes: bool = False) -> str:
    """Write the file, and return a description of its inputs and output."""
    classifier = Classifier.load(folder)
    check_output(file, "--onnx", SIGNATURE)
    bits = classifier.description.crops.bits if bits is None else bits
    if bits not in TYPES:
        raise CgdaError(f"--bits {bits}: use 8, 16, or 32 for floats.")
    examples = {"image": torch.zeros(40, 50, 3, dtype=TYPES[bits])}
    shapes = {"image": {0: Dim("height"), 1: Dim("width"), 2: Dim("channels")}}
    if with_boxes:
        examples["boxes"], shapes["boxes"] = torch.tensor([[0.0, 0, 9, 9]] * 5), {0: Dim("count")}
    # The exporter talks about its own internals, on which a user cannot act.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            RawImage(classifier).eval(),
            tuple(examples.values()),
            input_names=list(examples),
            output_names=["probabilities"],
            dynamic_shapes=shapes,
            opset_version=OPSET,
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    program.model.metadata_props["classes"] = json.dumps(classifier.classes, ensure_ascii=False)
    with replacing(file) as partial:
        partial.write_bytes(program.model_proto.SerializeToString())
    boxes = ", boxes (float32, N×4 corners in pixels)" if with_boxes else ""
    return (
        f"Wrote {file}. Input: image ({str(TYPES[bits]).removeprefix('torch.')}, H×W×1 or H×W×3){boxes}. "
        f"Output: probabilities ({'N' if with_boxes else 1}×{len(classifier.classes)})."
    )
