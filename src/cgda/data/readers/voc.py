"""Pascal VOC: one XML file an image."""

from lxml import etree
from lxml.etree import _Element as Element

from cgda.data import layout, limits
from cgda.data.dataset import CORNERS
from cgda.data.files import read_bytes
from cgda.data.readers.records import Annotation, Box, Listing, number, scoped
from cgda.errors import CgdaError

OTHER_SHAPES = {"robndbox": "is rotated (OBB)", "polygon": "is a polygon", "point": "is a keypoint"}


def read(listing: Listing) -> list[Annotation]:
    annotations = []
    for file in listing.ending(".xml"):
        try:
            root = _parse(read_bytes(listing.root / file, limits.LABEL_BYTES))
        except CgdaError as error:
            listing.note_error(file, error)
            continue
        if root.tag == "annotation":
            annotations.append(_annotation(file, root))
    return annotations


def _parse(data: bytes) -> Element:
    parser = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)
    try:
        root = etree.fromstring(data.lstrip(), parser)
    except etree.XMLSyntaxError as error:
        raise CgdaError(f"is not well-formed XML ({error.msg}); left out. Export it again.") from error
    if (declarations := root.getroottree().docinfo.internalDTD) is not None and declarations.entities():
        raise CgdaError("declares XML entities, which are not expanded; left out. Export it again.")
    for element in root.iter(etree.Element):
        element.tag = element.tag.rpartition("}")[2].rpartition(":")[2].lower()
    return root


def _annotation(file: str, root: Element) -> Annotation:
    boxes = [_box(file, item) for item in root.findall("object") + root.findall("objects/object")]
    # The file's own name comes first: people rename both files, and <filename> goes stale.
    names = [layout.stem(file), *filter(None, [root.findtext("filename", "").strip()])]
    return Annotation(
        file, names, boxes, size=(number(root.findtext("size/width")), number(root.findtext("size/height")))
    )


def _box(file: str, item: Element) -> Box:
    line, attributes = item.sourceline, {t.findtext("name"): t.findtext("value", "") for t in item.iter("attribute")}
    if item.find("bndbox") is None:
        shape = next((f" but {kind}" for tag, kind in OTHER_SHAPES.items() if item.find(tag) is not None), "")
        return Box(line=line, name="object", fault=f"has no upright <bndbox>{shape}")
    if abs(number(attributes.get("rotation"))) > 0:
        return Box(line=line, fault="is rotated")
    corners = [number(item.findtext(f"bndbox/{side}")) for side in CORNERS]
    scores = [number(tag.text) for tag in item.iter("score", "confidence", "conf", "probability") if tag.text]
    track = scoped(file.rpartition("/")[0], attributes.get("track_id", ""))
    return Box(item.findtext("name", ""), corners, line=line, score=min(scores, default=None), track=track)
