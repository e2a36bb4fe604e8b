"""COCO: one JSON file for many images."""

import json
import re
from typing import Any

from cgda.data import layout, limits
from cgda.data.files import read_bytes
from cgda.data.readers.records import Box, Record, Survey, around, number, unused_kind
from cgda.errors import CgdaError

Entry = dict[str, Any]

LOOKS_LIKE_COCO = re.compile(rb'"(images|annotations?|categories|licenses)"\s*:', re.IGNORECASE)
OTHER_TASKS = ("captions_", "person_keypoints_", "panoptic_", "stuff_", "labels_")
OTHER_KINDS = {
    "caption": "captions",
    "keypoints": "keypoints without boxes",
    "segments_info": "panoptic masks",
    "segmentation": "masks without boxes",
}


def read(source: Survey) -> list[Record]:
    files = [
        file for file in source.ending(".json") if file == source.chosen or LOOKS_LIKE_COCO.search(source.head(file))
    ]
    has_instances = any(layout.stem(file).startswith("instances_") for file in files)
    records = []
    for file in files:
        if has_instances and layout.stem(file).startswith(OTHER_TASKS):
            source.note(file, "is for another COCO task; the instances files are read instead.", mended=True)
            continue
        found = read_file(source, file)
        # A file without one annotation only lists images, as those of a test set with withheld labels do.
        if not any(record.boxes for record in found):
            found = [Record(file, record.names, None, split=record.split, group=record.group) for record in found]
        records += found
    return records


def read_file(source: Survey, file: str) -> list[Record]:
    """A record for each image entry; none if the file is JSON of another kind."""
    path = source.root / file
    data = read_bytes(path, limits.TABLE_BYTES)
    try:
        document = json.loads(data)
    except RecursionError as error:
        raise CgdaError(f"{path}: is nested too deeply to be a COCO file. Export it again.") from error
    except MemoryError as error:
        raise CgdaError(f"{path}: does not fit in memory. Split it into several COCO files.") from error
    except ValueError as error:
        raise CgdaError(f"{path}: is not valid UTF-8 JSON ({error}). Correct it, or export it again.") from error
    if not isinstance(document, dict) or not isinstance(document.get("images"), list):
        return []
    images, categories = _entries(document, "images", path), _entries(document, "categories", path)
    annotations = _entries(document, "annotations" if "annotations" in document else "annotation", path)
    if not any(map(_corners, annotations)):
        for key, kind in OTHER_KINDS.items():
            if any(annotation.get(key) for annotation in annotations):
                raise unused_kind(path, kind)
    labels = {key: _text(category, "name") for key, category in _by_id(categories, "categories", path).items()}
    images_by_id = _by_id(images, "images", path)
    boxes: dict[str, list[Box]] = {key: [] for key in images_by_id}
    for position, annotation in enumerate(annotations, 1):
        name = f"annotation {_text(annotation, 'id') or position}"
        if (image := _text(annotation, "image_id")) not in boxes:
            source.note(file, f"{name} has the unknown image id {image!r}; left out.")
            continue
        boxes[image].append(_box(annotation, name, labels))
        if annotation.get("iscrowd") == 1:
            source.note(file, f"{name} marks a crowd; read as one box.", mended=True)
    return [_record(file, image, boxes[key]) for key, image in images_by_id.items()]


def _record(file: str, image: Entry, boxes: list[Box]) -> Record:
    name = _text(image, "file_name", "filename", "path", "coco_url")
    size = number(image.get("width")), number(image.get("height"))
    return Record(
        file, [name], boxes, size=size, split=layout.split_of_file(file), group=_text(image, "range", "group")
    )


def _box(annotation: Entry, name: str, labels: dict[str, str]) -> Box:
    category, attributes = _text(annotation, "category_id"), annotation.get("attributes")
    if category not in labels:
        return Box(name=name, fault=f"has the unknown class id {category!r}")
    if isinstance(attributes, dict) and abs(number(attributes.get("rotation"))) > 0:
        return Box(name=name, fault="is rotated")
    corners = _corners(annotation)
    return Box(labels[category], corners, name=name, fault="" if corners else "has no bbox of four numbers")


def _corners(annotation: Entry) -> list[float] | None:
    box, polygons = annotation.get("bbox"), annotation.get("segmentation")
    if isinstance(box, list) and len(box) == 4:
        x, y, width, height = map(number, box)
        return [x, y, x + width, y + height]
    if not box and isinstance(polygons, list) and all(isinstance(polygon, list) for polygon in polygons):
        points = [number(value) for polygon in polygons for value in polygon]
        return around(points) if len(points) >= 6 else None
    return None


def _entries(document: Entry, key: str, path: object) -> list[Entry]:
    entries = document.get(key) or []
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise CgdaError(f"{path}: {key!r} must be a list of objects. Export the file again as COCO.")
    return entries


def _by_id(entries: list[Entry], key: str, path: object) -> dict[str, Entry]:
    found: dict[str, Entry] = {}
    for entry in entries:
        if found.setdefault(_text(entry, "id"), entry) != entry:
            raise CgdaError(f"{path}: two {key} have the id {_text(entry, 'id')!r}. Give each its own id.")
    return found


def _text(entry: Entry, *keys: str) -> str:
    """The first of `keys` that holds text or a number. Ids come as 1, 1.0 and "1"."""
    for value in map(entry.get, keys):
        if isinstance(value, str | int | float):
            text = str(value).removesuffix(".0") if isinstance(value, float) else str(value)
            return text.strip().encode(errors="replace").decode()  # JSON can spell half a character
    return ""
