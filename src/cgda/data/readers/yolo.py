"""YOLO and Darknet: one text file an image, with a line of `class x y width height` in fractions for each box."""

import math
from functools import cache

from cgda.data import layout, limits
from cgda.data.files import read_text
from cgda.data.readers import yolo_settings
from cgda.data.readers.records import Box, Record, Survey, around, number, unused_kind
from cgda.errors import CgdaError

Rows = dict[int, list[float]]  # the numbers on each line that is not blank

LARGEST_FRACTION = 1.99  # boxes overhang their frame a little; 2 is in pixels, or marks a visible keypoint
ROTATED_FIELDS = 9


def read(source: Survey) -> list[Record]:
    files = _label_files(source)
    rows = [row for lines in files.values() for row in lines.values() if _is_label(row)]
    if not rows:
        return []
    if all(len(row) == ROTATED_FIELDS for row in rows) and not all(map(_is_upright, rows)):
        raise unused_kind(source.root, "rotated boxes (YOLO OBB)")
    settings = yolo_settings.read_settings(source)
    names = yolo_settings.class_names(source, settings)
    has_keypoints = any("kpt_shape" in document for document in settings.values())
    if not names:
        source.note(".", "has no data.yaml, classes.txt or .names file; classes are named by their ids.", mended=True)
    names_in = cache(lambda folder: yolo_settings.names_for(f"{folder}/", names, source.root))
    records = []
    for file, lines in files.items():
        labels = names_in(file.rpartition("/")[0])
        boxes = [_box(source, file, line, row[:5] if has_keypoints else row, labels) for line, row in lines.items()]
        records.append(Record(file, [layout.stem(file)], boxes))
    return records


def _label_files(source: Survey) -> dict[str, Rows]:
    """The text files that are named after an image or hold labels. The rest are lists and notes."""
    files = {}
    for file in source.ending(".txt"):
        if yolo_settings.is_name_list(file) or "imagesets" in layout.folders(file):
            continue
        has_image = bool(source.index.find(layout.stem(file), file))
        try:
            text = read_text(source.root / file, limits.LABEL_BYTES)
        except CgdaError as error:
            if has_image:
                source.note_error(file, error)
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


def _box(source: Survey, file: str, line: int, row: list[float], labels: dict[int, str] | None) -> Box:
    is_polygon = len(row) >= 7 and len(row) % 2 == 1
    if not _is_label(row) or (len(row) > 6 and not is_polygon):
        return Box(line=line, fault="is not 'class x y width height' in numbers")
    key, *values = row
    if not key.is_integer() or key < 0 or (labels is not None and int(key) not in labels):
        return Box(line=line, fault=f"has the unknown class id {key:g}")
    if max(values if is_polygon else values[:4]) > LARGEST_FRACTION:
        return Box(line=line, fault="is not in fractions of the frame (0 to 1)")
    if is_polygon:
        source.note(file, "is a polygon; read as the box around it.", line, mended=True)
        corners = around(values)
    else:
        x, y, width, height, *extra = values
        corners = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
        if extra:
            source.note(file, "has a sixth number, perhaps a detector's confidence; read as a true box.", line)
    return Box(labels[int(key)] if labels else str(int(key)), corners, relative=True, line=line)
