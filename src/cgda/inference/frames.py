"""Streams of frames: finding their boxes, and running a network over their crops in full batches."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from cgda.data.crops import as_tensor, cut
from cgda.data.dataset import CORNERS
from cgda.data.pools import CropSpec
from cgda.inference.large_frames import cut_in_bands, displayable_in_bands, is_large
from cgda.training.classifier import Description
from cgda.training.inference import batch_size, over_batches

Item = TypeVar("Item")
HELD_BYTES = 2**27  # of decoded frames and their crops at one time
CPU_VIEWS = 64  # a batch of more makes maps so large that the allocator fetches fresh pages for each


class Frame(NamedTuple):
    """A decoded image. `boxes` is None until it is searched, and only a detector's boxes have a `confidence`."""

    name: str
    pixels: np.ndarray
    boxes: np.ndarray | None = None
    confidence: np.ndarray | None = None
    crops: np.ndarray | None = None


def with_detections(
    frames: Iterable[Frame], detector: Path, spec: CropSpec, floor: float, device: torch.device, distinct: bool
) -> Iterator[Frame]:
    """The frames, where those without boxes get the detector's."""
    from cgda.detection.yolo import detect

    for group in _groups(frames, lambda frame: frame.pixels.nbytes):
        bare = ((frame.name, displayable_in_bands(frame.pixels, spec)) for frame in group if frame.boxes is None)
        found = detect(detector, bare, floor=floor, device=device, distinct=distinct)
        rows, values = found.groupby("image").indices, found[[*CORNERS, "confidence"]].to_numpy(np.float32)
        for frame in group:
            own = values[rows.get(frame.name, [])]
            yield frame._replace(boxes=own[:, :4], confidence=own[:, 4]) if frame.boxes is None else frame


def over_frames(
    function: Callable[[Tensor], Tensor], frames: Iterable[Frame], description: Description, device: torch.device
) -> Iterator[tuple[Frame, np.ndarray]]:
    """Each frame with `function` of its 8-bit crops, a row for each. Batches reach across frames."""
    spec, size = description.crops, batch_size(description.crops, device, description.views)
    if device.type == "cpu":
        size = min(size, CPU_VIEWS // description.views)
    cropped = ((frame, _crops(frame, spec)) for frame in frames)
    for group in _groups(cropped, lambda item: item[0].pixels.nbytes + item[1].nbytes):
        crops = torch.from_numpy(np.concatenate([crops for _, crops in group]))
        batches = crops.split(size) if len(crops) else [crops.new_zeros(1, *spec.shape)]  # for the rows' width
        results = over_batches(function, batches, device)[: len(crops)]
        ends = np.cumsum([len(crops) for _, crops in group])
        yield from zip((frame for frame, _ in group), np.split(results, ends[:-1]), strict=True)


def with_crops(frame: Frame, spec: CropSpec) -> Frame:
    """For a reader that has a thread or process to spare for cutting."""
    return frame._replace(crops=_crops(frame, spec))


def _crops(frame: Frame, spec: CropSpec) -> np.ndarray:
    if frame.crops is not None:
        return frame.crops
    if is_large(frame.pixels):
        return cut_in_bands(frame.pixels, torch.from_numpy(frame.boxes), spec).numpy()
    return cut(as_tensor(frame.pixels), torch.from_numpy(frame.boxes), spec).numpy()


def _groups(items: Iterable[Item], weigh: Callable[[Item], int]) -> Iterator[list[Item]]:
    group, held = [], 0
    for item in items:
        group.append(item)
        if (held := held + weigh(item)) >= HELD_BYTES:
            yield group
            group, held = [], 0
    if group:
        yield group
