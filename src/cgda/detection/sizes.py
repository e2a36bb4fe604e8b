"""The scale at which the pretrained detector sees frames. `init` reads this, so it loads no torch."""

from typing import NamedTuple

import numpy as np
import pandas as pd

TYPICAL_SIDE, SMALL_SIDE = 40, 16  # that the median object and the tenth percentile should have
SIZES, SMALLEST_WINDOW = (224, 1280), 160


class Sizes(NamedTuple):
    frame: int  # the longer side
    window: int  # of the squares that training cuts out, so that a step costs the same on a large frame


def sizes_for(boxes: pd.DataFrame, frames: pd.DataFrame) -> Sizes:
    """Frames shrink as far as their objects allow, and a window holds most of a large object."""
    boxes = boxes.merge(frames[["image", "width", "height"]], on="image")
    longer, widths, heights = boxes[["width", "height"]].max(axis=1), boxes.xmax - boxes.xmin, boxes.ymax - boxes.ymin
    small, typical = np.quantile(np.sqrt(widths * heights) / longer, [0.1, 0.5])
    frame = _in_strides(np.clip(min(max(TYPICAL_SIDE / typical, SMALL_SIDE / small), longer.median()), *SIZES))
    large = frame * np.quantile(np.maximum(widths, heights) / longer, 0.9)
    return Sizes(frame, _in_strides(np.clip(0.8 * large, SMALLEST_WINDOW, 2 * SMALLEST_WINDOW)))


def _in_strides(side: float) -> int:
    return 32 * round(side / 32)
