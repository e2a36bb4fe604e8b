"""The step that all formats share: tie annotations to frames, mend what is harmless, and report the rest."""

import math
import unicodedata
from collections import defaultdict

import pandas as pd

from cgda.data import layout
from cgda.data.dataset import BOX_COLUMNS
from cgda.data.names import ImageIndex
from cgda.data.readers.records import ONE_FRAME, PREDICTIONS, Annotation, Box, Listing, Located
from cgda.errors import CgdaError

Row = tuple[float, float, float, float, str]


def without_predictions(listing: Listing, annotations: list[Annotation]) -> list[Annotation]:
    """Without the files that have scores, nor the empty files among them. Some tools give true labels the score 1."""
    scored = {a.file for a in annotations if any(box.score not in (None, 1) for box in a.boxes or ())}
    labelled = {a.file.rpartition("/")[0] for a in annotations if a.boxes and a.file not in scored}
    folders = {file.rpartition("/")[0] for file in scored} - labelled
    left_out = scored | {a.file for a in annotations if a.file.rpartition("/")[0] in folders}
    for file in sorted(left_out, key=lambda file: (file in scored, file)):
        listing.note(file, f"is left out: it {PREDICTIONS}", mended=True)
    return [annotation for annotation in annotations if annotation.file not in left_out]


def index_by_number(listing: Listing, annotations: list[Annotation]) -> ImageIndex:
    """For annotations that name no image: CVAT calls a video's frames frame_000000, whatever their files are called."""
    index, first = ImageIndex(listing.images, by_number=True), annotations[0]
    matches = [index.find(annotation.names[0], annotation.file) for annotation in annotations]
    # With files that count from 1 and frames from 0, every label would go to its neighbour.
    unmatched = {layout.route(image) for image in {*listing.images}.difference(*matches)}
    unsure = [found[0] for found in matches if found and layout.route(found[0]) in unmatched]
    from_zero = all(layout.route(image) in map(layout.route, index.find("0", image)) for image in unsure)
    if any(len(found) != 1 for found in matches) or not from_zero:
        raise CgdaError(
            f"{listing.root / first.file}: none of the annotated images is in {listing.root}. The annotations name "
            f"{first.names[-1]!r}, and the files have names like {listing.images[0]!r}. Rename one or the other, or "
            "add the images if they are missing."
        )
    listing.note(first.file, f"is matched to images by number: {first.names[0]!r} is {matches[0][0]!r}.", mended=True)
    return index


def locate(listing: Listing, annotations: list[Annotation]) -> Located:
    """The annotations of each image."""
    located = defaultdict(list)
    for annotation in annotations:
        is_own = annotation.file == annotation.names[0]  # a class folder's image is its own annotation
        matches = [[name] if is_own else listing.index.find(name, annotation.file) for name in annotation.names]
        if unique := [found[0] for found in matches if len(found) == 1]:
            located[unique[0]].append(annotation)
        elif several := max(matches, key=len):
            message = f"image {annotation.names[0]!r} could be {several[0]!r} or {several[1]!r}; left out."
            listing.note(annotation.file, message, annotation.line)
        else:
            message = f"image {annotation.names[-1]!r} is missing from the dataset; left out."
            listing.note(annotation.file, message, annotation.line)
    return located


