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


def quality_pictures(quality: Quality, network: str) -> list[Picture]:
    """`network` names the one whose features were compared."""
    numbers = quality.numbers()
    resemblance = (
        f"The median distance to the nearest hard crop is {number(numbers['unguided_distance_to_hard'], '.1f')} grey "
        f"levels before fine-tuning and {number(numbers['distance_to_hard'], '.1f')} after. From one hard crop to "
        f"the next it is {number(numbers['distance_within_hard'], '.1f')}. Look for the solid line to the left of "
        "the dashed one. Blur also shortens these distances."
    )
    blobs = (
        f"After fine-tuning, the images have {number(numbers['sharpness_ratio'], '.0%')} of the hard crops’ sharpness "
        f"and {number(numbers['diversity_ratio'], '.0%')} of their diversity. Their brightest pixel is "
        f"{numbers['brightest']}, against {numbers['brightest_hard']}. Look for circles among the crosses. "
        "Blobs lie to their left, noise to their right, and a generator that repeats one image at the bottom."
    )
    copies = (
        f"{number(numbers['copied_share'], '.1%')} of {len(quality.sharpness['guided'])} synthetic images count as "
        f"copies: their nearest training image, or its mirror image, is under {COPY:.2f} times as far as the median of "
        f"the next {NEIGHBOURS - 1}. For real crops that the generator never saw, the share is "
        f"{number(numbers['unseen_copied_share'], '.1%')}. Look for the solid line staying at zero in the grey band."
    )
    features = (
        f"As {network} sees them, {number(numbers['realism'], '.0%')} of the fine-tuned generator’s images lie close "
        f"to a real one (realism), and {number(numbers['coverage'], '.0%')} of the hard crops have a synthetic image "
        "close by (coverage). Close is within a real image’s five nearest neighbours. Look for realism near that of "
        "real crops, and coverage that rises with fine-tuning. A network sees faults that pixels hide."
    )
    return [
        Picture("samples_features", "Does a network take them for real?", features, chart(_likeness, quality)),
        Picture("samples_resemblance", "Do they resemble the hard set?", resemblance, chart(_resemblance, quality)),
        Picture("samples_sharpness", "Are they blobs, or all alike?", blobs, chart(_sharpness, quality)),
        Picture("samples_copying", "Are they copies?", copies, chart(_copying, quality)),
    ]


def _likeness(axes: Axes, quality: Quality) -> None:
    shown = [name for name in SETS if name in quality.likeness]
    for place, name in enumerate(shown):
        colour, *_, label = SETS[name]
        shares = quality.likeness[name][: 1 if name == "unseen" else 2]  # those are the crops that were not hard
        bars = axes.barh(np.arange(len(shares)) + place / 4, shares, 0.22, color=colour, label=label)
        axes.bar_label(bars, fmt="{:.0%}", padding=3)
    axes.set_yticks(np.arange(2) + (len(shown) - 1) / 8, ["realism", "coverage"])
    axes.set(xlim=(0, 1.15), ylim=(1.75, -0.25), xticks=np.linspace(0, 1, 6), xlabel="share of images")
    axes.xaxis.set_major_formatter(PercentFormatter(1))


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
