"""Splits that are given apart from the annotations: in train.txt, ImageSets/Main/val.txt or data.yaml."""

from collections.abc import Iterator

from cgda.data import layout, limits
from cgda.data.files import read_text
from cgda.data.readers import yolo_settings
from cgda.data.readers.records import Record, Survey
from cgda.errors import CgdaError

OTHER_VOC_TASKS = ("imagesets/action/", "imagesets/layout/", "imagesets/segmentation/")


def read(source: Survey, with_settings: bool) -> list[Record]:
    """A record without boxes for each image that a list puts in a split."""
    lists = {
        file: layout.split_named(layout.stem(file))
        for file in source.ending(".txt")
        if layout.split_named(layout.stem(file))
        and not any(task in file.lower() for task in OTHER_VOC_TASKS)
        and not source.index.find(layout.stem(file), file)
    }
    records = []
    for file, split, place in sorted(set(_places(source))) if with_settings else ():
        if place in source.files:
            lists[place] = split
        else:
            records += [
                Record(file, [name], None, split=split) for name in source.images if name.startswith(f"{place}/")
            ]
    for file, split in lists.items():
        try:
            lines = read_text(source.root / file, limits.LIST_BYTES).splitlines()
        except CgdaError as error:
            raise CgdaError(f"{error} It lists the {split} split.") from error
        for line, name in enumerate(map(str.strip, lines), 1):
            if name and not name.startswith("#"):
                records.append(Record(file, [name, name.rsplit(maxsplit=1)[0]], None, line, split=split))
    return records


def _places(source: Survey) -> Iterator[tuple[str, str, str]]:
    """Each data.yaml, a split, and the folder or list inside the dataset that it gives for the split."""
    known = {*source.files, *(image[:end] for image in source.images for end, c in enumerate(image) if c == "/")}
    for file, settings in yolo_settings.read_settings(source).items():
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
