"""A CSV file with a row for each box, or for each image and its class."""

import re
from dataclasses import replace

import pandas as pd

from cgda.data import layout, tables
from cgda.data.dataset import CORNERS
from cgda.data.readers.records import (
    ONE_FRAME,
    PREDICTIONS,
    Annotation,
    Box,
    Listing,
    is_score,
    number,
    scoped,
    unused_kind,
)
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
    "label": (
        "label",
        "class(name)?",
        "labelname",
        "category(name)?",
        "choice",
        "labels",
        "target",
        "classid|categoryid",
    ),
    **GEOMETRY,
    "width": ("bboxwidth", "boxwidth", "w", "width"),
    "height": ("bboxheight", "boxheight", "h", "height"),
    "group": ("range", "group"),
    "split": ("split", "subset", "set", "partition"),
    "video": ("video", "videoid", "sequence", "clip"),
    "track": ("track", "trackid"),
}
BOX_FORMS = {  # the columns, and where in the box the point lies if a size follows it
    tuple(CORNERS): None,
    ("xmin", "ymin", "width", "height"): 0,
    ("x", "y", "width", "height"): 0,
    ("xcentre", "ycentre", "width", "height"): 0.5,
}
ONE_HOT_COLUMNS = {"image": ("filename", *COLUMNS["image"])}  # the others are classes, even "left" or "H"
LOOKS_LIKE_A_BOX = re.compile(r"(?i)(?<![a-z])(b?box(es)?|[xy][ _-]?(min|max)|(min|max)[ _-]?[xy])(?![a-z])")
OTHER_POINTS = ("x0", "x3")  # beside these, x1 is not the left edge


def read(listing: Listing) -> list[Annotation]:
    return [annotation for file in listing.ending(".csv", ".tsv") for annotation in _read_file(listing, file)]


def _read_file(listing: Listing, file: str) -> list[Annotation]:
    one_hot = layout.stem(file) == "_classes"  # Roboflow's name for a table with a 0/1 column for each class
    columns, required = (ONE_HOT_COLUMNS, ["image"]) if one_hot else (COLUMNS, ["image", "label"])
    try:
        table = tables.read_table(listing.root / file, columns, required)
    except tables.MissingColumnsError as error:
        if file == listing.chosen:
            raise
        listing.note_error(file, CgdaError(f"{error} It is not read as annotations."))
        return []
    if not (encoding := table.attrs["encoding"]).startswith("utf"):
        listing.note(file, f"is read as {encoding} text. If names look wrong, save it as CSV UTF-8.", mended=True)
    has_boxes = not one_hot and not GEOMETRY.keys().isdisjoint(table)
    if one_hot:
        boxes, table = _one_hot_labels(table), table[["image"]]
    elif _holds_predictions(listing, file, table):
        listing.note(file, f"is left out: it {PREDICTIONS}", mended=True)
        return []
    else:
        boxes = _boxes(listing, file, table, whole_images=not has_boxes)
    # A column that holds the names of splits gives the split, whatever its heading.
    others = (name for name in table if name not in COLUMNS and "split" not in table)
    table = table.rename(columns={next((name for name in others if _names_splits(table[name])), ""): "split"})
    details = table.reindex(columns=["image", "split", "group", "video", "track"], fill_value="")
    annotations: dict[tuple[str, ...], Annotation] = {}
    for line, image, split, group, video, track in details.itertuples():
        new = Annotation(file, [image], [], line, split=split, group=group, video=scoped(file, video))
        found = annotations.setdefault((image, split, group), new).boxes
        assert found is not None
        found += [replace(box, track=scoped(file, track)) for box in boxes[line]] if track else boxes[line]
    # An empty row among boxes marks a frame with no objects. Among image labels, it marks an unlabelled image.
    return [a if a.boxes or has_boxes else replace(a, boxes=None) for a in annotations.values()]


def _names_splits(cells: pd.Series) -> bool:
    return {"train"} < {layout.split_named(value) for value in cells.unique()} - {""}


def _holds_predictions(listing: Listing, file: str, table: pd.DataFrame) -> bool:
    """A file that the user points at may have the score 1 throughout, as the true labels of Open Images do."""
    labels, words = set(table["label"]) - COLUMNS.keys(), ("p", "prob", "proba", "score", "conf")
    per_class = {name for word in words for label in labels for name in (f"{word}_{label}", f"{label}_{word}")}
    per_class |= {name for name in labels & {*table} if table[name].str.match(r"0?[.,]\d*[1-9]").any()}
    scores = {score for name in table if is_score(name) for score in table[name].unique()} - {""}
    if file != listing.chosen:
        return bool(scores or per_class & {*table}) or "submission" in layout.stem(file)
    if per_class & {*table} or any(number(score) != 1 for score in scores):
        raise CgdaError(f"{listing.root / file}: {PREDICTIONS}")
    return False


def _one_hot_labels(table: pd.DataFrame) -> dict[int, list[Box]]:
    marks = table.drop(columns="image") == "1"
    classes = marks.columns[~marks.columns.str.lower().isin(layout.UNLABELLED_FOLDERS)]
    rows = zip(table.index, marks[classes].to_numpy(), strict=True)
    return {line: [Box(label, line=line, name="label") for label in classes[row]] for line, row in rows}


def _boxes(listing: Listing, file: str, table: pd.DataFrame, whole_images: bool) -> dict[int, list[Box]]:
    if table["label"].str.startswith(("[{", '{"')).any():
        raise unused_kind(listing.root / file, "Label Studio's own JSON in its cells")
    for column in table:
        if column.lower() in OTHER_POINTS or (whole_images and LOOKS_LIKE_A_BOX.search(column)):
            raise CgdaError(
                f"{listing.root / file}: {column!r} seems to describe a box. "
                f"Give upright boxes in the columns {', '.join(CORNERS)} instead, or remove it."
            )
    if whole_images:
        return {line: [Box(label, line=line, name="label")] if label else [] for line, label in table["label"].items()}
    corners, blank = _corners(table, listing, file)
    relative = bool(corners.max(axis=None) <= ONE_FRAME)
    if relative:
        listing.note(file, "has no coordinate above 1; boxes are read as fractions of the frame.", mended=True)
    rows = zip(table.index, table["label"], corners.to_numpy().tolist(), blank, strict=True)
    return {line: [Box(label, box, relative, line)] if label or not empty else [] for line, label, box, empty in rows}


def _corners(table: pd.DataFrame, listing: Listing, file: str) -> tuple[pd.DataFrame, pd.Series]:
    """Each row's corners, and whether its cells for them are all blank."""
    for columns, origin in BOX_FORMS.items():
        if set(columns) <= set(table):
            cells = table[list(columns)]
            values = tables.numbers(cells, listing.root / file).set_axis(CORNERS, axis=1)
            if origin is not None:
                for low, high in (("xmin", "xmax"), ("ymin", "ymax")):
                    values[low] -= origin * values[high]
                    values[high] += values[low]
            return values, (cells == "").all(axis=1)
    raise CgdaError(f"{listing.root / file}: boxes need the columns {', '.join(CORNERS)}, or x, y, width, height.")
