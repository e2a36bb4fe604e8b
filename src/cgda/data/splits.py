"""Giving each frame of a fold its role."""

import hashlib

import numpy as np
import pandas as pd

from cgda.config.schema import Fold, Split
from cgda.data.sequences import ROLES_WITH_LABELS, Relations, own_test
from cgda.errors import CgdaError
from cgda.progress import console

ROLES = ("test", "validation", "reference", "labelled", "unlabelled")  # a copied image stays in the earliest
RANKS = {role: rank for rank, role in enumerate(ROLES)}
UNUSED = "unused"
SHARES = {"labelled": 0.6, "reference": 0.2, "validation": 0.2}  # in the order in which they follow test in a sequence
TEST_SHARE = 0.2
IDENTITY = ["digest", "group"]  # a renamed file keeps its role, and one that is given a group is drawn again
NO_HISTORY = pd.DataFrame(columns=[*IDENTITY, "role", "arrival"], dtype=str).astype({"arrival": int})


def draw_roles(
    frames: pd.DataFrame,
    boxes: pd.DataFrame,
    relations: Relations,
    fold: Fold,
    split: Split,
    history: pd.DataFrame = NO_HISTORY,
) -> tuple[pd.Series, pd.DataFrame]:
    """Roles by range if the fold names ranges, and otherwise at random, then cut to the label budgets.

    Frames in `history` keep their role, and their place in the queue for a budget. It is returned with the new ones.
    """
    labels = boxes[["label"]].assign(frame=pd.Index(frames.image).get_indexer(boxes.image)).drop_duplicates()
    known = frames[IDENTITY].merge(history.drop_duplicates(IDENTITY), how="left")
    arrival = known.arrival.fillna(history.arrival.to_numpy().max(initial=-1) + 1).astype(int)
    luck = frames.digest.map(lambda digest: hashlib.sha256(f"{split.seed} {digest}".encode()).hexdigest())
    given = own_test(frames, boxes) & (known.role.isna() | (frames.split == "test")) & (not fold.training)
    roles = _by_range(frames, fold) if fold.training else _at_random(frames, labels, relations, known.role, given, luck)
    new = frames.annotated & known.role.isna() & ~given
    added = frames[IDENTITY].assign(role=roles, arrival=arrival)[new].drop_duplicates(IDENTITY)
    roles = roles.where(frames.annotated, roles.map({"labelled": "unlabelled"}).fillna(UNUSED))
    roles = without_copies(frames, roles, relations)
    queue = labels.assign(arrival=arrival[labels.frame].array, luck=luck[labels.frame].array)
    queue = queue.sort_values(["arrival", "luck"])
    for role, budget, hidden in (
        ("labelled", split.labelled_frames, "unlabelled"),
        ("validation", split.validation_frames, UNUSED),
        ("reference", split.reference_frames, UNUSED),
    ):
        if budget is not None:
            members = roles == role
            ranges = frames.group if role == "labelled" and fold.training else roles
            chosen = _within_budget(queue[members[queue.frame].to_numpy()], ranges, budget)
            roles[members & ~frames.index.isin(chosen)] = hidden
    return roles, pd.concat([history, added], ignore_index=True)


def without_copies(frames: pd.DataFrame, roles: pd.Series, relations: Relations) -> pd.Series:
    """Leave out the images whose pixels, or whose original, also stand in an earlier role."""
    rank = roles.map(RANKS)
    copies = rank > rank.groupby(relations.copies).transform("min")
    if copies.any():
        console.print(f"  {copies.sum()} images, such as {frames.image[copies].iloc[0]}, copy held-out ones; left out")
    return roles.mask(copies, UNUSED)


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


