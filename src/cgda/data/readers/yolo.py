"""YOLO and Darknet: one text file an image, with a line of `class x y width height` in fractions for each box."""

import math

from cgda.data import layout, limits
from cgda.data.files import read_text
from cgda.data.readers import yolo_settings
from cgda.data.readers.records import Annotation, Box, Listing, around, number, scoped, unused_kind
from cgda.errors import CgdaError

Rows = dict[int, list[float]]  # the numbers on each line that is not blank

LARGEST_FRACTION = 1.99  # boxes overhang their frame a little; 2 is in pixels, or marks a visible keypoint
ROTATED_FIELDS = 9


def read(listing: Listing) -> list[Annotation]:
    files = _label_files(listing)
    rows = [row for lines in files.values() for row in lines.values() if _is_label(row)]
    if not rows:
        return []
    settings = yolo_settings.read_settings(listing)
    names = yolo_settings.class_names(listing, settings)
    shapes = [shape for document in settings.values() if isinstance(shape := document.get("kpt_shape"), list)]
    keypoints = math.prod(map(number, shapes[0])) if shapes else 0  # numbers between the box and any confidence
    if not keypoints and all(len(row) == ROTATED_FIELDS for row in rows) and not all(map(_is_upright, rows)):
        raise unused_kind(listing.root, "rotated boxes (YOLO OBB)")
    if not names:
        listing.note(".", "has no data.yaml, classes.txt or .names file; classes are named by their ids.", mended=True)
    for file, classes in names.items():
        listing.note_shared_names(file, classes)
    names_in = yolo_settings.nearest_names(names, listing.root)
    # Seven numbers are a triangle among polygons, and otherwise a box, a confidence and a track id.
    outlined = {_folder(f) for f, lines in files.items() if any(_is_polygon(r) and r[-1] % 1 for r in lines.values())}
    annotations = []
    for file, lines in files.items():
        labels, among_polygons = names_in(layout.route(file)), _folder(file) in outlined
        rows_by_line = {n: [v for i, v in enumerate(row) if not 5 <= i < 5 + keypoints] for n, row in lines.items()}
        boxes = [_box(listing, file, line, row, labels, among_polygons) for line, row in rows_by_line.items()]
        annotations.append(Annotation(file, [layout.stem(file)], boxes))
    return annotations


def _label_files(listing: Listing) -> dict[str, Rows]:
    """The text files that are named after an image or hold labels. The rest are lists and notes."""
    files = {}
    for file in listing.ending(".txt"):
        if yolo_settings.is_name_list(file) or "imagesets" in layout.folders(file):
            continue
        has_image = bool(listing.index.find(layout.stem(file), file))
        try:
            text = read_text(listing.root / file, limits.LABEL_BYTES)
        except CgdaError as error:
            if has_image:
                listing.note_error(file, error)
            continue
        rows = {line: _row(row) for line, row in enumerate(text.splitlines(), 1) if row.partition("#")[0].strip()}
        if has_image or any(map(_is_label, rows.values())):
            files[file] = rows
    return files


def _row(text: str) -> list[float]:
    fields = text.partition("#")[0].replace(";", " ").split()
    return [number(field.rstrip(",")) for field in (fields if len(fields) > 1 else text.split(","))]


def _is_label(row: list[float]) -> bool:
    return len(row) >= 5 and all(map(math.isfinite, row))


def _is_upright(row: list[float]) -> bool:
    return len(set(row[1::2])) <= 2 and len(set(row[2::2])) <= 2


def _is_polygon(row: list[float]) -> bool:
    return len(row) >= 7 and len(row) % 2 == 1


def _folder(file: str) -> str:
    return file.rpartition("/")[0]


def _box(
    listing: Listing, file: str, line: int, row: list[float], labels: dict[int, str] | None, among_polygons: bool
) -> Box:
    """After the box or polygon, ultralytics may write a confidence and then a track id, and CVAT a track id."""
    track, score = "", None
    is_no_corner = len(row) == 6 or (len(row) == 7 and not among_polygons) or (_is_polygon(row) and row[-1] > 1)
    if is_no_corner and row[-1].is_integer():
        row, track = row[:-1], scoped(_folder(file), f"{row[-1]:.0f}")
    if len(row) > 5 and len(row) % 2 == 0 and (len(row) == 6 or 0 < row[-1] < 1):
        row, score = row[:-1], row[-1]
    if not _is_label(row) or (len(row) > 5 and not _is_polygon(row)):
        return Box(line=line, fault="is not 'class x y width height' in numbers")
    key, *values = row
    if not key.is_integer() or key < 0 or (labels is not None and int(key) not in labels):
        return Box(line=line, fault=f"has the unknown class id {key:g}", score=score)
    if max(values) > LARGEST_FRACTION:
        return Box(line=line, fault="is not in fractions of the frame (0 to 1)")
    if track and score in (None, 1):
        listing.note(file, "ends in an extra whole number; read as a track id.", line, mended=True)
    if _is_polygon(row):
        listing.note(file, "is a polygon; read as the box around it.", line, mended=True)
        corners = around(values)
    else:
        x, y, width, height = values
        corners = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
    return Box(labels[int(key)] if labels else str(int(key)), corners, True, line, score=score, track=track)
