"""Simulated data at the size of HIT-UAV, made of the demo's scenes."""

import io

import numpy as np
import pandas as pd
import torch
from PIL import Image

from cgda.data.crops import as_tensor, cut
from cgda.data.dataset import CORNERS
from cgda.data.images import decode
from cgda.data.pools import CropSpec, Pool
from cgda.data.readers import read_dataset
from cgda.data.simulator import CLASSES, SIZE, simulate

FRAMES, CROPS = 1625, 24_000  # of one HIT-UAV fold
WIDTH, HEIGHT = 640, 512
TILES = 3  # scenes to a frame, of three vehicles on average: about 14,000 boxes in all


def tiles(folder, per_range):
    """Each scene's pixels, boxes and labels."""
    simulate(folder, per_range, seed=0)
    found = read_dataset(folder)
    return [
        (decode(found.root / image), boxes[CORNERS].to_numpy(np.float32), boxes.label.tolist())
        for image, boxes in found.boxes.groupby("image")
    ]


def crops(folder, count, size):
    """Labelled three-channel crops, in a random order of scenes."""
    spec, found = CropSpec(classes=CLASSES, channels=3, size=size), tiles(folder, count // 17 + 2)
    found = [found[number] for number in np.random.default_rng(0).permutation(len(found))]
    images = torch.cat([cut(as_tensor(pixels), torch.tensor(boxes), spec) for pixels, boxes, _ in found])
    labels = np.array([CLASSES.index(name) for *_, names in found for name in names])
    return Pool.of(spec, images.numpy(), "ground_truth", labels)[:count]


def write_frames(folder, count):
    """A Pascal VOC dataset of JPEG frames in folder/frames, over six ranges. Returns its boxes."""
    rng, found, rows = np.random.default_rng(0), tiles(folder / "tiles", 40), []
    for part in ("Annotations", "JPEGImages"):
        (folder / "frames" / part).mkdir(parents=True)
    for number in range(count):
        name, (content, boxes) = f"r{number % 6 + 1}_{number:06}", _picture(found, rng)
        (folder / "frames/JPEGImages" / f"{name}.jpg").write_bytes(content)
        (folder / "frames/Annotations" / f"{name}.xml").write_text(_annotation(name, boxes))
        rows += [(f"JPEGImages/{name}.jpg", *box) for box in boxes]
    return pd.DataFrame(rows, columns=["image", "label", *CORNERS])


def detections(boxes, count):
    """`count` boxes near the true ones, with a detector's spread of confidence."""
    rng = np.random.default_rng(0)
    found = boxes.sample(count, replace=True, random_state=0).drop(columns="label")
    found[CORNERS] += np.tile(rng.normal(0, 8, (count, 2)), 2)
    return found.assign(confidence=10 ** rng.uniform(-2, 0, count))


def _picture(found, rng):
    pixels, boxes, columns = rng.integers(90, 100, (HEIGHT, WIDTH), np.uint8), [], WIDTH // SIZE
    for cell in rng.permutation(columns * (HEIGHT // SIZE))[:TILES]:
        (tile, corners, labels), (top, left) = found[rng.integers(len(found))], np.multiply(divmod(cell, columns), SIZE)
        pixels[top : top + SIZE, left : left + SIZE] = tile[..., 0]
        boxes += [(label, *box) for label, box in zip(labels, (corners + [left, top] * 2).tolist(), strict=True)]
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=70)
    return file.getvalue(), boxes


def _annotation(name, boxes):
    def bndbox(corners):
        return "".join(f"<{corner}>{value:.0f}</{corner}>" for corner, value in zip(CORNERS, corners, strict=True))

    objects = "".join(f"<object><name>{label}</name><bndbox>{bndbox(box)}</bndbox></object>" for label, *box in boxes)
    size = f"<size><width>{WIDTH}</width><height>{HEIGHT}</height></size>"
    return f"<annotation><filename>{name}.jpg</filename>{size}{objects}</annotation>"
