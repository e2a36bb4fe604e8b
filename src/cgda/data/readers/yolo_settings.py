"""The files beside YOLO labels: ultralytics' data.yaml, and Darknet's list of class names."""

import re
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError, events

from cgda.data import layout, limits
from cgda.data.files import read_bytes, read_text
from cgda.data.readers.records import Listing
from cgda.errors import CgdaError

LOOKS_LIKE_SETTINGS = re.compile(rb"""\b(names|nc)["']?\s*:""")
NAME_LISTS = (".names", ".labels", "/classes.txt", "/labels.txt", "/names.txt")


def read_settings(listing: Listing) -> dict[str, dict[str, Any]]:
    """The content of each data.yaml, with every value as text. Nothing in it is run or fetched."""
    documents = {file: _load(listing.root / file) for file in listing.holding(LOOKS_LIKE_SETTINGS, ".yaml", ".yml")}
    return {file: document for file, document in documents.items() if isinstance(document, dict)}


def is_name_list(file: str) -> bool:
    return f"/{file.lower()}".endswith(NAME_LISTS)


def class_names(listing: Listing, settings: dict[str, dict[str, Any]]) -> dict[str, dict[int, str]]:
    """Class names by id, for each file that gives them."""
    found = {file: _names(doc["names"], listing.root / file) for file, doc in settings.items() if "names" in doc}
    if listing.chosen not in found:
        for file in filter(is_name_list, listing.files):
            found[file] = dict(enumerate(read_text(listing.root / file, limits.LABEL_BYTES).strip().splitlines()))
    return {file: {key: name.strip() for key, name in names.items()} for file, names in found.items() if names}


def nearest_names(names: dict[str, dict[int, str]], root: Path) -> Callable[[tuple[str, ...]], dict[int, str] | None]:
    """A look-up of the class names nearest to a label file's route."""
    under = defaultdict(list)
    for file in sorted(names, key=lambda file: file.count("/")):
        for depth in range(len(route := layout.route(file)) + 1):
            under[route[:depth]].append(file)

    @cache
    def nearest(route: tuple[str, ...]) -> dict[int, str] | None:
        if route not in under:
            return nearest(route[:-1]) if route else None
        first, *others = under[route]
        for other in others:
            if other.count("/") == first.count("/") and names[other] != names[first]:
                raise CgdaError(f"{root}: {first} and {other} name different classes. Give the path of the right one.")
        return names[first]

    return nearest


def _names(names: object, path: Path) -> dict[int, str]:
    pairs = dict(enumerate(names)) if isinstance(names, list) else names
    if not isinstance(pairs, dict) or not all(
        isinstance(key, int | str) and re.fullmatch(r"\d{1,9}", str(key)) and isinstance(name, str)
        for key, name in pairs.items()
    ):
        raise CgdaError(f"{path}: 'names' must list the classes, as in names: [car, bicycle].")
    return {int(key): name for key, name in pairs.items()}


def _load(path: Path) -> object:
    data = read_bytes(path, limits.YAML_BYTES)
    depth = aliases = 0
    try:
        for event in YAML(typ="base").parse(data):
            depth += isinstance(event, events.CollectionStartEvent) - isinstance(event, events.CollectionEndEvent)
            aliases += isinstance(event, events.AliasEvent)
            if depth > limits.NESTING or aliases > limits.YAML_ALIASES:
                raise YAMLError(f"it has over {limits.NESTING} levels or {limits.YAML_ALIASES} aliases")
        return YAML(typ="base").load(data)
    except (YAMLError, ValueError, TypeError, AssertionError, OverflowError) as error:  # ruamel lets these through
        raise CgdaError(f"{path}: is not valid YAML ({' '.join(str(error).split())[:300]}). Correct it.") from error
