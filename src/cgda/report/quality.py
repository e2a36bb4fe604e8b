"""A figure for each question about the synthetic images: like the hard set, not blobs, not copies?"""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from cgda.evaluation.samples import COPY, NEIGHBOURS, Quality
from cgda.report.drawing import BLUE, GREY, INK, ORANGE, chart
from cgda.report.evidence import Picture
from cgda.report.wording import number

SETS = {
    "unguided": (ORANGE, "--", "v", "before fine-tuning"),
    "guided": (BLUE, "-", "o", "after fine-tuning"),
    "hard": (INK, ":", "x", "real hard crops"),
    "unseen": (INK, ":", "x", "real crops, never seen"),
}


def quality_pictures(quality: Quality) -> list[Picture]:
    numbers = quality.numbers()
    resemblance = (
        f"The median distance to the nearest hard crop is {number(numbers['unguided_distance_to_hard'], '.1f')} grey "
        f"levels before fine-tuning and {number(numbers['distance_to_hard'], '.1f')} after. From one hard crop to "
        f"the next it is {number(numbers['distance_within_hard'], '.1f')}. Look for the solid line to the left of "
        "the dashed one. Blur also shortens these distances."
    )
    blobs = (
        f"After fine-tuning, the images have {number(numbers['sharpness_ratio'], '.0%')} of the hard crops’ sharpness "
        f"and {number(numbers['diversity_ratio'], '.0%')} of their diversity. Look for circles among the crosses. "
        "Blobs lie to their left, noise to their right, and a generator that repeats one image at the bottom."
    )
    copies = (
        f"{number(numbers['copied_share'], '.1%')} of {len(quality.sharpness['guided'])} synthetic images count as "
        f"copies: their nearest training image, or its mirror image, is under {COPY:.2f} times as far as the median of "
        f"the next {NEIGHBOURS - 1}. For real crops that the generator never saw, the share is "
        f"{number(numbers['unseen_copied_share'], '.1%')}. Look for the solid line staying at zero in the grey band."
    )
    return [
        Picture("samples_resemblance", "Do they resemble the hard set?", resemblance, chart(_resemblance, quality)),
        Picture("samples_sharpness", "Are they blobs, or all alike?", blobs, chart(_sharpness, quality)),
        Picture("samples_copying", "Are they copies?", copies, chart(_copying, quality)),
    ]


def _resemblance(axes: Axes, quality: Quality) -> None:
    _cumulative(axes, quality.distance_to_hard)
    axes.set(xlabel="grey levels from the nearest hard crop", xlim=(0, None))


def _sharpness(axes: Axes, quality: Quality) -> None:
    for name, (colour, _, marker, label) in SETS.items():
        if name in quality.sharpness:
            places = quality.sharpness[name], quality.spread[name]
            axes.scatter(*places, s=13, color=colour, marker=marker, alpha=0.6, lw=marker == "x", label=label)
    axes.set(xlabel="sharpness: step from pixel to pixel", ylabel="diversity: distance from the mean")
    axes.set(xlim=(0, None), ylim=(0, None))


def _copying(axes: Axes, quality: Quality) -> None:
    _cumulative(axes, {name: found.copy_ratios for name, found in quality.neighbours.items()})
    axes.axvspan(0, COPY, color=GREY, alpha=0.18, linewidth=0)
    axes.text(COPY / 2, 0.93, "copies", ha="center")
    axes.set(xlabel="nearest real image’s distance, over the next’s", xlim=(0, 1.02))


def _cumulative(axes: Axes, values: dict[str, np.ndarray]) -> None:
    for name, (colour, dashes, _, label) in SETS.items():
        if name in values:
            axes.ecdf(values[name], color=colour, linestyle=dashes, label=label)
    axes.set(ylabel="share of images up to this value", ylim=(0, 1.02))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
