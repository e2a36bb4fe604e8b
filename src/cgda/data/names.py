"""Find images by the names that people and tools write for them.

A written name is only ever looked up among the dataset's own images, never opened. So no path in an annotation can
reach outside the dataset, and paths from another machine still work.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from urllib.parse import unquote

from cgda.data import layout, limits
from cgda.data.images import IMAGE_SUFFIXES

Parts = tuple[str, ...]
LABEL_STUDIO_PREFIX = re.compile(r"^[0-9a-f]{8}(-|__)")


class ImageIndex:
    """Images by every tail of their path, with and without the extension."""

    def __init__(self, images: Iterable[str]) -> None:
        self._whole: dict[Parts, list[str]] = defaultdict(list)
        self._tails: dict[Parts, list[str]] = defaultdict(list)
        self._folders: set[str] = set()
        for image in images:
            *folders, name = _parts(image)
            self._folders.update(folders)
            for last in {name, layout.stem(name)}:
                self._whole[(*folders, last)].append(image)
                for start in range(len(folders) + 1):
                    self._tails[(*folders[start:], last)].append(image)

    def find(self, name: str, near: str = "") -> list[str]:
        """The images that best fit `name` as written in the file `near`: none, one, or several that fit equally."""
        for parts in _spellings(name):
            if found := self._beside(parts, near) or self._by_tail(parts, near):
                if len(found) == 1:
                    return found
                fits = {image: _fit(image, name, near) for image in found}
                best = max(fits.values())
                return [image for image in found if fits[image] == best]
        return []

    def _beside(self, parts: Parts, near: str) -> list[str]:
        return self._whole.get((*_parts(near)[:-1], *parts), [])

    def _by_tail(self, parts: Parts, near: str) -> list[str]:
        for start in range(len(parts)):
            if found := self._tails.get(parts[start:]):
                # cat/1.jpg is not dog/1.jpg, and a file under train/ does not describe an image under test/.
                if start and parts[start - 1] in self._folders:
                    found = self._whole.get(parts[start:], [])
                split = layout.split_of_folder(near)
                return [image for image in found if not split or layout.split_of_folder(image) in (split, "")]
        return []


def _parts(path: str) -> Parts:
    *folders, name = re.split(r"[/\\]", layout.casefolded(path))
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


def _fit(image: str, name: str, near: str) -> tuple[int, ...]:
    split = layout.split_of_file(near)
    written = name.replace("\\", "/")
    return (
        image == written,
        layout.shared_depth(image, near),
        bool(split) and layout.split_of_folder(image) == split,
        any(f"_{layout.casefolded(layout.stem(near))}".endswith(f"_{folder}") for folder in layout.folders(image)),
        bool(near) and not layout.is_unlabelled(image),
        f"/{image}".endswith(f"/{written}"),
    )
