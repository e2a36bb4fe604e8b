"""Pascal VOC: one XML file an image."""

from lxml import etree
from lxml.etree import _Element as Element

from cgda.data import layout, limits
from cgda.data.dataset import CORNERS
from cgda.data.files import read_bytes
from cgda.data.readers.records import Annotation, Box, Listing, number, with_attributes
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
    size = number(root.findtext("size/width")), number(root.findtext("size/height"))
    return Annotation(file, names, boxes, size=size)


def _box(file: str, item: Element) -> Box:
    if item.find("bndbox") is None:
        shape = next((f" but {kind}" for tag, kind in OTHER_SHAPES.items() if item.find(tag) is not None), "")
        return Box(line=item.sourceline, name="object", fault=f"has no upright <bndbox>{shape}")
    corners = [number(item.findtext(f"bndbox/{side}")) for side in CORNERS]
    attributes = {tag.tag: tag.text for tag in item.iter(etree.Element)}
    attributes |= {
        tag.findtext("name", ""): tag.findtext("value") for tag in item.iter("attribute")
    }  # as CVAT has them
    box = Box(item.findtext("name", ""), corners, line=item.sourceline)
    return with_attributes(box, attributes, file.rpartition("/")[0])
