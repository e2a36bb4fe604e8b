"""Simulated thermal scenes: tracked and wheeled vehicles seen from the side, at six ranges, by day and by night.

Both classes share their sizes, temperatures and poses. They differ in running gear, and in how often they carry a
turret or a cab. Temperatures are in grey levels above the ground's.
"""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from cgda.progress import progress

SIZE = 128
LENGTHS = {"r1": 38, "r2": 34, "r3": 30, "r4": 27, "r5": 24, "r6": 21}  # of a vehicle seen broadside, in pixels
CLASSES = ("tracked", "wheeled")
CANVAS = 96  # objects are drawn this large, then shrunk

Box = tuple[int, int, int, int]


def simulate(folder: Path, frames_per_range: int, seed: int) -> None:
    """Write a Pascal VOC dataset whose frames are named like `r3_night_0007.png`."""
    for part in ("Annotations", "JPEGImages"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    frames = [(range_, length, serial) for range_, length in LENGTHS.items() for serial in range(frames_per_range)]
    for range_, length, serial in progress(frames, "Simulating scenes"):
        rng = np.random.default_rng([seed, length, serial])
        night = rng.random() < 0.5
        name = f"{range_}_{'night' if night else 'day'}_{serial:04d}"
        pixels, vehicles = _scene(rng, length, night)
        Image.fromarray(pixels).save(folder / "JPEGImages" / f"{name}.png")
        (folder / "Annotations" / f"{name}.xml").write_text(_annotation(f"{name}.png", vehicles))


def _scene(rng: np.random.Generator, length: int, night: bool) -> tuple[np.ndarray, list[tuple[str, Box]]]:
    roughness = 5 if night else 8  # the sun heats the ground unevenly
    scene = roughness * (_texture(rng, SIZE, 5) + 0.6 * _texture(rng, SIZE, 14) + 0.4 * _texture(rng, SIZE, 40))
    labels = [str(label) for label in rng.choice(CLASSES, rng.integers(2, 5))]
    cells = rng.permutation(9)  # of a 3 × 3 grid, which keeps objects from hiding each other
    boxes = [_place(rng, scene, _vehicle(rng, name, night), length, cells[i]) for i, name in enumerate(labels)]
    for cell in cells[len(labels) :][: rng.integers(1, 5)]:
        _place(rng, scene, _clutter(rng), length, cell)
    blur = rng.uniform(0.65, 1.05) * (LENGTHS["r1"] / length) ** 0.25
    signal = cv2.GaussianBlur(scene, (0, 0), blur) * rng.uniform(0.9, 1.4) + rng.normal(70 if night else 115, 8)
    noise = rng.normal(0, rng.uniform(3, 6), scene.shape) + rng.normal(0, 1, SIZE)  # per pixel and per sensor column
    return (signal + noise).clip(0, 255).astype(np.uint8), list(zip(labels, boxes, strict=True))


def _vehicle(rng: np.random.Generator, label: str, night: bool) -> np.ndarray:
    sprite = np.zeros((CANVAS, CANVAS, 2), np.float32)  # temperature and opacity
    hull = rng.uniform(20, 45) if night else rng.uniform(-20, 30)
    gear = hull + rng.uniform(10, 55)  # friction heats it
    deck = int(rng.integers(38, 46))
    outline = [(0, 60), (rng.integers(0, 8), deck), (rng.integers(72, 94), deck), (95, 54), (92, 60)]
    cv2.fillPoly(sprite, [np.array(outline, np.int32)], (hull, 1))
    if rng.random() < (0.7 if label == "tracked" else 0.3):
        turret = int(rng.integers(36, 56))
        cv2.ellipse(sprite, (turret, deck), (int(rng.integers(13, 22)), 14), 0, 180, 360, (hull + 8, 1), -1)
        cv2.line(sprite, (turret, deck - 8), (turret + int(rng.integers(-36, 40)), deck - 11), (hull + 8, 1), 3)
    else:
        cab = int(rng.integers(4, 50))
        cv2.rectangle(sprite, (cab, deck - int(rng.integers(6, 16))), (cab + 32, deck), (hull - 6, 1), -1)
    if label == "tracked":
        cv2.line(sprite, (10, 65), (85, 65), (rng.uniform(hull, gear), 1), 16)
        axles, radius = int(rng.integers(4, 8)), 7
    else:
        cv2.line(sprite, (14, 62), (81, 62), (hull, 1), int(rng.integers(4, 16)))  # the chassis
        axles, radius = int(rng.integers(2, 6)), 9
    for x in np.linspace(14, 81, axles):
        cv2.circle(sprite, (int(x), 65), radius, (gear, 1), -1)
    if rng.random() < 0.45:  # side skirts
        cv2.rectangle(sprite, (4, 54), (91, int(rng.integers(62, 69))), (hull, 1), -1)
    engine = (int(rng.choice([14, 76])), deck + 8)
    cv2.ellipse(sprite, engine, (10, 6), 0, 0, 360, (hull + rng.uniform(0, 70), 1), -1)
    return sprite


def _clutter(rng: np.random.Generator) -> np.ndarray:
    """A heap of warm rocks or a shed among them, about as large and as warm as a vehicle."""
    sprite = np.zeros((CANVAS, CANVAS, 2), np.float32)
    if rng.random() < 0.5:
        cv2.rectangle(sprite, (6, int(rng.integers(30, 46))), (90, 62), (rng.uniform(-10, 45), 1), -1)
    for _ in range(rng.integers(3, 7)):
        centre, axes = rng.integers((16, 44), (80, 68)).tolist(), rng.integers((7, 5), (18, 11)).tolist()
        cv2.ellipse(sprite, centre, axes, 0, 0, 360, (rng.uniform(5, 80), 1), -1)
    return sprite


def _place(rng: np.random.Generator, scene: np.ndarray, sprite: np.ndarray, length: int, cell: int) -> Box:
    """Paint `sprite` on `scene` in a random pose, and return its box."""
    sprite[..., 0] += 6 * _texture(rng, CANVAS, 8) * sprite[..., 1]
    tilt = cv2.getRotationMatrix2D((CANVAS / 2, CANVAS / 2), rng.normal(0, 5), 1)
    sprite = cv2.warpAffine(sprite, tilt, (CANVAS, CANVAS))
    if rng.random() < 0.5:
        sprite = cv2.flip(sprite, 1)
    height = round(length * rng.uniform(0.85, 1.15))
    width = round(height * rng.uniform(0.6, 1))  # foreshortened by the heading
    heat, opacity = cv2.split(cv2.resize(sprite, (width, height), interpolation=cv2.INTER_AREA))
    centre = (np.array(divmod(cell, 3)) + 0.5) * SIZE / 3 + rng.uniform(-8, 8, 2)
    top, left = np.clip(centre - (height / 2, width / 2), 0, (SIZE - height, SIZE - width)).astype(int).tolist()
    window = scene[top : top + height, left : left + width]
    window[:] = window * (1 - opacity) + heat
    x, y, box_width, box_height = cv2.boundingRect((opacity > 0.25).astype(np.uint8))
    return left + x, top + y, left + x + box_width, top + y + box_height


def _texture(rng: np.random.Generator, size: int, grain: int) -> np.ndarray:
    """Smooth noise with about `grain` bumps across."""
    return cv2.resize(rng.standard_normal((grain, grain), np.float32), (size, size), interpolation=cv2.INTER_CUBIC)


def _annotation(image: str, vehicles: list[tuple[str, Box]]) -> str:
    size = f"<size><width>{SIZE}</width><height>{SIZE}</height><depth>1</depth></size>"
    corners = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
    objects = (f"<object><name>{name}</name><bndbox>{corners.format(*box)}</bndbox></object>" for name, box in vehicles)
    return f"<annotation><filename>{image}</filename>{size}{''.join(objects)}</annotation>"
