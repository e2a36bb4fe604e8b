"""One look for every figure, in Okabe and Ito's colour-blind-safe colours."""

import io
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import findfont, get_font
from PIL import Image

from cgda.report.wording import shortened

BLUE, ORANGE, GREEN, RED, SKY, PURPLE = "#0072b2", "#e69f00", "#009e73", "#d55e00", "#56b4e9", "#cc79a7"
INK, GREY = "#1d2733", "#8a939e"
FONT = "DejaVu Sans"  # matplotlib brings it, so figures are the same on every machine
LONGEST_NAME, FRAME_SIDE = 16, 640
STYLE: dict[str, Any] = {
    "text.parse_math": False,  # a class may have $ in its name
    "font.family": FONT,
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "legend.frameon": False,
    "legend.fontsize": 9,
    "legend.columnspacing": 1.2,
    "legend.handletextpad": 0.5,
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"), INK),
    **dict.fromkeys(("xtick.color", "ytick.color"), GREY),
}


def chart(draw: Callable[..., None], *data: Any) -> bytes:
    """The PNG of `draw(axes, *data)`: one panel, so that it is still legible at a phone's width."""
    with style.context(["default", STYLE]):
        figure = Figure((4.2, 3.5), dpi=190, layout="constrained")
        axes: Axes = figure.subplots()
        draw(axes, *data)
        if axes.get_legend_handles_labels()[0]:
            figure.legend(loc="outside upper center", ncols=2)
        file = io.BytesIO()
        figure.savefig(file, format="png", metadata={"Software": None})
    return file.getvalue()


def as_png(image: Image.Image) -> bytes:
    file = io.BytesIO()
    image.save(file, "png")
    return file.getvalue()


def resized(pixels: np.ndarray, size: tuple[int, int]) -> Image.Image:
    """H×W×C pixels in colour. Enlarging does not smooth, so that any blur is the image's own."""
    image = Image.fromarray(np.broadcast_to(pixels, (*pixels.shape[:2], 3)))
    return image.resize(size, Image.Resampling.NEAREST if size[0] >= image.width else Image.Resampling.LANCZOS)


def fitted(pixels: np.ndarray, side: int) -> tuple[Image.Image, float]:
    """The image with this longer side, and the factor by which it grew."""
    height, width = pixels.shape[:2]
    scale = side / max(height, width)
    return resized(pixels, (max(1, round(width * scale)), max(1, round(height * scale)))), scale


def class_labels(classes: Sequence[str]) -> list[str]:
    """Numbered, since a name may be too long or not in the font. `class_key` spells those out."""
    glyphs = get_font(findfont(FONT)).get_charmap()
    short = [shortened(name, LONGEST_NAME) for name in classes]
    return [
        f"{number}: {name}" if all(ord(letter) in glyphs for letter in name) else f"class {number}"
        for number, name in enumerate(short, 1)
    ]


def class_key(classes: Sequence[str]) -> str:
    """For a caption."""
    pairs = enumerate(zip(classes, class_labels(classes), strict=True), 1)
    return "".join(f" Class {number} is “{name}”." for number, (name, label) in pairs if label != f"{number}: {name}")
