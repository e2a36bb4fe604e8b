"""Runs a saved detector over frames."""

from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torchvision.ops import box_convert, clip_boxes_to_image, nms

from cgda.detection.partition import CORNERS, SAME_OBJECT_IOU
from cgda.detection.yolo.batches import as_input, blank_batch, resize
from cgda.detection.yolo.weights import load_detector
from cgda.progress import progress
from cgda.training.devices import full_precision

BATCH = 8
NMS_IOU = 0.7  # ultralytics' default


def detect(
    detector: Path,
    frames: Iterable[tuple[str, np.ndarray]],
    *,
    floor: float,
    device: torch.device,
    distinct: bool = False,
) -> pd.DataFrame:
    """Every detection with a confidence of at least `floor`, in the frames' own pixels, most confident first.

    A box's confidence is that of its likeliest class, and NMS ignores classes. There is no cap on their number.
    With `distinct`, no two overlap so much that they could be the same object.
    """
    network, size = load_detector(detector)
    network.eval().to(device, memory_format=torch.channels_last)
    names, rows = [], [np.empty((0, 5))]
    for name, candidates in _scan(network, size, progress(frames, "Detecting"), floor, device):
        found = candidates[nms(candidates[:, :4], candidates[:, 4], SAME_OBJECT_IOU if distinct else NMS_IOU)].numpy()
        names += [name] * len(found)
        rows.append(found)
    table = pd.DataFrame(np.concatenate(rows), columns=[*CORNERS, "confidence"])
    table.insert(0, "image", pd.Series(names, dtype=str))
    return table


@torch.inference_mode()
def _scan(
    network: Any, size: int, frames: Iterator[tuple[str, np.ndarray]], floor: float, device: torch.device
) -> Iterator[tuple[str, torch.Tensor]]:
    resized = ((name, image.shape[:2], *resize(image, size)) for name, image in frames)
    while batch := list(islice(resized, BATCH)):
        images = blank_batch(BATCH, size)  # always one shape, so that no frame's result depends on the others
        for image, (_, _, pixels, _) in zip(images, batch, strict=False):
            image[: pixels.shape[0], : pixels.shape[1]] = pixels
        with full_precision():  # bf16 would round corners to several pixels
            outputs, _ = network(as_input(images, device))
        for (name, shape, _, factors), output in zip(batch, outputs.cpu().double(), strict=False):
            yield name, _usable(output.T, shape, factors, floor)


def _usable(candidates: torch.Tensor, shape: tuple[int, int], factors: np.ndarray, floor: float) -> torch.Tensor:
    """Rows of corners and confidence, from rows of centre, width, height and class scores."""
    boxes = clip_boxes_to_image(box_convert(candidates[:, :4], "cxcywh", "xyxy") / torch.from_numpy(factors), shape)
    confidence = candidates[:, 4:].amax(dim=1)
    usable = (confidence >= floor) & (boxes[:, 2:] - boxes[:, :2] >= 1).all(dim=1)
    return torch.column_stack([boxes, confidence])[usable]
