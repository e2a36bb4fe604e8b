"""Giving each frame of a fold its role."""

import re
from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from cgda.config.schema import Fold, Split
from cgda.data.layout import folders, split_named
from cgda.errors import CgdaError
from cgda.progress import console

ROLES = ("test", "validation", "reference", "labelled", "unlabelled")  # a copied image stays in the earliest
UNUSED = "unused"
SHARES = {"labelled": 0.6, "validation": 0.2, "reference": 0.2}
TEST_SHARE = 0.2
ATTEMPTS = 200


def draw_roles(frames: pd.DataFrame, boxes: pd.DataFrame, fold: Fold, split: Split) -> pd.Series:
    """Roles by range if the fold names ranges, and otherwise at random, then cut to the label budgets."""
    labels: dict[str, set[str]] = {}
    for image, label in zip(boxes.image, boxes.label, strict=True):
        labels.setdefault(image, set()).add(label)
    classes = frames.image.map(lambda image: labels.get(image, set()))
    roles = _by_range(frames, fold) if fold.training else _at_random(frames, classes, split.seed)
    roles = roles.where(frames.annotated, roles.map({"labelled": "unlabelled"}).fillna(UNUSED))
    roles = without_copies(frames, roles)
    for role, budget, hidden in (
        ("labelled", split.labelled_frames, "unlabelled"),
        ("validation", split.validation_frames, UNUSED),
        ("reference", split.reference_frames, UNUSED),
    ):
        if budget is not None:
            members = roles == role
            ranges = frames.group[members] if role == "labelled" and fold.training else roles[members]
            rng = np.random.default_rng([split.seed, ROLES.index(role)])
            roles[members & ~frames.index.isin(_within_budget(classes[members], ranges, budget, rng))] = hidden
    return roles


def without_copies(frames: pd.DataFrame, roles: pd.Series) -> pd.Series:
    """Leave out the images whose pixels, or whose original, also stand in an earlier role."""
    rank = roles.map({role: rank for rank, role in enumerate(ROLES)})
    copies = rank > rank.groupby(units(frames, by_group=False)).transform("min")
    if copies.any():
        console.print(f"  {copies.sum()} images, such as {frames.image[copies].iloc[0]}, copy held-out ones; left out")
    return roles.mask(copies, UNUSED)


def units(frames: pd.DataFrame, by_group: bool) -> np.ndarray:
    """A number for each set of frames that must stay on one side: copies, variants of one original, a group."""
    keys = [frames.digest, frames.image.map(_original)]
    keys += [frames.group.where(frames.group != "")] if by_group else []
    count = len(frames)
    positions = pd.Series(np.arange(count), frames.index)
    firsts = np.concatenate([positions.groupby(key).transform("first").fillna(positions) for key in keys]).astype(int)
    links = coo_array((np.ones(len(firsts)), (np.tile(positions, len(keys)), firsts)), shape=(count, count))
    return connected_components(links, directed=False)[1]


def _original(image: str) -> str | None:
    """Roboflow names its augmented variants ORIGINAL.rf.HASH.jpg. A class's folder tells like names apart."""
    if not (variant := re.search(r"([^/]+)\.rf\.[0-9a-f]{32}\.\w+$", image)):
        return None
    return "/".join([*(name for name in folders(image) if not split_named(name)), variant[1]])


def _by_range(frames: pd.DataFrame, fold: Fold) -> pd.Series:
    named = {"test": fold.test, "validation": fold.validation, "reference": fold.reference, "labelled": fold.training}
    role_of = {name.casefold(): role for role, names in named.items() for name in names}
    groups = frames.group.str.casefold()
    if missing := sorted(role_of.keys() - set(groups)):
        found = ", ".join(sorted(set(groups) - {""})[:20]) or "none"
        raise CgdaError(
            f"No frame is in the range {missing[0]} (ranges found: {found}). "
            "Check folds, data.range_pattern and data.ranges."
        )
    return groups.map(role_of).fillna(UNUSED).where(frames.annotated | (groups != ""), "labelled")


