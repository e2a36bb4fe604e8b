"""A frame with its predictions drawn on it."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from cgda.data.pools import CropSpec
from cgda.inference.frames import Frame
from cgda.inference.large_frames import displayable_in_bands
from cgda.storage import replacing

SMALLEST_SIDE = 384  # smaller images are enlarged, to leave room for the text
SIGNATURE = b"Drawn by cgda predict"
COLOURS = ("#e69f00", "#56b4e9", "#00c08b", "#f0e442", "#ff7f50", "#e39ac4")


def draw(frame: Frame, probabilities: Sequence[np.ndarray] | np.ndarray, spec: CropSpec, file: Path) -> None:
    pixels = displayable_in_bands(frame.pixels, spec)
    picture = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).convert("RGB")
    scale = -(-SMALLEST_SIDE // max(picture.size))
    if scale > 1:
        picture = picture.resize((picture.width * scale, picture.height * scale), Image.Resampling.NEAREST)
    pen, font_size = ImageDraw.Draw(picture), max(12, max(picture.size) // 60)
    scores = [row.max() for row in probabilities] if frame.confidence is None else frame.confidence  # what decided
    for box, row, score in zip(np.asarray(frame.boxes) * scale, probabilities, scores, strict=True):
        colour, text = COLOURS[row.argmax() % len(COLOURS)], f"{spec.classes[row.argmax()]} {score:.2f}"
        left = min(box[0], picture.width - pen.textlength(text, font_size=font_size))
        place = max(0, left), max(0, box[1] - 1.2 * font_size)
        pen.rectangle(box.tolist(), outline=colour, width=font_size // 6)
        pen.text(place, text, colour, font_size=font_size, stroke_width=1, stroke_fill="black")
    with replacing(file) as partial:
        picture.save(partial, "JPEG", quality=92, subsampling=0, comment=SIGNATURE)
