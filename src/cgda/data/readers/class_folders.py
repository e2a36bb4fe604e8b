"""A folder for each class, on its own or under train, val and test."""

from collections import defaultdict

from cgda.data import layout
from cgda.data.readers.records import Box, Record, Source


def read(source: Source) -> list[Record]:
    routes = _routes(source.images)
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
    return _with_plain_splits(routes)


def _with_plain_splits(routes: dict[str, list[str]]) -> dict[str, list[str]]:
    """seg_train/ beside seg_test/ are splits, if no other folder has classes. A flat seg_pred/ is then no class."""
    splits = {route[0]: layout.split_in_words(route[0]) for route in routes.values() if route}
    deep = {splits[route[0]] for route in routes.values() if len(route) > 1}
    unusual = any(split and not layout.split_named(name) for name, split in splits.items())
    if not (unusual and "train" in deep and all(deep) and {"val", "test"} & {*splits.values()}):
        return routes
    return {folder: [splits[route[0]], *route[1:]] for folder, route in routes.items() if route and splits[route[0]]}


def _place(route: list[str], train_is_class: bool) -> tuple[str, str]:
    """The split and the class of a folder, which may come in either order."""
    first, second = [*route, "", ""][:2]
    split = layout.split_named(first)
    if split and not (train_is_class and first.lower() == "train"):
        return split, second
    return layout.split_named(second), first


def _note_swapped_levels(source: Source, routes: dict[str, list[str]]) -> None:
    parents = defaultdict(set)
    for route in routes.values():
        names = [name for name in route if not layout.split_named(name)]
        if len(names) > 1:
            parents[names[1]].add(names[0])
    if repeated := sorted(name for name in parents if len(parents[name]) > 1):
        outer = min(parents[repeated[0]])
        source.note(".", f"the outer folders, such as {outer!r}, are read as the classes, not {repeated[0]!r} inside.")
