"""Turning a dataset's labels into classes, and its file names into ranges."""

import re
from collections.abc import Mapping, Sequence

import pandas as pd

from cgda.data.layout import some
from cgda.errors import CgdaError


def map_classes(boxes: pd.DataFrame, classes: Mapping[str, Sequence[str]], exclude: Sequence[str]) -> pd.DataFrame:
    """The boxes with their class as `label`. With a mapping, every label must be mapped or excluded."""
    excluded = {label.casefold() for label in exclude}
    kept = boxes[~boxes.label.str.casefold().isin(excluded)]
    if not classes:
        if unknown := excluded - set(boxes.label.str.casefold()):
            raise CgdaError(f"data.exclude: no label is {some(unknown, 12)}. The labels are {some(boxes.label, 12)}.")
        return kept.reset_index(drop=True)
    mapped = kept.label.str.casefold().map(_inverse(classes, "data.classes"))
    if mapped.isna().any():
        raise CgdaError(
            f"The labels {some(kept.label[mapped.isna()], 12)} belong to no class. "
            "Add them to data.classes or data.exclude."
        )
    return kept.assign(label=mapped).reset_index(drop=True)


def assign_ranges(frames: pd.DataFrame, pattern: str | None, ranges: Mapping[str, Sequence[str]]) -> pd.Series:
    """Each frame's range: its own group or the pattern's first group in its path, renamed by `ranges`."""
    values = frames.group if pattern is None else _extract(frames.image, pattern)
    if values.isna().any():
        raise CgdaError(
            f"{frames.image[values.isna().idxmax()]} does not match data.range_pattern, {pattern}. Change it."
        )
    if not ranges:
        return values
    named = values.str.casefold().map(_inverse(ranges, "data.ranges"))
    if named.isna().any():
        first = named.isna().idxmax()
        raise CgdaError(
            f"{frames.image[first]} has the range value {values[first]!r}, which data.ranges does not list. "
            "Add it there, or correct data.range_pattern."
        )
    return named


def known_ranges(
    images: pd.Series, pattern: str | None, ranges: Mapping[str, Sequence[str]], known: pd.Series
) -> pd.Series:
    """The ranges of further images, where their paths name one that the dataset has, and otherwise ""."""
    names = _inverse(ranges, "data.ranges") or {name.casefold(): name for name in known}
    return _extract(images, pattern or "()").str.casefold().map(names).fillna("").astype(str)


def _extract(images: pd.Series, pattern: str) -> pd.Series:
    try:
        expression = re.compile(pattern, re.IGNORECASE)
    except re.error as error:
        raise CgdaError(f"data.range_pattern is not a regular expression: {error}.") from None
    if not expression.groups:
        raise CgdaError("data.range_pattern needs a group in round brackets, around the range.")
    matches = (expression.search(image) or expression.search(image.rpartition("/")[2]) for image in images)
    return pd.Series([match and match[1] for match in matches], images.index, dtype=str)


def _inverse(members: Mapping[str, Sequence[str]], key: str) -> dict[str, str]:
    owners: dict[str, str] = {}
    for name, values in members.items():
        for value in values:
            if owners.setdefault(value.casefold(), name) != name:
                raise CgdaError(f"{key} lists {value!r} under two names. Keep one.")
    return owners
