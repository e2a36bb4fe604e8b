"""What the names of folders and files say about their content."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

SPLITS = ("train", "val", "test")
SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
IMAGE_FOLDERS = {"images", "image", "imgs", "img", "jpegimages"}
ANNOTATION_FOLDERS = {"annotations", "annotation", "labels", "label", "imagesets"}
UNLABELLED_FOLDERS = {"unlabelled", "unlabeled", "no_label"}  # the last is CVAT's
MASK_FOLDERS = {"masks", "mask", "segmentationclass", "segmentationobject", *ANNOTATION_FOLDERS}
CONTAINER_FOLDERS = IMAGE_FOLDERS | ANNOTATION_FOLDERS


def casefolded(text: str) -> str:
    """One spelling for names that differ only in case, in how accents are stored, or in the kind of space."""
    return unicodedata.normalize("NFKC", text).casefold()


def root_of(path: Path) -> Path:
    """A dataset's folder. An annotation file's images lie beside it, or beside its folder."""
    if not path.is_file():
        return path
    folder = path.absolute().parent
    return folder.parent if folder.name.lower() in ANNOTATION_FOLDERS else folder


def folders(path: str) -> list[str]:
    return casefolded(path).split("/")[:-1]


def stem(path: str) -> str:
    name = path.rpartition("/")[2]
    return name.rpartition(".")[0] or name


@lru_cache(maxsize=4096)
def split_named(name: str) -> str:
    """The split that a name such as valid, train2017, test_set or obj_Train_data stands for, or ""."""
    match = re.fullmatch(r"(?:obj_|images_)?([a-z]+?)(?:\d{4}|[ _-]?(?:set|data|images|labels))?", casefolded(name))
    return SPLIT_WORDS.get(match[1], "") if match else ""


def split_of_folder(path: str) -> str:
    """The split named by the outermost folder of `path` that names one."""
    return next(filter(None, map(split_named, folders(path))), "")


@lru_cache(maxsize=4096)
def split_in(name: str) -> str:
    """The split that a name stands for, or the one among its words, as in video_thermal_test; or ""."""
    named = {SPLIT_WORDS[word] for word in words(name) if word in SPLIT_WORDS}
    return split_named(name) or (named.pop() if len(named) == 1 else "")


def words(name: str) -> list[str]:
    return re.findall("[a-z]+", casefolded(name))


def is_unlabelled(path: str) -> bool:
    return not UNLABELLED_FOLDERS.isdisjoint(folders(path))


@lru_cache(maxsize=1 << 16)
def route(path: str) -> tuple[str, ...]:
    """The folders above a file, without images/, labels/ and the like."""
    return tuple(name for name in folders(path) if name not in CONTAINER_FOLDERS)


def shared_depth(first: str, second: str) -> int:
    """How many leading folders two routes share."""
    return [*(ours == theirs for ours, theirs in zip(route(first), route(second), strict=False)), False].index(False)


def some(names: Iterable[str], shown: int = 5) -> str:
    ordered = sorted(set(names))
    return ", ".join(map(repr, ordered[:shown])) + (f" and {len(ordered) - shown:,} more" if ordered[shown:] else "")
