"""What a reader is given, and the annotations that it hands back for checking."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from cgda.data import layout
from cgda.data.dataset import Problem
from cgda.data.files import unreadable
from cgda.data.names import ImageIndex
from cgda.errors import CgdaError

HEAD_BYTES = 1 << 16
ONE_FRAME = 1.01  # coordinates up to this are fractions of the frame, not pixels
SCORE = re.compile(r"((det|pred|model|class|top|max)[a-z]*)?(conf(idence)?|score|prob(a|ability|abilitie)?)+s?")
PREDICTIONS = (
    "holds predictions, not labels, since it has confidence scores. To use it as labels, check it and remove them."
)


@dataclass(frozen=True)
class Box:
    """A box as its file gives it. One that cannot be used says why in `fault`."""

    label: str = ""
    corners: Sequence[float] | None = None  # xmin, ymin, xmax, ymax; None labels the whole image
    relative: bool = False  # corners are fractions of the frame
    line: int | None = None
    name: str = "box"  # how messages refer to it
    fault: str = ""
    score: float | None = None  # a model's confidence
    track: str = ""  # the same for one object in every frame


@dataclass(frozen=True)
class Annotation:
    """What one annotation file says about one image."""

    file: str
    names: Sequence[str]  # what the image may be called, the likeliest first
    boxes: list[Box] | None  # None: the image is only listed, not annotated
    line: int | None = None
    size: tuple[float, float] = (0, 0)  # the width and height that the file states
    split: str = ""  # as a list, a column or a class folder's parent names it
    group: str = ""
    video: str = ""


Located = dict[str, list[Annotation]]  # by image


@dataclass
class Listing:
    """A dataset's folder. Files and images are posix paths relative to `root`."""

    root: Path
    files: list[str]
    images: list[str]
    index: ImageIndex
    chosen: str = ""  # the annotation file that the user pointed at, if any
    problems: list[Problem] = field(default_factory=list)
    test_split: str = ""
    ask: bool = True  # which split is the test, where that is unclear

    def ending(self, *suffixes: str) -> list[str]:
        """The files of a kind. A chosen file hides the others of its kind."""
        files = [file for file in self.files if file.lower().endswith(suffixes)]
        return [self.chosen] if self.chosen in files else files

    def holding(self, pattern: re.Pattern[bytes], *suffixes: str) -> list[str]:
        return [file for file in self.ending(*suffixes) if file == self.chosen or pattern.search(self.head(file))]

    def head(self, file: str) -> bytes:
        """Enough of a file's start to tell its kind by ASCII words."""
        try:
            with (self.root / file).open("rb") as stream:
                return stream.read(HEAD_BYTES).replace(b"\0", b"")
        except OSError as error:
            self.note_error(file, unreadable(self.root / file, error))
            return b""

    def note(self, file: str, message: str, line: int | None = None, *, mended: bool = False) -> None:
        self.problems.append(Problem(file, message, line, mended))

    def first_of(self, image: str, kind: str, names: list[str]) -> str:
        """The one split or group that an image stays in; "" for none."""
        if len(names) > 1:
            self.note(image, f"is listed in two {kind}, {names[0]!r} and {names[1]!r}; kept in the first.")
        return next(iter(names), "")

    def note_shared_names(self, file: str, classes: dict[Any, str]) -> None:
        for name, count in Counter(" ".join(name.split()) for name in classes.values()).items():
            if count > 1:
                self.note(file, f"has {count} classes named {name!r}; they are merged into one.", mended=True)

    def note_error(self, file: str, error: CgdaError) -> None:
        self.note(file, str(error).removeprefix(f"{self.root / file}: "))


def number(value: object) -> float:
    """A number from an annotation file, where no tool writes thousands separators. NaN if it is none."""
    try:
        return float(value.replace(",", ".") if isinstance(value, str) else value)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        return math.nan


@lru_cache(maxsize=1024)
def is_score(key: str) -> bool:
    """Whether a key, tag or column, such as conf, top1_prob or Confidence Score, is a model's. A pain_score is not."""
    return bool(SCORE.fullmatch("".join(layout.words(key))))


def with_attributes(box: Box, attributes: dict[str, Any], place: str) -> Box:
    """The box with the score, track and rotation that stand beside it in its file."""
    scores = [score for key, value in attributes.items() if is_score(key) and math.isfinite(score := number(value))]
    fault = box.fault or ("is rotated" if abs(number(attributes.get("rotation"))) > 0 else "")
    return replace(box, fault=fault, score=min(scores, default=None), track=scoped(place, attributes.get("track_id")))


def scoped(place: str, identity: object) -> str:
    """A track's or a video's id with its file or folder, since each counts anew; "" for none."""
    return "" if identity in (None, "", -1, "-1") else f"{place}:{identity}"


def around(points: Sequence[float]) -> list[float]:
    """The corners of the box around a polygon x1, y1, x2, y2, …"""
    if not all(map(math.isfinite, points)):
        return [math.nan] * 4
    return [min(points[::2]), min(points[1::2]), max(points[::2]), max(points[1::2])]


def unused_kind(where: object, kind: str) -> CgdaError:
    return CgdaError(
        f"{where}: holds {kind}, which cgda does not use. "
        "Export upright boxes as COCO, YOLO, Pascal VOC or CSV, or sort the images into class folders."
    )
