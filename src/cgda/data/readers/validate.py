"""The step that all formats share: tie raw records to frames, mend what is harmless, and report the rest."""

import math
import unicodedata
from collections import defaultdict

import pandas as pd

from cgda.data import layout
from cgda.data.dataset import BOX_COLUMNS
from cgda.data.readers.records import ONE_FRAME, Box, Record, Survey
from cgda.errors import CgdaError

Row = tuple[float, float, float, float, str]
Located = dict[str, list[Record]]


def locate(source: Survey, records: list[Record]) -> Located:
    """The records of each image."""
    located = defaultdict(list)
    for record in records:
        if record.file == record.names[0]:  # a class folder's image is its own annotation
            located[record.file].append(record)
            continue
        matches = [source.index.find(name, record.file) for name in record.names]
        if unique := [found[0] for found in matches if len(found) == 1]:
            located[unique[0]].append(record)
        elif several := max(matches, key=len):
            message = f"image {record.names[0]!r} could be {several[0]!r} or {several[1]!r}; left out."
            source.note(record.file, message, record.line)
        else:
            _note_missing(source, record)
    return located


def annotate(source: Survey, located: Located, frames: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """`frames` with split, group and annotated filled in, and their boxes in the canonical order."""
    details, boxes = [], []
    for image, width, height in zip(*(frames[key].tolist() for key in ("image", "width", "height")), strict=True):
        records = _nearest(source, image, located.get(image, []))
        rows = _agreed_rows(source, image, records, width, height)
        boxes += [(image, *row) for row in rows or ()]
        details.append((_split(source, image, records), _group(source, image, records), rows is not None))
    splits, groups, annotated = zip(*details, strict=True)
    table = pd.DataFrame(boxes, columns=list(BOX_COLUMNS)).astype(BOX_COLUMNS)
    return frames.assign(split=list(splits), group=list(groups), annotated=list(annotated)), table


def _note_missing(source: Survey, record: Record) -> None:
    source.note(record.file, f"image {record.names[-1]!r} is missing from the dataset; left out.", record.line)


def _nearest(source: Survey, image: str, records: list[Record]) -> list[Record]:
    """Without annotations from farther folders, which belong to a missing image of the same name."""
    if len(records) < 2:
        return records
    depths = [math.inf if record.boxes is None else layout.shared_depth(image, record.file) for record in records]
    best = max((depth for depth in depths if depth < math.inf), default=0)
    for record, depth in zip(records, depths, strict=True):
        if depth < best:
            source.note(record.file, f"image {image!r} is annotated by a nearer file; left out.", record.line)
    return [record for record, depth in zip(records, depths, strict=True) if depth >= best]


def _split(source: Survey, image: str, records: list[Record]) -> str:
    named = [split for split in layout.SPLITS if any(record.split == split for record in records)]
    if len(named) > 1:
        source.note(image, f"is listed in two splits, {named[0]} and {named[1]}; kept in {named[0]} only.")
    if named or any(record.file == image for record in records):
        return named[0] if named else ""
    return next(filter(None, map(layout.split_of_folder, [image, *(record.file for record in records)])), "")


def _group(source: Survey, image: str, records: list[Record]) -> str:
    named = sorted({record.group for record in records if record.group})
    if len(named) > 1:
        source.note(image, f"is listed in two groups, {named[0]!r} and {named[1]!r}; kept in the first.")
    return named[0] if named else ""


def _agreed_rows(source: Survey, image: str, records: list[Record], width: int, height: int) -> list[Row] | None:
    """The image's boxes, or None if it counts as unlabelled."""
    by_file: dict[str, list[Box]] = defaultdict(list)
    for record in records:
        if record.boxes is not None and _size_fits(source, record, image, width, height):
            by_file[record.file] += record.boxes
    versions = {file: _rows(source, file, boxes, width, height) for file, boxes in by_file.items()}
    first = next(iter(versions), "")
    for file, rows in versions.items():
        if rows != versions[first]:
            raise CgdaError(
                f"{source.root}: {first} and {file} disagree about {image}. Remove one, or give the path of the other."
            )
    return versions.get(first)


def _size_fits(source: Survey, record: Record, image: str, width: int, height: int) -> bool:
    if record.size == (width, height) or not all(side > 0 for side in record.size):
        return True
    sizes = f"gives {image!r} as {record.size[0]:g} x {record.size[1]:g}, but it is {width} x {height}"
    turned = record.size == (height, width)
    outcome = "its boxes ignore the EXIF rotation and are left out" if turned else "check that its boxes still fit"
    source.note(record.file, f"{sizes}; {outcome}.", record.line)
    return not turned


def _rows(source: Survey, file: str, boxes: list[Box], width: int, height: int) -> list[Row] | None:
    rows: set[Row] = set()
    for box in boxes:
        row = _row(source, file, box, width, height)
        if row in rows:
            source.note(file, f"{box.name} is given twice; kept once.", box.line, mended=True)
        elif row:
            rows.add(row)
    if len(rows) > 1 and boxes[0].corners is None and not boxes[0].fault and boxes[-1].corners is None:
        source.note(file, "gives one image several classes; it counts as unlabelled.", boxes[-1].line)
        return None
    return sorted(rows) if rows or not boxes else None  # a frame that lost all its boxes is not an empty frame


def _row(source: Survey, file: str, box: Box, width: int, height: int) -> Row | None:
    label = unicodedata.normalize("NFC", " ".join(box.label.split()))
    frame = (width, height, width, height)
    corners = (0, 0, width, height) if box.corners is None else box.corners
    given = [round(value * (side if box.relative else 1.0), 2) for value, side in zip(corners, frame, strict=True)]
    xmin, ymin, xmax, ymax = clipped = [min(max(0.0, value), side) for value, side in zip(given, frame, strict=True)]
    if box.fault:
        fault = box.fault
    elif not label or any(unicodedata.category(character) in ("Cc", "Cs") for character in label):
        fault = "has no readable class name"
    elif not all(map(math.isfinite, given)):
        fault = "has a coordinate that is not a number"
    elif given[2] <= given[0] or given[3] <= given[1]:
        fault = "has no area"
    elif box.corners is not None and not box.relative and max(given) <= ONE_FRAME:
        fault = "is in fractions of the frame, not in pixels"
    elif xmax <= xmin or ymax <= ymin:
        fault = "lies outside the frame"
    else:
        if clipped != given:
            source.note(file, f"{box.name} reaches outside the frame; clipped.", box.line, mended=True)
        return xmin, ymin, xmax, ymax, label
    source.note(file, f"{box.name} {fault}; left out.", box.line)
    return None
