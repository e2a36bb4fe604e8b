"""COCO: one JSON file for many images."""

import json
import re
from collections import Counter
from dataclasses import replace
from typing import Any

from cgda.data import layout, limits
from cgda.data.files import read_bytes
from cgda.data.readers.records import Annotation, Box, Listing, around, number, scoped, unused_kind, with_attributes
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


def read(listing: Listing) -> list[Annotation]:
    files = listing.holding(LOOKS_LIKE_COCO, ".json")
    has_instances = any(layout.stem(file).startswith("instances_") for file in files)
    annotations = []
    for file in files:
        if has_instances and layout.stem(file).startswith(OTHER_TASKS):
            listing.note(file, "is for another COCO task; the instances files are read instead.", mended=True)
            continue
        found = read_file(listing, file)
        # A file without one annotation only lists images, as those of a test set with withheld labels do.
        annotations += found if any(a.boxes for a in found) else [replace(a, boxes=None) for a in found]
    return annotations


def read_file(listing: Listing, file: str) -> list[Annotation]:
    """An annotation for each image entry; none if the file is JSON of another kind."""
    path = listing.root / file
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
    other_kinds = (kind for key, kind in OTHER_KINDS.items() if any(entry.get(key) for entry in annotations))
    if not any(map(_corners, annotations)) and (kind := next(other_kinds, "")):
        raise unused_kind(path, kind)
    labels = {key: _text(category, "name") for key, category in _by_id(categories, "categories", path).items()}
    images_by_id = _by_id(images, "images", path)
    boxes: dict[str, list[Box]] = {key: [] for key in images_by_id}
    for position, annotation in enumerate(annotations, 1):
        name = f"annotation {_text(annotation, 'id') or position}"
        if (image := _text(annotation, "image_id")) not in boxes:
            listing.note(file, f"{name} has the unknown image id {image!r}; left out.")
            continue
        boxes[image].append(_box(file, annotation, name, labels))
        if annotation.get("iscrowd") == 1:
            listing.note(file, f"{name} marks a crowd; read as one box.", mended=True)
    used = {_text(annotation, "category_id") for annotation in annotations}
    listing.note_shared_names(file, {key: name for key, name in labels.items() if key in used})
    found = [_annotation(file, image, boxes[key]) for key, image in images_by_id.items()]
    # Exports of several videos give each a frame_000000, and keep only one of those files.
    counts = Counter(annotation.names[0] for annotation in found if annotation.boxes)
    for name in (name for name, count in counts.items() if count > 1):
        listing.note(file, f"annotates {name!r} under several image ids, so which is its own is unclear; left out.")
    return [replace(annotation, boxes=None) if counts[annotation.names[0]] > 1 else annotation for annotation in found]


def _annotation(file: str, image: Entry, boxes: list[Box]) -> Annotation:
    name, video = _text(image, "file_name", "filename", "path", "coco_url"), _text(image, "video_id")
    size = number(image.get("width")), number(image.get("height"))
    return Annotation(file, [name], boxes, size=size, group=_text(image, "range", "group"), video=scoped(file, video))


def _box(file: str, annotation: Entry, name: str, labels: dict[str, str]) -> Box:
    category, corners, attributes = _text(annotation, "category_id"), _corners(annotation), annotation.get("attributes")
    box = Box(labels.get(category, ""), corners, name=name, fault="" if corners else "has no bbox of four numbers")
    if category not in labels:
        box = Box(name=name, fault=f"has the unknown class id {category!r}")
    return with_attributes(box, (attributes if isinstance(attributes, dict) else {}) | annotation, file)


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
