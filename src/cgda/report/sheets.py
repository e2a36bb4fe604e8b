"""Pictures of the images themselves: frames with their boxes, and sheets of crops."""

import numpy as np
from PIL import Image, ImageDraw

from cgda.data.dataset import CORNERS
from cgda.report.drawing import FRAME_SIDE, ORANGE, SKY, as_png, fitted, resized
from cgda.report.evidence import Evidence, Picture, Scene

COLUMNS, TILE, GAP = 8, 96, 6
SHEET = 4 * COLUMNS
WEAK_BOXES = 20


def scene_pictures(scenes: list[Scene]) -> list[Picture]:
    return [_scene(f"frame_{number}", scene) for number, scene in enumerate(scenes, 1)]


def sheet_pictures(evidence: Evidence) -> list[Picture]:
    hard, generated, pictures = evidence.hard, evidence.generated, []
    if hard:
        caption = (
            f"{min(len(hard), SHEET)} of the {len(hard):,} real crops that guide the generator. "
            "Look for what they share: that is where more labels would help."
        )
        pictures.append(Picture("sheet_hard", "Hard crops", caption, sheet(hard.sample(SHEET).images())))
    if generated:
        after, before = (sheet(pool[:SHEET].images()) for pool in (generated.guided, generated.unguided))
        caption = "The first ones drawn. Look for objects like the hard crops; blobs teach nothing."
        pictures.append(Picture("sheet_guided", "Synthetic, after fine-tuning", caption, after))
        caption = "From the same random numbers. Look for a change: without one, the hard crops guided nothing."
        pictures.append(Picture("sheet_unguided", "Synthetic, before fine-tuning", caption, before))
        found = generated.quality.neighbours["guided"]
        worst = np.argsort(found.copy_ratios, kind="stable")[: SHEET // 2]
        png = sheet(paired(generated.guided.images(worst), generated.seen.images(found.positions[worst, 0])))
        caption = (
            "The synthetic images most like copies, each above its nearest real image, which may face the other way. "
            "Look for twins: a copy adds nothing new."
        )
        pictures.append(Picture("sheet_nearest", "Nearest real images", caption, png))
    if evidence.reconstructions:
        png = sheet(paired(hard.sample(SHEET // 2).images(), evidence.reconstructions.sample(SHEET // 2).images()))
        caption = "Each hard crop above the generator’s redrawing of it. Look for whether its class still shows."
        pictures.append(Picture("sheet_reconstructions", "Reconstructions", caption, png))
    return pictures


def paired(upper: np.ndarray, lower: np.ndarray) -> np.ndarray:
    """The images in the order that puts each of `upper` above its partner on a sheet."""
    blanks = np.full((-len(upper) % COLUMNS, *upper.shape[1:]), 255, np.uint8)
    rows = [np.concatenate([images, blanks]).reshape(-1, COLUMNS, *upper.shape[1:]) for images in (upper, lower)]
    return np.stack(rows, 1).reshape(-1, *upper.shape[1:])


def sheet(crops: np.ndarray) -> bytes:
    """N×C×H×W crops in rows."""
    step, rows = TILE + GAP, -(-len(crops) // COLUMNS)
    page = Image.new("RGB", (COLUMNS * step - GAP, rows * step - GAP), "white")
    for place, crop in enumerate(crops):
        tile = resized(crop.transpose(1, 2, 0), (TILE, TILE))
        page.paste(tile, (place % COLUMNS * step, place // COLUMNS * step))
    return as_png(page)


def _scene(name: str, scene: Scene) -> Picture:
    (image, scale), boxes = fitted(scene.pixels, FRAME_SIDE), scene.boxes
    truth, strong = (boxes[boxes.source == source] for source in ("ground_truth", "strong"))
    weak = boxes[boxes.source.isin(["u_low", "u_high"])]
    pen = ImageDraw.Draw(image)
    # Ground truth is edged in black, since a hot target is white too.
    layers = ((weak.nlargest(WEAK_BOXES, "confidence"), SKY, 2, 0), (strong, ORANGE, 3, 0))
    for layer, colour, thickness, outset in (*layers, (truth, "black", 4, 3), (truth, "white", 2, 2)):
        for corners in layer[CORNERS].to_numpy() * scale + outset * np.array([-1, -1, 1, 1]):
            pen.rectangle(corners.tolist(), outline=colour, width=thickness)
    caption = f"{len(truth):,} ground-truth, {len(strong):,} strong and {len(weak):,} weak boxes"
    caption += f", of which the {WEAK_BOXES} most confident are drawn." if len(weak) > WEAK_BOXES else "."
    return Picture(name, scene.name, caption, as_png(image))
