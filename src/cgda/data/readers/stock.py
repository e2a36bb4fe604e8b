"""Take stock of a folder: its images, and the files and kinds of annotation that we do not read."""

import re
from collections import defaultdict
from pathlib import Path

from cgda.data import layout
from cgda.data.files import walk
from cgda.data.images import IMAGE_KINDS, IMAGE_SUFFIXES
from cgda.data.names import ImageIndex
from cgda.data.readers.records import Annotation, Listing, unused_kind
from cgda.data.readers.yolo_settings import is_name_list
from cgda.errors import CgdaError

ANNOTATION_SUFFIXES = (".json", ".xml", ".txt", ".csv", ".tsv", ".yaml", ".yml")
DOCUMENTS = ("", ".txt", ".md", ".pdf", ".html", ".py", ".ipynb", ".sh", ".cfg", ".cache", ".dvc", ".tfw", ".prj")
DESCRIPTIONS = re.compile(r"(?i)(^|/)(readme|licen[cs]e|thumbs\.db|desktop\.ini)[^/]*$|\.(ya?ml|data)$")
ARCHIVES = (".zip", ".tar", ".gz", ".tgz", ".xz", ".bz2", ".zst", ".7z", ".rar")
UNPACK = "is an archive: unpack it, and give the folder."
ADVICE = dict.fromkeys(ARCHIVES, f" It {UNPACK}") | dict.fromkeys((".xlsx", ".xls", ".ods"), " Save labels as CSV.")
DRAWN = ".predicted.jpg"  # ends the pictures of cgda predict
OTHER_KINDS = {
    "rotated boxes (DOTA, OBB)": (".txt", rb"(?m)^(?:-?[\d.]+ +){8}[A-Za-z]"),
    "KITTI labels": (".txt", rb"(?m)^[A-Za-z_]+(?: +-?[\d.]+){14}"),
    "YOLO Keras lists": (".txt", rb"(?m)\.\w{3,4} (?:\d+,){4}\d+"),
    "CVAT's own XML": (".xml", rb"<annotations>"),
    "LabelMe shapes": (".json", rb'"shapes"\s*:'),
    "Label Studio's own JSON": (".json", rb'"(?:from_name|rectanglelabels|annotation_id)"\s*:'),
    "CreateML annotations": (".json", rb'"coordinates"\s*:\s*\{'),
}
FILES_SNIFFED = 50
MASKS_NOTE = "holds segmentation masks, which are not used."


def list_folder(root: Path, chosen: str = "", *, keep_masks: bool = False) -> Listing:
    """The folder's files and images. It must hold an image."""
    start = len(str(root / "_")) - 1
    paths = sorted(path.as_posix()[start:] for path in walk(root))
    files = [file for file in paths if file == _printable(file)]
    images = [file for file in files if file.lower().endswith(IMAGE_SUFFIXES) and not file.endswith(DRAWN)]
    masks = set() if keep_masks else _masks(images)
    images = [image for image in images if image not in masks]
    listing = Listing(root, files, images, ImageIndex(images), chosen)
    for file in sorted(set(paths) - set(files)):
        listing.note(_printable(file), "has a name that is not UTF-8; left out. Rename it.")
    for folder in sorted({mask.rpartition("/")[0] for mask in masks}):
        listing.note(folder, MASKS_NOTE, mended=True)
    for file in listing.ending(DRAWN):
        listing.note(file, "is a picture of predictions; left out.", mended=True)
    if not images:
        note_unread(listing)
        cause = next(map(str, listing.problems), "Put or link the images inside this folder.")
        raise CgdaError(f"{root}: holds no {IMAGE_KINDS} images. {cause}")
    return listing


def refuse_other_kinds(listing: Listing) -> None:
    """Call this when no reader found annotations: the folder may hold some of another kind."""
    for kind, (suffix, pattern) in OTHER_KINDS.items():
        for file in listing.ending(suffix)[:FILES_SNIFFED]:
            if re.search(pattern, listing.head(file)):
                raise unused_kind(listing.root / file, kind)
    for problem in listing.problems:
        if problem.message == MASKS_NOTE:
            raise unused_kind(listing.root / problem.file, "segmentation masks without boxes")


def note_unread(listing: Listing, annotations: list[Annotation] | None = None) -> None:
    """Report, type by type, the files that nothing has read or reported. None: no annotations were looked for."""
    used = {*listing.images, *(problem.file for problem in listing.problems), *(a.file for a in annotations or ())}
    unread = defaultdict(list)
    for file in sorted({*listing.files} - used):
        suffix, folder = Path(file).suffix.lower(), file.rpartition("/")[0]
        passed_over = suffix in ANNOTATION_SUFFIXES and (annotations is None or listing.chosen or folder in used)
        is_known = suffix in IMAGE_SUFFIXES or DESCRIPTIONS.search(file) or is_name_list(file)
        if not (passed_over or is_known):
            unread[suffix].append(file)
    for suffix, (first, *others) in unread.items():
        reason = "has no labels that cgda reads" if suffix in ANNOTATION_SUFFIXES else f"is not a {IMAGE_KINDS} image"
        more = f", with {len(others):,} more {suffix} files" if others else ""
        harmless = suffix in DOCUMENTS or (suffix in ANNOTATION_SUFFIXES and bool(annotations))
        listing.note(first, f"{reason}; left out{more}.{ADVICE.get(suffix, '')}", mended=harmless)


def _masks(images: list[str]) -> set[str]:
    """Pictures in a folder such as masks/, when the frames have a folder such as images/."""
    outside = {image for image in images if layout.IMAGE_FOLDERS.isdisjoint(layout.folders(image))}
    if len(outside) == len(images):
        return set()
    return {image for image in outside if not layout.MASK_FOLDERS.isdisjoint(layout.folders(image))}


def _printable(name: str) -> str:
    return name.encode(errors="replace").decode()
