"""Reading a workspace's frames, and cutting them into pools."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from cgda.config.schema import Config
from cgda.data.images import decode
from cgda.data.layout import root_of
from cgda.data.pools import CropSpec
from cgda.data.prefetch import prefetch
from cgda.pipeline.layout import EXTRA, dataset_path, user_path
from cgda.storage import read_json, write_json


@dataclass(frozen=True)
class Frames:
    """Frames and those of their boxes that may be seen."""

    table: pd.DataFrame
    boxes: pd.DataFrame
    whole_images: bool

    @classmethod
    def load(cls, folder: Path) -> Self:
        tables = (pd.read_parquet(folder / f"{name}.parquet") for name in ("frames", "boxes"))
        return cls(*tables, **read_json(folder / "frames.json"))  # type: ignore[call-arg]

    def save(self, folder: Path) -> None:
        write_json(folder / "frames.json", {"whole_images": self.whole_images})
        self.table.to_parquet(folder / "frames.parquet", index=False)
        self.boxes.to_parquet(folder / "boxes.parquet", index=False)

    def path(self, image: str, config: Config) -> Path:
        if config.data.unlabelled and image.startswith(EXTRA):
            return user_path(config.data.unlabelled) / image.removeprefix(EXTRA)
        return root_of(dataset_path(config)) / image

    def read(self, images: Iterable[str], config: Config) -> Iterator[np.ndarray]:
        return prefetch(decode, [self.path(image, config) for image in images])


def annotated_frames(partition: Path) -> Frames:
    """Those of every role outside the test set."""
    roles = [Frames.load(partition / role) for role in ("labelled", "validation", "reference")]
    table, boxes = (
        pd.concat([getattr(role, part) for role in roles], ignore_index=True) for part in ("table", "boxes")
    )
    return Frames(table, boxes, roles[0].whole_images)


def read_spec(partition: Path) -> CropSpec:
    return CropSpec(**read_json(partition / "spec.json"))
