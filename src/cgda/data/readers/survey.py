"""Take stock of a folder: its images, and the signs that it is not one dataset of a kind that we read."""

import re
from pathlib import Path

from cgda.data import layout
from cgda.data.files import walk
from cgda.data.images import IMAGE_SUFFIXES
from cgda.data.names import ImageIndex
from cgda.data.readers.records import Record, Survey, unused_kind
from cgda.errors import CgdaError

OTHER_IMAGES = (".webp", ".gif", ".heic", ".heif", ".avif", ".jp2", ".pgm", ".ppm", ".dng", ".dcm", ".mp4", ".avi")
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


def survey(root: Path, chosen: str = "", *, keep_masks: bool = False) -> Survey:
    """The folder's files and images. It must hold an image."""
    start = len(str(root / "_")) - 1
    paths = sorted(path.as_posix()[start:] for path in walk(root))
    files = [file for file in paths if file == _printable(file)]
    images = [file for file in files if file.lower().endswith(IMAGE_SUFFIXES)]
    masks = set() if keep_masks else _masks(images)
    images = [image for image in images if image not in masks]
    source = Survey(root, files, images, ImageIndex(images), chosen)
    for file in sorted(set(paths) - set(files)):
        source.note(_printable(file), "has a name that is not UTF-8; left out. Rename it.")
    for file in source.ending(*OTHER_IMAGES):
        source.note(file, "is not a PNG, JPEG, TIFF or BMP image; left out. Convert it.")
    for folder in sorted({mask.rpartition("/")[0] for mask in masks}):
        source.note(folder, MASKS_NOTE, mended=True)
    if not images:
        raise CgdaError(f"{root}: holds no PNG, JPEG, TIFF or BMP images. Put or link the images inside this folder.")
    return source


def refuse_other_kinds(source: Survey) -> None:
    """Call this when no reader found annotations: the folder may hold some of another kind."""
    for kind, (suffix, pattern) in OTHER_KINDS.items():
        for file in source.ending(suffix)[:FILES_SNIFFED]:
            if re.search(pattern, source.head(file)):
                raise unused_kind(source.root / file, kind)
    for problem in source.problems:
        if problem.message == MASKS_NOTE:
            raise unused_kind(source.root / problem.file, "segmentation masks without boxes")
    for file in set(source.ending(".json", ".xml", ".csv", ".tsv")) - {problem.file for problem in source.problems}:
        source.note(file, "is empty, or not in a format that cgda reads; left out.")


def refuse_several_datasets(source: Survey, records: list[Record]) -> None:
    """Folders side by side are parts of one dataset, such as its ranges, unless each brings a split of its own."""
    files = {record.file for record in records if record.split or layout.split_of_folder(record.file)}
    homes = sorted({_home(file) for file in files})
    if len(homes) > 1:
        raise CgdaError(f"{source.root}: holds several datasets ({', '.join(homes[:5])}). Give the path of one.")


def _home(file: str) -> str:
    """The folder above the first images/, labels/, train/ or the like."""
    names = file.split("/")[:-1]
    inner = [name.lower() in layout.CONTAINER_FOLDERS or bool(layout.split_named(name)) for name in names]
    return "/".join(names[: [*inner, True].index(True)]) or "."


def _masks(images: list[str]) -> set[str]:
    """Pictures in a folder such as masks/, when the frames have a folder such as images/."""
    outside = {image for image in images if layout.IMAGE_FOLDERS.isdisjoint(layout.folders(image))}
    if len(outside) == len(images):
        return set()
    return {image for image in outside if not layout.MASK_FOLDERS.isdisjoint(layout.folders(image))}


def _printable(name: str) -> str:
    return name.encode(errors="replace").decode()
