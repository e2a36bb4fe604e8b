"""Read a user's dataset. Each format is one module that returns raw records, and `validate` checks them all alike."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from cgda.data import layout
from cgda.data.dataset import CORNERS, Dataset, Problem
from cgda.data.names import ImageIndex
from cgda.data.readers import coco, split_lists
from cgda.data.readers.probe import probe
from cgda.data.readers.records import Record, Survey
from cgda.data.readers.survey import refuse_other_kinds, refuse_several_datasets, survey
from cgda.data.readers.validate import annotate, locate
from cgda.errors import CgdaError
from cgda.registry import READERS

FILE_FORMATS = {".json": "coco", ".csv": "csv", ".tsv": "csv", ".yaml": "yolo", ".yml": "yolo", ".names": "yolo"}
AGREEMENT_PIXELS = 1.5  # exporters round, and some count VOC's pixels from 1


def read_dataset(path: Path) -> Dataset:
    """The dataset in a folder, or the one that a COCO file, a CSV file or a data.yaml describes."""
    source = _open(path)
    found = _find_records(source)
    listed = split_lists.read(source, with_settings="yolo" in found) if found else []
    if "folders" not in found:
        refuse_several_datasets(source, [record for records in (*found.values(), listed) for record in records])
    elif any(record.split for record in found["folders"]):
        listed = []  # the folders themselves give the split
    frames = probe(source)
    versions = [_assemble(source, name, records + listed, frames) for name, records in found.items()]
    for other in versions[1:]:
        if not _agree(versions[0].boxes, other.boxes):
            raise CgdaError(
                f"{path}: holds {versions[0].format} and {other.format} annotations that disagree. "
                "Give the path of one dataset's folder, or of its JSON, CSV or data.yaml file."
            )
    return versions[0] if versions else _assemble(source, "images", [], frames)


def read_unlabelled(folder: Path) -> Dataset:
    """Every image under `folder`, whatever else is there."""
    source = survey(folder, keep_masks=True)
    dataset = _assemble(source, "images", [], probe(source))
    return replace(dataset, frames=dataset.frames.assign(split=""))


def read_annotations_for(file: Path, frames: pd.DataFrame) -> tuple[list[str], pd.DataFrame]:
    """The images of `frames` that a COCO file covers, and their boxes. The file needs no images beside it."""
    images = frames["image"].tolist()
    source = Survey(file.parent, [file.name], images, ImageIndex(images), file.name)
    records = coco.read_file(source, file.name)
    if not records:
        raise CgdaError(f"{file}: lists no images. Export the annotations as COCO.")
    frames, boxes = annotate(source, locate(source, records), frames.sort_values("image"))
    if faults := [problem for problem in source.problems if not problem.mended]:
        reason = faults[0].located_message.removesuffix("; left out.")
        raise CgdaError(f"{file}: {reason.rstrip('.')} (problem 1 of {len(faults)}). Correct it and export again.")
    return frames.loc[frames["annotated"], "image"].tolist(), boxes


def _open(path: Path) -> Survey:
    if path.is_dir():
        return survey(path)
    if not path.exists():
        raise CgdaError(f"{path}: does not exist. Give a dataset's folder or its annotation file.")
    if path.suffix.lower() not in FILE_FORMATS:
        raise CgdaError(f"{path}: is not a COCO .json, a .csv or a data.yaml. Give the dataset's folder instead.")
    root = layout.root_of(path)
    return survey(root, path.absolute().relative_to(root).as_posix())


def _find_records(source: Survey) -> dict[str, list[Record]]:
    """The records of each format that the folder holds. Class folders count only where nothing else does."""
    names = (
        [FILE_FORMATS[Path(source.chosen).suffix.lower()]]
        if source.chosen
        else [name for name in READERS if name != "folders"]
    )
    found, errors = {}, []
    for name in names:
        noted = len(source.problems)
        try:
            if records := READERS[name](source):
                _require_an_image(source, records)
                found[name] = records
        except CgdaError as error:
            errors.append(error)
            del source.problems[noted:]  # the error says it all
    if with_boxes := {name: records for name, records in found.items() if True in _box_kinds(records)}:
        for name in sorted(found.keys() - with_boxes.keys()):
            source.note(found[name][0].file, "has no boxes, while other files do; left out.")
        source.problems.extend(Problem(".", f"some files are left out: {error}") for error in errors)
        return with_boxes
    if errors:
        raise errors[0]
    if found:
        return found
    refuse_other_kinds(source)
    if source.chosen:
        raise CgdaError(f"{source.root / source.chosen}: leads to no annotations. Give the dataset's folder instead.")
    return {"folders": records} if (records := READERS["folders"](source)) else {}


def _require_an_image(source: Survey, records: list[Record]) -> None:
    if not any(source.index.find(name, record.file) for record in records for name in record.names):
        raise CgdaError(
            f"{source.root / records[0].file}: none of the annotated images, such as {records[0].names[-1]!r}, "
            f"is in {source.root}. Put or link the images inside that folder."
        )


def _box_kinds(records: list[Record]) -> set[bool]:
    """True for boxes, False for labels of whole images."""
    return {box.corners is not None or bool(box.fault) for record in records for box in record.boxes or ()}


def _assemble(source: Survey, name: str, records: list[Record], frames: pd.DataFrame) -> Dataset:
    earlier = source.problems
    source = replace(source, problems=[])
    kinds = _box_kinds(records)
    if len(kinds) > 1:
        raise CgdaError(f"{source.root}: holds both boxes and labels of whole images. Give the path of one CSV file.")
    frames, boxes = annotate(source, locate(source, records), frames)
    problems = list(dict.fromkeys(source.problems + earlier))
    if kinds and boxes.empty:
        raise CgdaError(f"{source.root}: none of its {name} annotations can be used. The first: {problems[0]}")
    problems.sort(key=lambda problem: (problem.file, problem.line or 0))
    return Dataset(name, source.root, frames, boxes, problems, whole_images=kinds == {False})


def _agree(first: pd.DataFrame, second: pd.DataFrame) -> bool:
    for corner in CORNERS:
        ours, theirs = (boxes.sort_values(["image", "label", corner], ignore_index=True) for boxes in (first, second))
        if not ours[["image", "label"]].equals(theirs[["image", "label"]]):
            return False
        if not np.allclose(ours[corner], theirs[corner], rtol=0, atol=AGREEMENT_PIXELS):
            return False
    return True
