"""A dataset as the rest of cgda sees it, whichever format it came in."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

CORNERS = ["xmin", "ymin", "xmax", "ymax"]
FRAME_COLUMNS = [
    "image",  # posix path relative to the root; unique and sorted
    "width",
    "height",
    "split",  # the dataset's own: train, val, test or ""
    "group",
    "annotated",  # False means unlabelled, never empty
    "colour",  # the channels really differ
    "bits",
    "digest",  # of the decoded pixels and their shape
    "sketch",  # a thumbnail, by which near-copies are found
]
BOX_COLUMNS = {"image": str, **dict.fromkeys(CORNERS, float), "label": str, "track": str}


@dataclass(frozen=True)
class Problem:
    """A flaw in one file. A mended one is harmless; any other left something out or needs the user's eye."""

    file: str
    message: str
    line: int | None = None
    mended: bool = False

    @property
    def located_message(self) -> str:
        return self.message if self.line is None else f"line {self.line}: {self.message}"

    def as_dict(self, prefix: str = "") -> dict[str, str | bool]:
        return {"file": prefix + self.file, "message": self.located_message, "mended": self.mended}

    def __str__(self) -> str:
        return f"{self.file}: {self.located_message}"


@dataclass(frozen=True)
class Dataset:
    """Frames and their boxes in pixels. With `whole_images`, each labelled frame has one box that covers it."""

    format: str
    root: Path
    frames: pd.DataFrame
    boxes: pd.DataFrame
    problems: list[Problem]
    whole_images: bool
