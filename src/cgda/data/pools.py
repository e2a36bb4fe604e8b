"""A pool of crops: memory-mapped pixels and an index. Subsets and unions copy no pixels."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict, Field, model_validator

from cgda.storage import read_versioned, write_versioned

UNLABELLED = -1


class CropSpec(BaseModel):
    """How crops were cut, and what their labels mean."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    classes: Annotated[tuple[str, ...], Field(min_length=2, max_length=100_000)]
    channels: Literal[1, 3]
    bits: Literal[8, 16, 32] = 8
    window: tuple[float, float] | None = None
    frame_side: Annotated[int, Field(gt=0)] | None = None  # of the frames that boxes were cut from; None without boxes
    size: Annotated[int, Field(ge=16, le=1024)] = 32
    context: Annotated[float, Field(ge=1, le=8)] | None = None

    @model_validator(mode="after")
    def _has_a_rising_window(self) -> Self:
        if self.window and self.window[0] >= self.window[1]:
            raise ValueError("the window must rise")
        return self

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.channels, self.size, self.size


@dataclass(frozen=True, eq=False)
class Pool:
    """`index` has a row per crop: `source`, `label`, where it was cut, and its `row` in the joined arrays."""

    spec: CropSpec
    arrays: tuple[np.ndarray, ...]
    index: pd.DataFrame

    @classmethod
    def of(cls, spec: CropSpec, images: np.ndarray, source: str, labels: np.ndarray | int = UNLABELLED) -> Self:
        return cls(spec, (images,), pd.DataFrame({"source": source, "label": labels, "row": np.arange(len(images))}))

    @classmethod
    def open(cls, folder: Path) -> Self:
        spec = CropSpec(**read_versioned(folder / "pool.json"))
        index = pd.read_parquet(folder / "index.parquet")
        return cls(spec, (np.load(folder / "images.npy", mmap_mode="r"),), index.assign(row=np.arange(len(index))))

    def save(self, folder: Path) -> None:
        write_pool(folder, self.spec, self.index.drop(columns="row"), self.batches(1024))

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, which: slice | np.ndarray) -> Self:
        return replace(self, index=self.index.iloc[which].reset_index(drop=True))

    def __add__(self, other: "Pool") -> Self:
        appended = other.index.assign(row=other.index.row + sum(map(len, self.arrays)))
        index = pd.concat([self.index, appended], ignore_index=True)
        return replace(self, arrays=self.arrays + other.arrays, index=index)

    def only(self, *sources: str) -> Self:
        return self[self.index.source.isin(sources).to_numpy()]

    def sample(self, count: int, seed: int = 0) -> Self:
        """At most `count` crops, drawn without replacement."""
        return self[np.sort(np.random.default_rng(seed).permutation(len(self))[:count])]

    @property
    def labels(self) -> np.ndarray:
        return self.index.label.to_numpy(np.int64, copy=True)

    def images(self, which: slice | np.ndarray = slice(None)) -> np.ndarray:
        rows = self.index.row.to_numpy()[which]
        images = np.empty((len(rows), *self.spec.shape), np.uint8)
        for array in self.arrays:
            inside = (rows >= 0) & (rows < len(array))
            images[inside] = array[rows[inside]]
            rows = rows - len(array)
        return images

    def batches(self, size: int) -> Iterator[np.ndarray]:
        return (self.images(slice(start, start + size)) for start in range(0, len(self), size))

    def digest(self) -> str:
        """A hash of the pixels and labels, in order."""
        content = hashlib.sha256(self.labels.tobytes())
        for batch in self.batches(1024):
            content.update(batch.data)
        return content.hexdigest()


def write_pool(folder: Path, spec: CropSpec, index: pd.DataFrame, batches: Iterable[np.ndarray]) -> None:
    """Stream the crops to disk. Plain writes report a full disk, where a writable memory map would crash."""
    write_versioned(folder / "pool.json", spec.model_dump())
    index.to_parquet(folder / "index.parquet", index=False)
    with (folder / "images.npy").open("wb") as file:
        header = {"descr": "|u1", "fortran_order": False, "shape": (len(index), *spec.shape)}
        np.lib.format.write_array_header_1_0(file, header)
        for batch in batches:
            file.write(batch.tobytes())
