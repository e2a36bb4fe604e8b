"""Splits that are given apart from the annotations: in train.txt, ImageSets/Main/val.txt or data.yaml."""

import re
from collections.abc import Iterator

from cgda.data import layout, limits
from cgda.data.files import read_text
from cgda.data.readers import yolo_settings
from cgda.data.readers.records import Annotation, Listing

OTHER_VOC_TASKS = ("imagesets/action/", "imagesets/layout/", "imagesets/segmentation/")


def read(listing: Listing, with_settings: bool) -> list[Annotation]:
    """An annotation without boxes for each image that a list puts in a split."""
    texts = [file for file in listing.ending(".txt") if not any(task in file.lower() for task in OTHER_VOC_TASKS)]
    homes = {
        layout.route(file) for file in texts if {*layout.words(layout.stem(file))} & {*layout.SPLIT_WORDS, "trainval"}
    }
    lists = {file: layout.stem(file) for file in texts if layout.route(file) in homes and _is_list(listing, file)}
    annotations = []
    for file, split, place in sorted(set(_places(listing))) if with_settings else ():
        if place in listing.files:
            lists[place] = split
        else:
            annotations += [
                Annotation(file, [name], None, split=split) for name in listing.images if name.startswith(f"{place}/")
            ]
    for file, split in lists.items():
        lines = read_text(listing.root / file, limits.LIST_BYTES).splitlines()
        for line, name in enumerate(map(str.strip, lines), 1):
            if name and not name.startswith("#"):
                annotations.append(Annotation(file, [name, name.rsplit(maxsplit=1)[0]], None, line, split=split))
    return annotations


def _is_list(listing: Listing, file: str) -> bool:
    """Beside train.txt, dev.txt is a list if it starts with an image. VOC's car_train.txt and val_1.txt are not."""
    stem = layout.stem(file)
    if listing.index.find(stem, file) or yolo_settings.is_name_list(file):
        return False
    first = listing.head(file).decode(errors="ignore").lstrip("\ufeff").strip().partition("\n")[0]
    name = re.sub(r"(\.\w+)\s+\d+$", r"\1", first.strip())  # a class number may follow a file's name
    return bool(layout.split_named(stem) or (not re.search(r"\d", stem) and listing.index.find(name, file)))


def _places(listing: Listing) -> Iterator[tuple[str, str, str]]:
    """Each data.yaml, a split, and the folder or list inside the dataset that it gives for the split."""
    known = {*listing.files, *(image[:end] for image in listing.images for end, c in enumerate(image) if c == "/")}
    for file, settings in yolo_settings.read_settings(listing).items():
        for key, value in settings.items():
            split = layout.SPLIT_WORDS.get(key, "")
            for written in (value if isinstance(value, list) else [value]) if split else ():
                if isinstance(written, str):
                    # These paths are often relative to some other folder, so the longest tail that exists counts.
                    parts = written.replace("\\", "/").rstrip("/").split("/")[-limits.NESTING :]
                    tails = ("/".join([*file.split("/")[:-1], *parts[start:]]) for start in range(len(parts)))
                    place = next((tail for tail in tails if tail in known), "")
                    if place and (place.lower() not in layout.IMAGE_FOLDERS or not layout.split_of_folder(written)):
                        yield file, split, place
