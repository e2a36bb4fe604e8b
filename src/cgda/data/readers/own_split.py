"""A dataset's own split, by one rule for every format.

Each image gets the name of its part: from a list or a column, from its annotation file's place, or from its own
folder. Parts called train, val or test have those roles. The others take the role that is left, or we ask.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace

import pandas as pd

from cgda.data import layout
from cgda.data.readers.records import Annotation, Listing, Located
from cgda.errors import CgdaError

Route = tuple[str, ...]
ANSWERS = NO_TEST, OUTER_CLASSES = "none", "classes"  # the values of data.test_split that name no part


def with_splits(listing: Listing, located: Located, frames: pd.DataFrame, boxes: pd.DataFrame) -> pd.DataFrame:
    parts = _parts_of_images(listing, located, {layout.casefolded(label) for label in boxes["label"].unique()})
    labelled = set().union(*(parts[image] for image in frames.loc[frames["annotated"], "image"]))
    if listing.test_split not in ("", *ANSWERS, *labelled):
        raise CgdaError(f"{listing.root}: has no annotated split {listing.test_split!r}. Correct data.test_split.")
    if listing.test_split == NO_TEST:
        return frames.assign(split="")
    roles = _roles(listing, labelled) if labelled else _unnamed_roles(listing, located, boxes, any(frames["group"]))
    splits = []
    for image in frames["image"]:
        given = {roles.get(part, layout.split_in(part)) for part in parts[image]}
        splits.append(listing.first_of(image, "splits", [split for split in layout.SPLITS if split in given]))
    return frames.assign(split=splits)


def question(listing: Listing, parts: Iterable[str], other_answer: str = "") -> CgdaError:
    return CgdaError(
        f"{listing.root}: {layout.some(parts)} seem to be splits, and it is unclear which is the test. Set "
        f"data.test_split (`cgda check --test-split`) to its name, or to {NO_TEST!r} to draw one{other_answer}."
    )


def refuse_several_datasets(listing: Listing, annotations: list[Annotation]) -> None:
    """Folders side by side are parts of one dataset, unless each brings a split of its own."""
    homes = set()
    for file in {a.file for a in annotations if a.split or any(map(_is_called_split, _route(a)))}:
        names = file.split("/")[:-1]
        inner = [name.lower() in layout.CONTAINER_FOLDERS or bool(layout.split_in(name)) for name in names]
        homes.add("/".join(names[: [*inner, True].index(True)]) or ".")
    if len(homes) > 1:
        raise CgdaError(f"{listing.root}: holds several datasets ({layout.some(homes)}). Give the path of one.")


def _route(annotation: Annotation) -> Route:
    """The folders above an annotation file, and its own name with a slash, unless it is named after its one image."""
    stem, folders = layout.stem(annotation.file), layout.route(annotation.file)
    return (
        folders
        if stem in map(layout.stem, annotation.names) or stem in annotation.names
        else (*folders, f"{layout.casefolded(stem)}/")
    )


def _is_called_split(name: str) -> bool:
    """For a file, one word is enough, as in instances_val2017.json. A folder may be crash_test."""
    return bool(layout.split_in(name) if name.endswith("/") else layout.split_named(name))


def _parts_of_images(listing: Listing, located: Located, labels: set[str]) -> dict[str, set[str]]:
    routes = {image: {_route(a) for a in located.get(image, []) if not a.split} for image in listing.images}
    of_files = _parts_of_routes(set().union(*routes.values()), labels)
    of_folders = _parts_of_routes(set(map(layout.route, listing.images)), labels)
    parts = {}
    for image, own in routes.items():
        annotations, folder = located.get(image, []), layout.route(image)
        parts[image] = {layout.casefolded(annotation.split) for annotation in annotations} - {""}
        if listing.test_split in {name.rstrip("/") for route in (folder, *own) for name in route} - set(ANSWERS):
            parts[image] = {listing.test_split}
        elif not parts[image] and not any(annotation.file == image for annotation in annotations):
            choices = {of_files[route] for route in own} - {""}, {of_folders[folder]} - {""}
            parts[image] = max(choices, key=lambda names: (any(map(layout.split_in, names)), bool(names)))
    # trainval.txt or all.json repeats other parts, and is none itself.
    sizes = Counter(name for names in parts.values() for name in names if not layout.split_in(name))
    shared = Counter(name for names in parts.values() if any(map(layout.split_in, names)) for name in names)
    repeats = {name for name, size in sizes.items() if 2 * shared[name] >= size}
    return {image: names - repeats for image, names in parts.items()}


def _parts_of_routes(routes: Collection[Route], labels: set[str]) -> dict[Route, str]:
    """The name on each route at the outermost level where a sibling is called after a split."""
    siblings = defaultdict(set)
    for route in routes:
        for depth, name in enumerate(route):
            siblings[route[:depth]].add(name)
    parts: set[Route] = set()
    for above, names in siblings.items():
        names -= labels if len(names & labels) > 1 else set()  # class folders, though one be called valid
        if any(map(_is_called_split, names)) or (len(names) > 1 and "train" in map(layout.split_in, names)):
            parts.update((*above, name) for name in names)
    return {r: next((name.rstrip("/") for depth, name in enumerate(r, 1) if r[:depth] in parts), "") for r in routes}


def _unnamed_roles(listing: Listing, located: Located, boxes: pd.DataFrame, has_ranges: bool) -> dict[str, str]:
    """Image folders that share an annotation file are more often places than splits, so they are only reported."""
    sources = {image: a for image, found in located.items() for a in found if a.boxes and a.file != image}
    if not sources or has_ranges:
        return {}
    parts = _siblings(boxes, lambda image: _route(sources[image]))
    return _roles(replace(listing, ask=listing.ask and bool(parts)), parts or _siblings(boxes, layout.route))


def _siblings(boxes: pd.DataFrame, route_of: Callable[[str], Route]) -> set[str]:
    """The outermost folders or files at which the routes of annotated images part, if they share a class."""
    labels = defaultdict(set)
    for image, label in zip(boxes["image"].tolist(), boxes["label"].tolist(), strict=True):
        labels[route_of(image)].add(label)
    depth = next((depth for depth, names in enumerate(zip(*labels, strict=False)) if len(set(names)) > 1), None)
    held = (
        set() if depth is None else {(route[depth].rstrip("/"), label) for route in labels for label in labels[route]}
    )
    return {name for name, _ in held} if max(Counter(label for _, label in held).values(), default=0) > 1 else set()


def _roles(listing: Listing, parts: set[str]) -> dict[str, str]:
    roles = {part: layout.split_in(part) for part in parts}
    if listing.test_split in parts:
        roles = {part: "val" if role == "test" else role for part, role in roles.items()} | {listing.test_split: "test"}
    unknown, known = [part for part in parts if not roles[part]], set(roles.values()) - {""}
    # 60m and 90m, or a dozen folders, are ranges or videos.
    is_series = not known and (len(parts) > len(layout.SPLITS) or len({re.sub(r"\d+", "", p) for p in parts}) == 1)
    if "test" in known:
        left = "val" if len(unknown) == 1 and known == {"train", "test"} else "train"
    elif len(unknown) == 1 and "train" in known:
        left = "test"
    elif unknown and listing.ask and not listing.test_split and not is_series:
        raise question(listing, parts)
    else:
        left = ""
    if unknown:
        outcome = f"the {left} split" if left else "one dataset, whose split is drawn"
        listing.note(".", f"{layout.some(unknown)}: read as {outcome}. data.test_split names the test.", mended=True)
    return roles | dict.fromkeys(unknown, left)
