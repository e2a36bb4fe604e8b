"""A folder for each class, on its own or under train, val and test."""

from collections import defaultdict

from cgda.data import layout
from cgda.data.readers.records import Box, Record, Survey


def read(source: Survey) -> list[Record]:
    routes = _with_plain_splits(source, _routes(source.images))
    # "train" is also a vehicle: it is a class when it holds images itself, beside other classes.
    outermost = {route[0] for route in routes.values() if route}
    train_is_class = not all(map(layout.split_named, outermost)) and not any(
        len(route) > 1 and layout.split_named(route[0]) for route in routes.values()
    )
    places = {folder: _place(route, train_is_class) for folder, route in routes.items()}
    records = []
    for image in source.images:
        split, label = places.get(image.rpartition("/")[0]) or (layout.split_of_folder(image), "")
        boxes = [Box(label, name="label")] if label else None
        records.append(Record(image, [image], boxes, split=split))
    if not any(record.boxes for record in records):
        return []
    _note_swapped_levels(source, routes)
    return records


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
    routes = {folder: route[depth:] for folder, route in labelled.items()}
    # Windows unpacks train.zip into train/train/, where the inner folder is no class.
    branching = {route[0] for route in routes.values() if len(route) > 1 and route[1] != route[0]}
    for route in routes.values():
        if len(route) > 1 and route[0] not in branching:
            del route[0]
    return routes


def _with_plain_splits(source: Survey, routes: dict[str, list[str]]) -> dict[str, list[str]]:
    """seg_train/ and seg_test/ are splits, since only that word tells them apart. seg_pred/ is then no class."""
    outermost = {route[0] for route in routes.values() if route}
    splits = {name: split for name in outermost if (split := layout.split_in_words(name))}
    rests = {tuple(word for word in layout.words(name) if word not in layout.SPLIT_WORDS) for name in splits}
    inner = {route[1] for route in routes.values() if len(route) > 1 and splits.get(route[0]) == "train"}
    holds_classes = inner and len({*map(layout.split_named, inner)} - {""}) < 2
    if not holds_classes or len(rests) > 1 or len({*splits.values()}) < 2 or all(map(layout.split_named, splits)):
        return routes
    for name in sorted(outermost - splits.keys()):
        source.note(name, "lies beside the split folders, so its images are read as unlabelled.")
    plain = {}
    for folder, route in routes.items():
        if route and route[0] in splits:
            split = splits[route[0]]
            repeated = len(route) > 2 and layout.split_named(route[1]) == split
            plain[folder] = [split, *route[2 if repeated else 1 :]]
    return plain


def _place(route: list[str], train_is_class: bool) -> tuple[str, str]:
    """The split and the class of a folder, which may come in either order."""
    first, second = [*route, "", ""][:2]
    split = layout.split_named(first)
    if split and not (train_is_class and first.lower() == "train"):
        return split, second
    return layout.split_named(second), first


def _note_swapped_levels(source: Survey, routes: dict[str, list[str]]) -> None:
    parents = defaultdict(set)
    for route in routes.values():
        names = [name for name in route if not layout.split_named(name)]
        if len(names) > 1:
            parents[names[1]].add(names[0])
    if repeated := sorted(name for name in parents if len(parents[name]) > 1):
        outer = min(parents[repeated[0]])
        source.note(".", f"the outer folders, such as {outer!r}, are read as the classes, not {repeated[0]!r} inside.")
