"""What a path given to `cgda predict` holds, and whether its bare images are crops or frames."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from cgda.data.dataset import CORNERS
from cgda.data.images import IMAGE_SUFFIXES, decode
from cgda.data.readers import read_dataset
from cgda.data.readers.stock import ANNOTATION_SUFFIXES, list_folder, note_unread
from cgda.errors import CgdaError
from cgda.inference import Mode
from cgda.inference.model import Model
from cgda.registry import READERS

SAMPLED = 16


@dataclass(frozen=True)
class Inputs:
    """Images under `root`, the boxes and labels of the annotated ones, and what was wrong, as (file, reason)."""

    root: Path
    images: list[str]
    boxes: dict[str, np.ndarray] = field(default_factory=dict)
    labels: dict[str, np.ndarray] = field(default_factory=dict)
    notes: list[tuple[str, str]] = field(default_factory=list)


def open_inputs(path: Path, mode: Mode) -> Inputs:
    if path.is_file() and path.suffix.lower() in IMAGE_SUFFIXES:
        return Inputs(path.parent, [path.name])
    if path.is_dir():
        found = list_folder(path)
        note_unread(found)
        may_have_boxes = found.ending(*ANNOTATION_SUFFIXES) or READERS.installed
        if mode in ("crops", "detect") or not may_have_boxes:  # spares decoding every image twice
            return Inputs(path, found.images, notes=[(p.file, p.located_message) for p in found.problems])
    try:
        dataset = read_dataset(path, ask=False)
    except CgdaError as error:
        hint = " To ignore the annotations, add --mode crops or --mode detect." if path.is_dir() else ""
        raise CgdaError(f"{error}{hint}") from None
    rows, corners = dataset.boxes.groupby("image").indices, dataset.boxes[CORNERS].to_numpy(np.float32)
    boxed = (
        () if dataset.whole_images or mode in ("crops", "detect") else dataset.frames.image[dataset.frames.annotated]
    )
    notes = [(problem.file, problem.located_message) for problem in dataset.problems if not problem.mended]
    labels = dataset.boxes.label.to_numpy()
    return Inputs(
        dataset.root,
        dataset.frames.image.tolist(),
        {name: corners[rows.get(name, [])] for name in boxed},
        {name: labels[rows.get(name, [])] for name in boxed},
        notes,
    )


def choose_mode(source: Inputs, model: Model) -> Mode:
    """Annotations decide; then the images' sizes, and only where they leave no doubt."""
    if source.boxes:
        return "boxes"
    if (frame_side := smallest_frame(model)) is None:
        return "crops"
    sides = []
    for image in source.images[:: len(source.images) // SAMPLED + 1]:
        with suppress(CgdaError):  # reported when its turn comes
            sides.append(max(decode(source.root / image).shape[:2]))
    if not sides or (max(sides) < frame_side and np.median(sides) <= frame_side / 2):
        return "crops"
    if model.detector and min(sides) >= frame_side:
        return "detect"
    frames = "--mode detect" if model.detector else "annotate them, since this model has no detector,"
    raise CgdaError(
        f"The model was trained on boxes, and images of {min(sides)} to {max(sides)} pixels may be crops or frames. "
        f"Add --mode crops if each shows one object, or {frames} if they are frames."
    )


def smallest_frame(model: Model) -> float | None:
    """The longer side from which an image looks like a frame; None for a model trained on whole images."""
    return 0.75 * model.spec.frame_side if model.spec.frame_side else None
