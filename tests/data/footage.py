"""Simulated clips, pans and traffic, as the tables that a reader gives."""

import hashlib

import cv2
import numpy as np
import pandas as pd

from cgda.data.dataset import CORNERS
from cgda.data.near_copies import sketch


def ground(rng, width=96, height=96):
    layers = (rng.standard_normal((height // grain, width // grain)) for grain in (24, 10, 4))
    return 120 + 20 * sum(cv2.resize(layer, (width, height), interpolation=cv2.INTER_CUBIC) for layer in layers)


def filmed(rng, scene):
    return (scene + rng.normal(0, 3, scene.shape)).clip(0, 255).astype(np.uint8)


def pan(rng, count, step):
    scene = ground(rng, 96 + count * step)
    return [filmed(rng, scene[:, time * step :][:, :96]) for time in range(count)]


def clips(rng, count, length=6):
    """Frames, and boxes whose `thing` is the clip. The classes are arbitrary."""
    images = [frame for _ in range(count) for frame in pan(rng, length, 3)]
    return images, [(time, 0, 0, 96, 96, "ab"[time // length % 2], time // length) for time in range(len(images))]


def traffic(rng, count=240, speed=6, every=6, height=10):
    """A fixed camera over a road. A car enters about `every` so many frames, and moves by `speed` pixels in each."""
    road, images, boxes = ground(rng, 128), [], []
    starts = np.arange(-24, count, every)
    cars = [(start + every * rng.random(), rng.integers(96 - height), rng.choice([10, 245])) for start in starts]
    for time in range(count):
        scene = road.copy()
        for car, (start, top, heat) in enumerate(cars):
            left, right = np.clip(np.array([-2 * height, 0]) + int(speed * (time - start)), 0, 128)
            if right - left > 8:
                scene[top : top + height, left:right] = heat
                boxes.append((time, left, top, right, top + height, "ab"[car % 2], car))
        images.append(filmed(rng, scene))
    return images, boxes


def tables(images, rows, rng=None):
    """With `rng`, the names say nothing about the order, which `time` keeps."""
    names = np.array([f"{number}.png" for number in (rng.permutation(len(images)) if rng else range(len(images)))])
    digests = [hashlib.sha256(image.tobytes()).hexdigest() for image in images]
    frames = pd.DataFrame({"image": names, "digest": digests, "sketch": [*map(sketch, images)]})
    frames = frames.assign(split="", group="", annotated=True, time=frames.index)
    boxes = pd.DataFrame(rows, columns=["time", *CORNERS, "label", "thing"])
    return frames.sort_values("image", ignore_index=True), boxes.assign(image=names[boxes.time])
