"""Read a user's dataset. Each format is one module that returns annotations, and `validate` checks them all alike."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from cgda.data import layout
from cgda.data.dataset import CORNERS, Dataset, Problem
from cgda.data.names import ImageIndex
from cgda.data.readers import coco, own_split, split_lists
from cgda.data.readers.probe import probe
from cgda.data.readers.records import PREDICTIONS, Annotation, Listing
from cgda.data.readers.stock import ARCHIVES, UNPACK, list_folder, note_unread, refuse_other_kinds
from cgda.data.readers.validate import annotate, index_by_number, locate, note_other_folders, without_predictions
from cgda.errors import CgdaError
from cgda.registry import READERS

FILE_FORMATS = {".json": "coco", ".csv": "csv", ".tsv": "csv", ".yaml": "yolo", ".yml": "yolo", ".names": "yolo"}
AGREEMENT_PIXELS = 1.5  # exporters round, and some count VOC's pixels from 1


def read_dataset(path: Path, test_split: str | None = None, ask: bool = True) -> Dataset:
    """The dataset in a folder, or the one that a COCO file, a CSV file or a data.yaml describes.

    `test_split` is data.test_split. Without `ask`, splits whose roles are unclear are pooled instead of refused.
    """
    listing = replace(_open(path), test_split=layout.casefolded(test_split or ""), ask=ask)
    found = _find_annotations(listing)
    listed = split_lists.read(listing, with_settings="yolo" in found) if found else []
    everything = [annotation for annotations in (*found.values(), listed) for annotation in annotations]
    note_unread(listing, everything)
    if "folders" not in found:
        own_split.refuse_several_datasets(listing, everything)
    elif any(annotation.split for annotation in found["folders"]):
        listed = []  # the folders themselves give the split
    frames = probe(listing)
    versions = [_assemble(listing, name, annotations + listed, frames) for name, annotations in found.items()]
    for other in versions[1:]:
        if not _agree(versions[0].boxes, other.boxes):
            raise CgdaError(
                f"{path}: holds {versions[0].format} and {other.format} annotations that disagree. "
                "Give the path of one dataset's folder, or of its JSON, CSV or data.yaml file."
            )
    return versions[0] if versions else _assemble(listing, "images", [], frames)


def read_unlabelled(folder: Path) -> Dataset:
    """Every image under `folder`, whatever else is there."""
    listing = list_folder(folder, keep_masks=True)
    note_unread(listing)
    dataset = _assemble(listing, "images", [], probe(listing))
    return replace(dataset, frames=dataset.frames.assign(split=""))


def read_annotations_for(file: Path, frames: pd.DataFrame) -> tuple[list[str], pd.DataFrame]:
    """The images of `frames` that a corrected COCO file covers, and their boxes, whatever scores are left on them."""
    images = frames["image"].tolist()
    listing = Listing(file.parent, [file.name], images, ImageIndex(images), file.name)
    annotations = coco.read_file(listing, file.name)
    if not annotations:
        raise CgdaError(f"{file}: lists no images. Export the annotations as COCO.")
    frames, boxes = annotate(listing, locate(listing, annotations), frames.sort_values("image"))
    if faults := [problem for problem in listing.problems if not problem.mended]:
        reason = faults[0].located_message.removesuffix("; left out.")
        raise CgdaError(f"{file}: {reason.rstrip('.')} (problem 1 of {len(faults)}). Correct it and export again.")
    return frames.loc[frames["annotated"], "image"].tolist(), boxes


def _open(path: Path) -> Listing:
    if path.is_dir():
        return list_folder(path)
    if not path.exists():
        raise CgdaError(f"{path}: does not exist. Give a dataset's folder or its annotation file.")
    if path.suffix.lower() in ARCHIVES:
        raise CgdaError(f"{path}: {UNPACK}")
    root = layout.root_of(path)
    return list_folder(root, path.absolute().relative_to(root).as_posix())


def _find_annotations(listing: Listing) -> dict[str, list[Annotation]]:
    """The annotations of each format that the folder holds. Class folders count only where nothing else does."""
    names = [name for name in READERS if name != "folders"]
    if listing.chosen:
        own = FILE_FORMATS.get(Path(listing.chosen).suffix.lower())
        names = [name for name in names if name == own or name in READERS.installed]
    found, errors, predicted = {}, [], []
    for name in names:
        noted = len(listing.problems)
        try:
            annotations = READERS[name](listing)
            if name in READERS.installed and listing.chosen:
                annotations = [annotation for annotation in annotations if annotation.file == listing.chosen]
            if labels := without_predictions(listing, annotations):
                if not any(listing.index.find(image, a.file) for a in labels for image in a.names):
                    listing.index = index_by_number(listing, labels)
                    labels = without_predictions(listing, READERS[name](listing))
                found[name] = labels
            elif annotations:
                predicted.append(listing.problems[-1].file)
        except CgdaError as error:
            errors.append(error)
            del listing.problems[noted:]  # the error says it all
    if with_boxes := {name: annotations for name, annotations in found.items() if True in _box_kinds(annotations)}:
        for name in sorted(found.keys() - with_boxes.keys()):
            listing.note(found[name][0].file, "has no boxes, while other files do; left out.")
        listing.problems.extend(Problem(".", f"some files are left out: {error}") for error in errors)
        return with_boxes
    if errors:
        raise errors[0]
    if found:
        return found
    refuse_other_kinds(listing)
    if not listing.chosen and (annotations := READERS["folders"](listing)):
        return {"folders": annotations}
    if predicted:
        raise CgdaError(f"{listing.root / predicted[0]}: {PREDICTIONS}")
    if listing.chosen:
        raise CgdaError(f"{listing.root / listing.chosen}: leads to no annotations. Give the dataset's folder instead.")
    return {}


def _box_kinds(annotations: list[Annotation]) -> set[bool]:
    """True for boxes, False for labels of whole images."""
    return {box.corners is not None or bool(box.fault) for annotation in annotations for box in annotation.boxes or ()}


def _assemble(listing: Listing, name: str, annotations: list[Annotation], frames: pd.DataFrame) -> Dataset:
    earlier = listing.problems
    listing = replace(listing, problems=[])
    kinds = _box_kinds(annotations)
    if len(kinds) > 1:
        raise CgdaError(f"{listing.root}: holds both boxes and labels of whole images. Give the path of one CSV file.")
    located = locate(listing, annotations)
    frames, boxes = annotate(listing, located, frames)
    if kinds and boxes.empty:
        first = [*listing.problems, *earlier][0]
        raise CgdaError(f"{listing.root}: none of its {name} annotations can be used. The first: {first}")
    if kinds == {False} and name != "folders":
        note_other_folders(listing, boxes)
    frames = own_split.with_splits(listing, located, frames, boxes)
    problems = sorted(dict.fromkeys(listing.problems + earlier), key=lambda problem: (problem.file, problem.line or 0))
    return Dataset(name, listing.root, frames, boxes, problems, whole_images=kinds == {False})


def _agree(first: pd.DataFrame, second: pd.DataFrame) -> bool:
    for corner in CORNERS:
        ours, theirs = (boxes.sort_values(["image", "label", corner], ignore_index=True) for boxes in (first, second))
        if not ours[["image", "label"]].equals(theirs[["image", "label"]]):
            return False
        if not np.allclose(ours[corner], theirs[corner], rtol=0, atol=AGREEMENT_PIXELS):
            return False
    return True
