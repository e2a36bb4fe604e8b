"""Pascal VOC: one XML file an image."""

import re
from xml.etree.ElementTree import Element, ParseError

from defusedxml import ElementTree

from cgda.data import layout, limits
from cgda.data.dataset import CORNERS
from cgda.data.files import read_bytes
from cgda.data.readers.records import Box, Record, Survey, number, unused_kind
from cgda.errors import CgdaError

ROTATED = "rotated boxes (OBB)"
OTHER_SHAPES = {"robndbox": ROTATED, "polygon": "polygons without boxes", "point": "keypoints without boxes"}


def read(source: Survey) -> list[Record]:
    records = []
    for file in source.ending(".xml"):
        try:
            data = read_bytes(source.root / file, limits.LABEL_BYTES)
            root = _parse(data)
        except CgdaError as error:
            source.note_error(file, error)
            continue
        if root.tag == "annotation":
            records.append(_record(file, root, data))
    faults = {box.fault for record in records for box in record.boxes or ()}
    for shape, kind in OTHER_SHAPES.items():
        if faults == {f"is a <{shape}>"}:
            raise unused_kind(source.root, kind)
    return records


def _parse(data: bytes) -> Element:
    try:
        root = ElementTree.fromstring(data.lstrip())
    except (ParseError, ValueError, LookupError) as error:  # defusedxml refuses entities with a ValueError
        raise CgdaError(f"is not plain, well-formed XML ({error}); left out. Export it again.") from error
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    return root


def _record(file: str, root: Element, data: bytes) -> Record:
    objects = root.findall("object") + root.findall("objects/object")
    lines = [line for line, text in enumerate(data.splitlines(), 1) for _ in re.findall(rb"<object[\s>]", text)]
    boxes = [_box(item, lines[i] if len(lines) == len(objects) else None) for i, item in enumerate(objects)]
    # The file's own name comes first: people rename both files, and <filename> goes stale.
    names = [layout.stem(file), *filter(None, [root.findtext("filename", "").strip()])]
    return Record(file, names, boxes, size=(number(root.findtext("size/width")), number(root.findtext("size/height"))))


def _box(item: Element, line: int | None) -> Box:
    if item.find("bndbox") is None:
        shape = next((shape for shape in OTHER_SHAPES if item.find(shape) is not None), None)
        return Box(line=line, name="object", fault=f"is a <{shape}>" if shape else "has no <bndbox>")
    if any(abs(number(tag.findtext("value"))) > 0 for tag in item.iterfind("attributes/attribute[name='rotation']")):
        return Box(line=line, fault="is rotated")
    return Box(item.findtext("name", ""), [number(item.findtext(f"bndbox/{side}")) for side in CORNERS], line=line)
