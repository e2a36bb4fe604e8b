"""A folder for each class, on its own or inside a folder for each split."""

from collections import Counter, defaultdict

from cgda.data import layout
from cgda.data.readers.own_split import OUTER_CLASSES, question
from cgda.data.readers.records import Annotation, Box, Listing
from cgda.errors import CgdaError

Tree = dict[str, set[str]]  # each outer folder, and the folders in it


def read(listing: Listing) -> list[Annotation]:
    routes = _routes(listing.images)
    tree: Tree = defaultdict(set)
    for outer, *inner in routes.values():
        tree[outer].update(map(layout.casefolded, inner[:1]))
    splits_inside = _has_splits_inside(tree)
    splits = set() if splits_inside or listing.test_split == OUTER_CLASSES else _outer_splits(listing, tree)
    beside = tree.keys() - splits
    # In cat/, dog/, test/cat/ and test/dog/, the folders beside the split are classes.
    repeated = any(layout.casefolded(name) in tree[split] for split in splits for name in beside)
    classes = {name for name in beside if not splits or (repeated and not tree[name])}
    for name in sorted(beside - classes):
        listing.note(name, "lies beside the split folders, so its images are read as unlabelled.")
    annotations, merged = [], defaultdict[str, set[str]](set)
    for image in listing.images:
        folder = image.rpartition("/")[0]
        first, second, third, *_ = [*routes.get(folder, []), "", "", ""]
        if first in classes:
            label, split, inside = (first, second, third) if splits_inside else (first, "", second)
        else:
            split = next((name for name in folder.split("/") if name in splits), "")
            label, inside = second if first in splits else "", third
        merged[label] |= {inside} - {""}
        annotations.append(Annotation(image, [image], [Box(label, name="label")] if label else None, split=split))
    if splits_inside and not listing.test_split and len(_alike(merged)) > 1:
        raise CgdaError(f"{listing.root}: holds several datasets ({layout.some(tree)}). Give the path of one.")
    for label, folders in merged.items():
        if label and folders:
            listing.note(label, f"is one class, so its folders {layout.some(folders)} are merged.", mended=True)
    return annotations if any(annotation.boxes for annotation in annotations) else []


def _routes(images: list[str]) -> dict[str, list[str]]:
    """The meaningful folder names on the way to each folder of labelled images, without those that wrap everything."""
    folders = {image.rpartition("/")[0] for image in images}
    routes = {f: [name for name in f.split("/") if name and name.lower() not in layout.IMAGE_FOLDERS] for f in folders}
    labelled = {folder: route for folder, route in routes.items() if route and not layout.is_unlabelled(f"{folder}/")}
    depth = 0
    for names in zip(*labelled.values(), strict=False):
        if len(set(names)) > 1 or layout.split_named(names[0]):
            break
        depth += 1
    routes = {folder: route[depth:] for folder, route in labelled.items() if route[depth:]}
    # Windows unpacks train.zip into train/train/, where the inner folder says nothing new.
    branching = {
        outer
        for outer, inner, *deeper in (route for route in routes.values() if route[1:])
        if inner != outer and not (deeper and layout.split_in(outer) == layout.split_named(inner) != "")
    }
    return {folder: route if route[0] in branching else route[:1] + route[2:] for folder, route in routes.items()}


def _has_splits_inside(tree: Tree) -> bool:
    """car/train/ and car/test/: more of the inner names are those of splits than of the outer ones."""
    outer, inner = ([layout.split_named(name) for name in names] for names in (tree, set().union(*tree.values())))
    outer_share, inner_share = (sum(map(bool, level)) / max(1, len(level)) for level in (outer, inner))
    return inner_share > outer_share and (inner_share == 1 or ("train" in inner and inner_share >= 1 / 3))


def _outer_splits(listing: Listing, tree: Tree) -> set[str]:
    """The outer folders that hold the same classes, or that only the name of a split tells apart."""
    rests = {name: tuple(word for word in layout.words(name) if word not in layout.SPLIT_WORDS) for name in tree}
    worded = {(rests[name], split): name for name in tree if (split := layout.split_in(name))}
    paired = {name for (rest, _), name in worded.items() if sum((rest, split) in worded for split in layout.SPLITS) > 1}
    named = paired | {name for name in tree if layout.split_named(name)}
    nested, alike = {name for name in tree if tree[name]}, _alike(tree, fewest=1 if named else 2)
    alike |= {name for name in nested if any(tree[other] <= tree[name] for other in alike)}  # it has more classes
    alike = alike if 2 * len(alike) > len(nested) else set()
    if alike and not listing.test_split and not {"train", "test"} & {*map(layout.split_in, alike | named)}:
        raise question(listing, alike, f", or to {OUTER_CLASSES!r} if they are the classes. Or give the path of one")
    # A folder of images beside other classes is a class, whatever its name.
    lone_train = [*map(layout.split_in, nested)] == ["train"] and nested <= named and len(tree) < 3
    are_splits = alike or named == tree.keys() or (named & nested and len(named) > 1) or lone_train
    return alike | named if are_splits else set()


def _alike(tree: Tree, fewest: int = 2) -> set[str]:
    """The folders of which at least half the contents recur in a sibling, or as one."""
    counts = Counter(name for outer, inner in tree.items() for name in inner or [layout.casefolded(outer)])
    shared = {name for name, count in counts.items() if count > 1}
    return {name for name, held in tree.items() if len(shared) >= fewest and 2 * len(held & shared) >= len(held) > 0}
