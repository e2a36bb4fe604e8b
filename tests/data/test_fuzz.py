"""Seeded mutations of each kind of input: the outcome is a sound result or a CgdaError, and nothing else."""

import os
import random
import re
from contextlib import suppress

import cv2
import numpy as np
import pytest
from data.sample_datasets import picture, sample, write

from cgda.data.images import decode
from cgda.data.lists import read_detections, read_split
from cgda.data.readers import READERS, read_dataset
from cgda.errors import CgdaError

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:PIL")

COUNT = int(os.environ.get("CGDA_FUZZ", "50"))
TOKENS = [
    *b"nan inf -1 0 1e999 1e308 1,234 null true [] {} [[1]]".split(),
    *b"[ { \" ' , ; : < &e; &a *a !!set ? \\ud800 ../x / \\".split(),
    *(b"", b" ", b"\n", b"\r", b"\t", b"\0", b"\xff", b"\xff\xff\xff\x7f", b"9" * 400, "٣²".encode()),
]
LISTS = {
    read_split: b"fold,image,role\nlow,a.png,test\nlow,b.png,labelled\n",
    read_detections: b"image;xmin;ymin;xmax;ymax;confidence\na.png;1,5;2;30;40;0,5\nb.png;1;2;3;4;1\n",
}


def mutate(data, rng):
    for _ in range(rng.randint(1, 3)):
        words = [match.span() for match in re.finditer(rb'"[^"]*"|\[[^][]*\]|[\w.]+', data)] or [(0, 0)]
        at = rng.randrange(len(data) + 1)
        start, end = rng.choice([rng.choice(words)] * 4 + [(at, at), (at, at + 1), (at, at + rng.randrange(80))])
        copied = data[slice(*rng.choice(words))]
        data = data[:start] + rng.choice([rng.choice(TOKENS), copied, rng.randbytes(end - start)]) + data[end:]
    return data


def mutate_path(name, rng):
    parts = mutate(name.encode(), rng).replace(b"\0", b"").split(b"/")
    return "/".join(os.fsdecode(part[:99]) for part in parts if part.strip(b".")) + ".png"


@pytest.mark.parametrize("kind", READERS)
def test_datasets(tmp_path, kind):
    rng = random.Random(0)
    files = sample(kind)
    write(tmp_path, files)
    annotations = [name for name in files if not name.endswith(".png")]
    for _ in range(COUNT):
        name = rng.choice(annotations or list(files))
        if annotations:
            write(tmp_path, {name: mutate(files[name].encode(), rng)})
        else:  # in class folders, the path is the annotation
            moved = tmp_path / mutate_path(name.removesuffix(".png"), rng)
            os.renames(tmp_path / name, moved)
        with suppress(CgdaError):
            dataset = read_dataset(tmp_path)
            sizes = {image: (width, height) for image, width, height, *_ in dataset.frames.to_numpy()}
            for image, xmin, ymin, xmax, ymax, label, _ in dataset.boxes.to_numpy():
                assert label and 0 <= xmin < xmax <= sizes[image][0] and 0 <= ymin < ymax <= sizes[image][1]
        if not annotations:
            os.renames(moved, tmp_path / name)
        write(tmp_path, {name: files[name]} if annotations else files)


@pytest.mark.parametrize("read", LISTS)
def test_lists(tmp_path, read):
    rng = random.Random(0)
    for _ in range(COUNT):
        (tmp_path / "list.csv").write_bytes(mutate(LISTS[read], rng))
        with suppress(CgdaError):
            assert read(tmp_path / "list.csv").notna().all(axis=None)


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "TIFF", "BMP", "WEBP", "PPM", ".png", ".tif"])
def test_images(kind):
    rng = random.Random(0)
    deep = np.arange(48, dtype=np.uint16).reshape(4, 4, 3)
    data = cv2.imencode(kind, deep)[1].tobytes() if kind.startswith(".") else picture(size=(4, 4), kind=kind)
    for _ in range(COUNT):
        with suppress(CgdaError):
            pixels = decode(mutate(data, rng))
            assert pixels.size and pixels.shape[2] in (1, 3) and pixels.dtype in (np.uint8, np.uint16, np.float32)
