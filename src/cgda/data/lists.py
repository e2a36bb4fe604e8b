"""The lists that a user can bring: which frame has which role, and a detector's boxes."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from cgda.data import layout, tables
from cgda.data.dataset import CORNERS
from cgda.data.names import ImageIndex
from cgda.errors import CgdaError

ROLES = ("labelled", "unlabelled", "validation", "reference", "test")
ROLE_WORDS = {
    "labeled": "labelled",
    "train": "labelled",
    "unlabeled": "unlabelled",
    "val": "validation",
    "ref": "reference",
}
SPLIT_COLUMNS = {**tables.IMAGE_SPELLINGS, "fold": ("fold",), "role": ("role", "split", "subset", "set")}
DETECTION_COLUMNS = {**tables.IMAGE_SPELLINGS, **tables.CORNER_SPELLINGS, **tables.CONFIDENCE_SPELLINGS}


def read_split(path: Path) -> pd.DataFrame:
    """The columns fold, image, role and line. Without a fold column, fold is ""."""
    cells = tables.read_table(path, SPLIT_COLUMNS, required=["image", "role"])
    if cells.empty:
        raise CgdaError(f"{path}: has no rows. List each image with its role.")
    for column in cells.columns.intersection(["fold", "image"]):
        _refuse(cells[column] == "", cells[column], path, "is empty. Fill it in")
    roles = cells["role"].map(layout.casefolded).replace(layout.SPLIT_WORDS).replace(ROLE_WORDS)
    _refuse(~roles.isin(ROLES), cells["role"], path, f"is unknown. Use one of {', '.join(ROLES)}")
    split = pd.DataFrame({"fold": cells.get("fold", ""), "image": cells["image"], "role": roles}).drop_duplicates()
    _refuse(split.duplicated(["fold", "image"]), split["image"], path, "has another role on an earlier line. Keep one")
    folds = split["fold"].drop_duplicates()
    _refuse(
        folds.map(layout.casefolded).duplicated(), folds, path, "is spelled another way on an earlier line. Use one way"
    )
    return split.astype(str).assign(line=split.index).reset_index(drop=True)


def read_detections(path: Path) -> pd.DataFrame:
    """The columns image, xmin, ymin, xmax, ymax (pixels), confidence and line."""
    cells = tables.read_table(path, DETECTION_COLUMNS, required=list(DETECTION_COLUMNS))
    _refuse(cells["image"] == "", cells["image"], path, "is empty. Fill it in")
    values = tables.numbers(cells[[*CORNERS, "confidence"]], path)
    for column in values:
        _refuse(values[column].isna(), cells[column], path, "is not a number. Correct it")
    _refuse(~values["confidence"].between(0, 1), cells["confidence"], path, "is not between 0 and 1. Rescale it")
    for low, high in (("xmin", "xmax"), ("ymin", "ymax")):
        _refuse(values[high] < values[low], cells[high], path, f"is less than {low}. Give corners, not sizes")
    if len(values) and values[CORNERS].to_numpy().max() <= 1:
        raise CgdaError(f"{path}: every coordinate is at most 1. Give boxes in pixels, not as fractions of the frame.")
    values.insert(0, "image", cells["image"].astype(str))
    return values.assign(line=values.index.astype(int)).reset_index(drop=True)


def match_images(names: pd.Series, images: Sequence[str], source: Path) -> pd.Series:
    """The entry of `images` that each name in the file `source` stands for."""
    index = ImageIndex(images)
    matches = {name: index.find(name) for name in names.unique()}
    if unknown := [name for name, found in matches.items() if not found]:
        others = f" (nor are {len(unknown) - 1:,} more)" if len(unknown) > 1 else ""
        raise CgdaError(f"{source}: {unknown[0]!r} is not an image of the dataset{others}. Correct or remove the name.")
    for name, found in matches.items():
        if len(found) > 1:
            raise CgdaError(f"{source}: {name!r} could be {found[0]} or {found[1]}. Write its folder too.")
    return names.map({name: found[0] for name, found in matches.items()}).astype(str)


def _refuse(wrong: pd.Series, cells: pd.Series, path: Path, reason: str) -> None:
    if wrong.any():
        line = wrong.idxmax()
        raise CgdaError(f"{path}: line {line}: {cells.name} {cells[line]!r} {reason}.")