def annotate(listing: Listing, located: Located, frames: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """`frames` with what the annotations say of each, and their boxes in the canonical order."""
    details, boxes = [], []
    for image, width, height in zip(*(frames[key].tolist() for key in ("image", "width", "height")), strict=True):
        annotations = located[image] = _nearest(listing, image, located.get(image, []))
        rows = _agreed_rows(listing, image, annotations, width, height)
        boxes += [(image, *row, track) for row, track in sorted((rows or {}).items())]
        video = max((annotation.video for annotation in annotations), default="")
        group = listing.first_of(image, "groups", sorted({annotation.group for annotation in annotations} - {""}))
        details.append((group, video, rows is not None))
    groups, videos, annotated = map(list, zip(*details, strict=True))
    frames = frames.assign(group=groups, video=videos, annotated=annotated)
    table = pd.DataFrame(boxes, columns=list(BOX_COLUMNS)).astype(BOX_COLUMNS)
    table.loc[table.groupby("track")["label"].transform("nunique") > 1, "track"] = ""  # one object has one class
    return frames.assign(original=_twins(listing, frames)), table


def note_other_folders(listing: Listing, labels: pd.DataFrame) -> None:
    """Where every folder is called after a class, a table that says otherwise may be stale, or a model's."""
    folders = labels["image"].str.extract(r"([^/]+)/[^/]+$")[0]
    if folders.nunique() > 1 and folders.isin(labels["label"]).all():
        for image in labels["image"][folders != labels["label"]]:
            listing.note(image, "is listed as another class than its folder's; the list counts.")


def _twins(listing: Listing, frames: pd.DataFrame) -> pd.Series:
    """For an annotated frame and its unannotated version of another depth or type, the name of the first."""
    bare = frames.loc[~frames["annotated"], ["image", "bits"]]
    bits = dict(frames.loc[frames["annotated"], ["image", "bits"]].to_numpy()) if len(bare) else {}
    index, originals = ImageIndex(bits), dict[str, str]()
    for image, depth in bare.to_numpy():
        found = [] if layout.is_unlabelled(image) else index.find(layout.stem(image), image)
        if len(found) == 1 and (bits[found[0]], found[0].rpartition(".")[2]) != (depth, image.rpartition(".")[2]):
            originals |= dict.fromkeys((image, found[0]), found[0])
            listing.note(image, f"is another version of {found[0]!r}, and stays on its side of a split.", mended=True)
    return frames["image"].map(lambda image: originals.get(image, ""))


def _nearest(listing: Listing, image: str, annotations: list[Annotation]) -> list[Annotation]:
    """Without annotations from farther folders, which belong to a missing image of the same name."""
    depths = {a.file: layout.shared_depth(image, a.file) for a in annotations if a.boxes is not None}
    far = [a for a in annotations if a.boxes is not None and depths[a.file] < max(depths.values())]
    for annotation in far:
        listing.note(annotation.file, f"image {image!r} is annotated by a nearer file; left out.", annotation.line)
    return [annotation for annotation in annotations if annotation not in far]


def _agreed_rows(
    listing: Listing, image: str, annotations: list[Annotation], width: int, height: int
) -> dict[Row, str] | None:
    """The image's boxes with their tracks, or None if it counts as unlabelled."""
    by_file: dict[str, list[Box]] = defaultdict(list)
    for annotation in annotations:
        if annotation.boxes is not None and _size_fits(listing, annotation, image, width, height):
            by_file[annotation.file] += annotation.boxes
    versions = {file: _rows(listing, file, boxes, width, height) for file, boxes in by_file.items()}
    first = next(iter(versions), "")
    for file, rows in versions.items():
        if (rows is None) != (versions[first] is None) or set(rows or ()) != set(versions[first] or ()):
            raise CgdaError(
                f"{listing.root}: {first} and {file} disagree about {image}. Remove one, or give the path of the other."
            )
    return versions.get(first)


def _size_fits(listing: Listing, annotation: Annotation, image: str, width: int, height: int) -> bool:
    if annotation.size == (width, height) or not all(side > 0 for side in annotation.size):
        return True
    sizes = f"gives {image!r} as {annotation.size[0]:g} x {annotation.size[1]:g}, but it is {width} x {height}"
    turned = annotation.size == (height, width)
    outcome = "its boxes ignore the EXIF rotation and are left out" if turned else "check that its boxes still fit"
    listing.note(annotation.file, f"{sizes}; {outcome}.", annotation.line)
    return not turned


def _rows(listing: Listing, file: str, boxes: list[Box], width: int, height: int) -> dict[Row, str] | None:
    rows: dict[Row, str] = {}
    for box in boxes:
        row = _row(listing, file, box, width, height)
        if row in rows:
            listing.note(file, f"{box.name} is given twice; kept once.", box.line, mended=True)
        elif row:
            rows[row] = box.track
    if len(rows) > 1 and boxes[0].corners is None and not boxes[0].fault and boxes[-1].corners is None:
        listing.note(file, "gives one image several classes; it counts as unlabelled.", boxes[-1].line)
        return None
    return rows if rows or not boxes else None  # a frame that lost all its boxes is not an empty frame


def _row(listing: Listing, file: str, box: Box, width: int, height: int) -> Row | None:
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
            listing.note(file, f"{box.name} reaches outside the frame; clipped.", box.line, mended=True)
        return xmin, ymin, xmax, ymax, label
    listing.note(file, f"{box.name} {fault}; left out.", box.line)
    return None
