"""A CSV file with a row for each box, or for each image and its class."""

import re
from dataclasses import replace

import pandas as pd

from cgda.data import layout, tables
from cgda.data.dataset import CORNERS
from cgda.data.readers.records import ONE_FRAME, Box, Record, Survey, unused_kind
from cgda.errors import CgdaError

GEOMETRY = {
    **tables.CORNER_SPELLINGS,
    "x": ("x", "bboxx"),
    "y": ("y", "bboxy"),
    "xcentre": ("xcentre", "xcenter", "centerx", "centrex", "cx", "xc"),
    "ycentre": ("ycentre", "ycenter", "centery", "centrey", "cy", "yc"),
}
COLUMNS = {
    "image": (*tables.IMAGE_SPELLINGS["image"], "id"),
    "label": [
        "label",
        "classname",
        "class",
        "labelname",
        "categoryname",
        "category",
        "choice",
        "labels",
        "target",
        "classid",
        "categoryid",
    ],
    **GEOMETRY,
    "width": ("bboxwidth", "boxwidth", "w", "width"),
    "height": ("bboxheight", "boxheight", "h", "height"),
    "group": ("range", "group"),
    "split": ("split", "subset", "set"),
    **tables.CONFIDENCE_SPELLINGS,
}
ORIGINS = {("xmin", "ymin"): 0, ("x", "y"): 0, ("xcentre", "ycentre"): 0.5}  # where in the box the point lies
ONE_HOT_COLUMNS = {"image": ("filename", *COLUMNS["image"])}  # the others are classes, even "left" or "H"
LOOKS_LIKE_A_BOX = re.compile(r"(?i)(?<![a-z])(b?box(es)?|[xy][ _-]?(min|max)|(min|max)[ _-]?[xy])(?![a-z])")
OTHER_POINTS = ("x0", "x3")  # beside these, x1 is not the left edge


def read(source: Survey) -> list[Record]:
    return [record for file in source.ending(".csv", ".tsv") for record in _read_file(source, file)]


def _read_file(source: Survey, file: str) -> list[Record]:
    one_hot = layout.stem(file) == "_classes"  # Roboflow's name for a table with a 0/1 column for each class
    columns, required = (ONE_HOT_COLUMNS, ["image"]) if one_hot else (COLUMNS, ["image", "label"])
    try:
        table = tables.read_table(source.root / file, columns, required)
    except tables.MissingColumnsError as error:
        if file == source.chosen:
            raise
        source.note_error(file, CgdaError(f"{error} It is not read as annotations."))
        return []
    if one_hot:
        boxes, table = _one_hot_labels(table), table[["image"]]
    elif ("confidence" in table or "submission" in layout.stem(file)) and file != source.chosen:
        source.note(file, "seems to hold predictions; left out. To use it as labels, give its path.")
        return []
    else:
        boxes = _boxes(source, file, table)
    has_boxes = not table.columns.intersection(list(GEOMETRY)).empty
    records: dict[tuple[str, str, str], Record] = {}
    details = table.reindex(columns=["image", "split", "group"], fill_value="")
    for line, image, written_split, group in details.itertuples():
        split = layout.split_named(written_split)
        if written_split and not split:
            source.note(file, f"has the split {written_split!r}, not train, val or test; it is ignored.", line)
        new = Record(file, [image], [], line, split=split or layout.split_of_file(file), group=group)
        found = records.setdefault((image, split, group), new).boxes
        assert found is not None
        found += boxes[line]
    # An empty row among boxes marks a frame with no objects. Among image labels, it marks an unlabelled image.
    return [record if record.boxes or has_boxes else replace(record, boxes=None) for record in records.values()]


def _one_hot_labels(table: pd.DataFrame) -> dict[int, list[Box]]:
    marks = table.drop(columns="image") == "1"
    classes = marks.columns[~marks.columns.str.lower().isin(layout.UNLABELLED_FOLDERS)]
    rows = zip(table.index, marks[classes].to_numpy(), strict=True)
    return {line: [Box(label, line=line, name="label") for label in classes[row]] for line, row in rows}


def _boxes(source: Survey, file: str, table: pd.DataFrame) -> dict[int, list[Box]]:
    if table["label"].str.startswith(("[{", '{"')).any():
        raise unused_kind(source.root / file, "Label Studio's own JSON in its cells")
    whole_images = table.columns.intersection(list(GEOMETRY)).empty
    for column in table:
        if column.lower() in OTHER_POINTS or (whole_images and LOOKS_LIKE_A_BOX.search(column)):
            raise CgdaError(
                f"{source.root / file}: {column!r} seems to describe a box. "
                f"Give upright boxes in the columns {', '.join(CORNERS)} instead, or remove it."
            )
    if whole_images:
        return {line: [Box(label, line=line, name="label")] if label else [] for line, label in table["label"].items()}
    corners, blank = _corners(table, source, file)
    relative = bool(corners.max(axis=None) <= ONE_FRAME)
    if relative:
        source.note(file, "has no coordinate above 1; boxes are read as fractions of the frame.", mended=True)
    rows = zip(table.index, table["label"], corners.to_numpy().tolist(), blank, strict=True)
    return {line: [Box(label, box, relative, line)] if label or not empty else [] for line, label, box, empty in rows}


def _corners(table: pd.DataFrame, source: Survey, file: str) -> tuple[pd.DataFrame, pd.Series]:
    """Each row's corners, and whether its cells for them are all blank."""
    choices: dict[tuple[str, ...], float | None]
    choices = {tuple(CORNERS): None, **{(*point, "width", "height"): origin for point, origin in ORIGINS.items()}}
    for columns, origin in choices.items():
        if set(columns) <= set(table):
            cells = table[list(columns)]
            values = tables.numbers(cells, source.root / file).set_axis(CORNERS, axis=1)
            if origin is not None:
                for low, high in (("xmin", "xmax"), ("ymin", "ymax")):
                    values[low] -= origin * values[high]
                    values[high] += values[low]
            return values, (cells == "").all(axis=1)
    raise CgdaError(f"{source.root / file}: boxes need the columns {', '.join(CORNERS)}, or x, y, width, height.")
