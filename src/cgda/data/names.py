"""Find images by the names that people and tools write for them.

A written name is only ever looked up among the dataset's own images, never opened. So no path in an annotation can
reach outside the dataset, and paths from another machine still work.
"""

import heapq
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from urllib.parse import unquote

from cgda.data import layout, limits
from cgda.data.images import IMAGE_SUFFIXES

Parts = tuple[str, ...]
ROOT = "/"  # starts the tail that is a whole path
LABEL_STUDIO_PREFIX = re.compile(r"^[0-9a-f]{8}(-|__)")
FRAME_PREFIX = re.compile(r"^(frame|image|img)?[ _-]?0*(?=\d+(\.\w+)?$)")


class ImageIndex:
    """Images by every tail of their path, with and without the extension. `by_number` equates frame_007 and 7."""

    def __init__(self, images: Iterable[str], by_number: bool = False) -> None:
        self._by_number = by_number
        self._tails: dict[Parts, list[str]] = defaultdict(list)
        self._folders: set[str] = set()
        self.find = cache(self._find)  # a reader asks, and then `locate` does
        self._by_trait: dict[int, dict[Parts, set[str]]] = {}
        for image in images:
            *folders, name = self._key(_parts(image))
            self._folders.update(folders)
            for last in {name, layout.stem(name)}:
                for start in range(len(folders) + 2):
                    self._tails[(ROOT, *folders, last)[start:]].append(image)

    def _find(self, name: str, near: str = "") -> list[str]:
        """The images that best fit `name` as written in the file `near`: none, one, or two of several that tie."""
        for parts in map(self._key, _spellings(name)):
            if found := self._tails.get((ROOT, *_parts(near)[:-1], *parts)):
                return self._best(found, name, near, "")
            # A file under train/ does not describe an image under test/.
            if found := self._best(self._by_tail(parts), name, near, layout.split_of_folder(near)):
                return found
        return []

    def _key(self, parts: Parts) -> Parts:
        return (*parts[:-1], FRAME_PREFIX.sub("", parts[-1])) if self._by_number else parts

    def _by_tail(self, parts: Parts) -> list[str]:
        for start in range(len(parts)):
            if found := self._tails.get(parts[start:]):
                is_elsewhere = start and parts[start - 1] in self._folders  # cat/1.jpg is not dog/1.jpg
                return self._tails.get((ROOT, *parts[start:]), []) if is_elsewhere else found
        return []

    def _best(self, namesakes: list[str], name: str, near: str, split: str) -> list[str]:
        """Namesakes are indexed once by their traits, since every video of a dataset may have a frame_0."""
        if len(namesakes) < 2:
            return [image for image in namesakes if not split or ("may be", split) in _traits(image)]
        if not (having := self._by_trait.setdefault(id(namesakes), {})):
            for image in namesakes:
                for trait in _traits(image):
                    having.setdefault(trait, set()).add(image)
        found = having.get(("may be", split), set())
        for trait in _wanted_traits(name, near):
            if len(found := found & having.get(trait, set()) or found) < 2:
                break
        return heapq.nsmallest(2, found)


def _parts(path: str) -> Parts:
    *folders, name = layout.casefolded(path).replace("\\", "/").split("/")
    kept = [folder for folder in folders if folder not in layout.CONTAINER_FOLDERS and folder.strip(".")]
    return (*kept[-limits.NESTING :], name)


def _spellings(name: str) -> Iterator[Parts]:
    """The name as written; as Label Studio mangles it; and with another extension."""
    yield _parts(name)
    *folders, last = _parts(unquote(name).rpartition("?d=")[2])
    yield (*folders, last)
    yield (LABEL_STUDIO_PREFIX.sub("", last),) if LABEL_STUDIO_PREFIX.match(last) else (*folders, last)
    if last.endswith(IMAGE_SUFFIXES):
        yield (*folders, layout.stem(last))


def _traits(image: str) -> Iterator[Parts]:
    route, names, split = layout.route(image), image.split("/"), layout.split_of_folder(image)
    yield from [("is", image), ("split", split), ("unlabelled" if layout.is_unlabelled(image) else "labelled",)]
    yield from (("may be", other) for other in ("", *([split] if split else layout.SPLITS)))
    yield from (("under", *route[: depth + 1]) for depth in range(len(route)))
    yield from (("in", folder) for folder in layout.folders(image))
    yield from (("ends", "/".join(names[start:])) for start in range(len(names)))


def _wanted_traits(name: str, near: str) -> Iterator[Parts]:
    """What tells the right image from its namesakes, the weightiest first."""
    written, route, stem = name.replace("\\", "/"), layout.route(near), layout.casefolded(layout.stem(near))
    yield "is", written
    yield from (("under", *route[:depth]) for depth in range(len(route), 0, -1))
    if split := layout.split_of_folder(near) or layout.split_in(stem):
        yield "split", split
    yield from (("in", stem.split("_", cuts)[-1]) for cuts in range(stem.count("_") + 1))  # instances_day.json
    if near:
        yield ("labelled",)
    yield "ends", written
