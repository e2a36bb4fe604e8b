"""A small dataset with boxes and a split of its own."""

import numpy as np
import pandas as pd
from inference.sample_models import picture, write

CLASSES = ("<b>bus", "car", "vélo")


def frames(folder, labels=CLASSES, count=12):
    """Two boxes a frame, whose labels come in turn."""
    rows = []
    for number in range(count):
        name = f"{'train' if number < 4 else 'test'}/{number * 7 % 12}x.png"
        patches = np.random.default_rng(number).integers(0, 128, (6, 8, 1), np.uint8).repeat(10, 0).repeat(10, 1)
        write(picture(number, (60, 80)) // 2 + patches, folder / name)  # waves alone would be near-copies
        rows += [(name, 30 * side, 5, 30 * side + 40, 50, labels[(2 * number + side) % len(labels)]) for side in (0, 1)]
    pd.DataFrame(rows, columns=["image", "xmin", "ymin", "xmax", "ymax", "label"]).to_csv(folder / "a.csv", index=False)
    return folder