def _at_random(
    frames: pd.DataFrame,
    labels: pd.DataFrame,
    relations: Relations,
    known: pd.Series,
    given: pd.Series,
    luck: pd.Series,
) -> pd.Series:
    shares = SHARES
    if not (given & frames.annotated).any():
        shares = {"test": TEST_SHARE} | {role: share * (1 - TEST_SHARE) for role, share in SHARES.items()}
    roles = known.where(frames.annotated).mask(given, "test").astype(object)
    new = frames.annotated & roles.isna()
    # Whole scenes come first, by luck, so that test gets one if there is one. Blocks follow in time.
    table = pd.DataFrame({"unit": relations.units, "role": roles, "luck": luck})
    table = table.assign(scene=np.where(relations.times < 0, -1, relations.scenes), time=relations.times)
    table = table[frames.annotated & ~given & (roles != UNUSED)].join(labels.set_index("frame")).fillna({"label": ""})
    roles[new] = pd.Series(relations.units).map(_deal(table.sort_values(["scene", "time", "luck"]), shares))
    settled = frames.annotated & ~new & ~given
    for role in ("test", *SHARES):
        # Where no gap can part the roles, enough of each class stays, and the leak is reported.
        for others, kept in ((roles == "test", 0.25), (~roles.isin(["test", UNUSED]), 0.5)):
            ties = relations.ties((settled & others & (roles != role)).to_numpy())
            rows = labels[(roles == role)[labels.frame].to_numpy()]
            tied = pd.Series((ties * (new | (relations.times >= 0)))[rows.frame].to_numpy(), rows.index)
            needed = rows.frame[tied <= tied.groupby(rows.label).transform("quantile", kept)]
            roles[new & (roles == role) & (ties > 0) & ~frames.index.isin(needed)] = UNUSED
        settled |= new & (roles == role)
    drawn = roles[new].sort_values(key=lambda names: names.map(RANKS))
    roles[new] = drawn.groupby([frames.digest, frames.group]).transform("first")  # as they will be remembered
    held_out = (relations.ties(roles.isin(ROLES[:3]).to_numpy()) > 0) | (frames.split == "val")
    return roles.fillna(held_out.map({True: UNUSED, False: "labelled"})).astype(str)


def _deal(labels: pd.DataFrame, shares: dict[str, float]) -> dict[int, str]:
    """Each unit's role. The rarest class goes first, and fills the roles in turn, leaving a unit for each."""
    dealt = labels.dropna(subset="role").groupby("unit").role.first().to_dict()
    for _, rows in sorted(labels.groupby("label"), key=lambda group: (not group[0], group[1].unit.nunique())):
        sizes = rows.groupby("unit", sort=False).size().to_dict()
        held = rows.unit.map(dealt).value_counts()
        room = {role: share * len(rows) - held.get(role, 0) for role, share in shares.items()}
        empty = [role for role in shares if role not in held]
        if "test" in empty and len(sizes) >= 6 and len(rows) >= 3 * len(sizes):
            empty.insert(0, "test")  # on one clip a class, a score would be all or nothing
        waiting = [unit for unit in sizes if unit not in dealt]
        for turn, unit in enumerate(waiting):
            if len(waiting) - turn <= len(empty):
                role = "labelled" if "labelled" in empty and turn == len(waiting) - 1 else empty[0]
            else:
                fitting = (role for role in shares if role in empty or room[role] >= sizes[unit] / 2)
                role = next(fitting, max(room, key=room.__getitem__))
            if role in empty:
                empty.remove(role)
            dealt[unit] = role
            room[role] -= sizes[unit]
    return dealt


def _within_budget(queue: pd.DataFrame, ranges: pd.Series, budget: int) -> pd.Series:
    """The first `budget` frames with objects from each range. The first frame of each class jumps the queue."""
    firsts = queue.drop_duplicates("label").frame
    frames = pd.concat([firsts, queue.frame]).drop_duplicates()
    return frames.groupby(ranges[frames].to_numpy()).head(budget)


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
        missing = [name for name in classes if name not in present[role]]
        lack = f"The {role} frames hold no {', '.join(map(repr, missing))}"
        if missing and len(present[role]) >= needed:
            console.print(f"  {lack}; their scores leave that out.", style="yellow")
        elif missing:
            count = frames.digest[frames.image.isin(boxes.image[boxes.label == missing[0]])].nunique()
            advice = "Label more of it, raise the budget in split, choose other ranges, or delete roles/ to draw anew."
            if count < ROLES_WITH_LABELS:
                advice = (
                    f"{missing[0]!r} is in {count} of the {ROLES_WITH_LABELS} different images that a class needs: for "
                    f"training, validation, reference and test. Label at least {ROLES_WITH_LABELS - count} more."
                )
            spare = " Or list it in data.exclude." if len(classes) - len(missing) >= 2 else ""
            raise CgdaError(f"{lack}. {advice}{spare}")
    return tuple(classes)
