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


def traffic(rng, count=240):
    """A fixed camera over a road that cars cross in about 25 frames."""
    road, images, boxes = ground(rng, 128), [], []
    cars = [(start + int(rng.integers(6)), rng.integers(86), rng.choice([10, 245])) for start in range(-24, count, 6)]
    for time in range(count):
        scene = road.copy()
        for car, (start, top, heat) in enumerate(cars):
            left, right = max(0, 6 * (time - start) - 20), min(128, 6 * (time - start))
            if right - left > 8:
                scene[top : top + 10, left:right] = heat
                boxes.append((time, left, top, right, top + 10, "ab"[car % 2], car))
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