def _at_random(frames: pd.DataFrame, classes: pd.Series, seed: int) -> pd.Series:
    own_test = frames.split == "test"
    roles = pd.Series(np.where(own_test, "test", "labelled"), frames.index)
    shares = SHARES
    if not (own_test & frames.annotated).any():
        shares = {role: share * (1 - TEST_SHARE) for role, share in SHARES.items()} | {"test": TEST_SHARE}
    rest = frames.annotated & ~own_test
    members = pd.Series(units(frames[rest], by_group=True), frames.index[rest])
    contents: list[set[str]] = [set() for _ in range(members.nunique())]
    for unit, present in zip(members, classes[rest], strict=True):
        contents[unit] |= present
    rng = np.random.default_rng(seed)

    def coverage(dealt: np.ndarray) -> int:
        return len({(role, name) for role, present in zip(dealt, contents, strict=True) for name in present})

    counts = pd.Series([name for present in contents for name in present], dtype=str).value_counts()
    # A unit counts towards its rarest class, which is the one that a role could miss.
    rarity = {name: (count, name) for name, count in counts.items()}
    strata = pd.Series([min(present, key=rarity.__getitem__, default="") for present in contents], dtype=str)
    dealt = _best(lambda: _deal(strata, shares, rng), coverage, int(counts.clip(upper=len(shares)).sum()))
    roles[rest] = dealt[members]
    # A frame without annotations follows its group, so that the rest of a held-out sequence is not trained on.
    unit = pd.Series(units(frames, by_group=True), frames.index)
    held_out = unit.isin(unit[roles != "labelled"]) & ~unit.isin(unit[rest & (roles == "labelled")])
    return roles.mask(held_out & ~frames.annotated, UNUSED)


def _deal(strata: pd.Series, shares: Mapping[str, float], rng: np.random.Generator) -> np.ndarray:
    """Deal each stratum out in proportion, after giving every role one."""
    names, wanted = np.array(list(shares), object), np.array(list(shares.values()))
    dealt = np.empty(len(strata), object)
    for members in strata.groupby(strata).indices.values():
        held = np.zeros(len(names))
        for turn, unit in enumerate(rng.permutation(members)):
            role = turn if turn < len(names) else int((wanted * len(members) - held).argmax())
            dealt[unit] = names[role]
            held[role] += 1
    return dealt


def _within_budget(classes: pd.Series, ranges: pd.Series, budget: int, rng: np.random.Generator) -> np.ndarray:
    """`budget` frames with objects from each range, holding every class if a draw can."""

    def draw() -> np.ndarray:
        shuffled = classes.iloc[rng.permutation(len(classes))]
        return shuffled[shuffled.map(len) > 0].groupby(ranges).head(budget).index.to_numpy()

    return _best(draw, lambda chosen: len(set().union(*classes[chosen])), len(set().union(*classes)))


def _best(draw: Callable[[], np.ndarray], coverage: Callable[[np.ndarray], int], complete: int) -> np.ndarray:
    """The first draw whose coverage is complete, or else the best of many."""
    best = draw()
    for _ in range(ATTEMPTS):
        if coverage(best) >= complete:
            break
        best = max(best, draw(), key=coverage)
    return best


def check_classes(roles: pd.Series, boxes: pd.DataFrame, frames: pd.DataFrame) -> tuple[str, ...]:
    """The fold's classes, or an error that says why its roles cannot train and judge a classifier."""
    role_of = boxes.image.map(dict(zip(frames.image, roles, strict=True)))
    present = {role: set(boxes.label[role_of == role]) for role in ROLES[:-1]}
    classes = sorted(set().union(*present.values()))
    if len(classes) < 2:
        raise CgdaError(
            f"A classifier needs two classes, and the labels hold {classes}. Check data.classes and data.exclude."
        )
    for role, needed in (("labelled", len(classes)), ("validation", 2), ("test", 2), ("reference", 1)):
        missing = ", ".join(repr(name) for name in classes if name not in present[role])
        if missing and len(present[role]) >= needed:
            console.print(f"  The {role} frames hold no {missing}; their scores leave that out.", style="yellow")
        elif missing:
            raise CgdaError(
                f"The {role} frames hold no {missing}. Label more frames of it, raise the budget in split, "
                "choose other ranges in folds, or list it in data.exclude."
            )
    return tuple(classes)
