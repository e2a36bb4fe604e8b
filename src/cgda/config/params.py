"""Reading, checking and writing params.yaml."""

import difflib
import io
import re
from collections.abc import Iterator, Mapping, MutableMapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.events import AliasEvent, CollectionEndEvent, CollectionStartEvent
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from cgda.config.schema import Config
from cgda.errors import CgdaError
from cgda.storage import write_text

MAX_BYTES, MAX_DEPTH = 1_000_000, 16
# These hold users' names, which stay as typed: the class 01 is not the class 1, and `true` is a name too.
TEXT_KEYS = re.compile(r"data\.|folds\.[^.]+\.|source\.(location|revision|folder)$|split\.file$")
TEXT_TAG, NULL_TAG = "tag:yaml.org,2002:str", "tag:yaml.org,2002:null"


def load(path: Path, changes: Mapping[str, Any] | None = None) -> Config:
    document = read_document(path)
    assign(document, changes or {})
    return validate(document, str(path))


def validate(values: Any, origin: str) -> Config:
    try:
        return Config.model_validate(values)
    except ValidationError as error:
        faults = dict(_explain(fault["loc"], fault["type"], fault["msg"]) for fault in error.errors())
        raise CgdaError("\n".join(f"{origin}: {name}: {text}" for name, text in faults.items())) from None


def assign(values: MutableMapping[str, Any], changes: Mapping[str, Any]) -> None:
    """Set dotted keys in nested mappings."""
    for dotted, value in changes.items():
        *sections, last = dotted.split(".")
        target = values
        for section in sections:
            target = target.setdefault(section, {})
            if not isinstance(target, MutableMapping):
                raise CgdaError(f"{dotted}: {section} is a value, not a section. Set {section} itself.")
        if isinstance(target, CommentedMap) and last in target.ca.items:
            target.ca.items[last][3] = None  # comments above a list's first item would come before the new value
        target[last] = value


def configure(*changes: Mapping[str, Any], origin: str = "--set") -> Config:
    """The defaults with each set of dotted changes applied in turn."""
    values = Config().model_dump(mode="json")
    for change in changes:
        assign(values, change)
    return validate(values, origin)


def parse_settings(settings: Sequence[str]) -> dict[str, Any]:
    """KEY=VALUE texts as a mapping, each value read as YAML."""
    changes = {}
    for setting in settings:
        name, equals, text = setting.partition("=")
        if not equals:
            raise CgdaError(f"--set {setting}: write KEY=VALUE, such as train.steps=300.")
        changes[name.strip()] = _parse(text.encode(), f"--set {name}", name.strip())
    return changes


def update(path: Path, changes: Mapping[str, Any]) -> None:
    """Change keys in the file, keeping its comments. A bad change leaves it as it was."""
    document = read_document(path)
    assign(document, {name: _on_one_line(value) for name, value in changes.items()})
    config, text = validate(document, "--set"), _dump(document, YAML())
    # ruamel.yaml can misplace comments and garble what follows, so the text is read back first.
    with suppress(CgdaError):
        if validate(_as_document(text.encode(), str(path)), "--set") == config:
            return write_text(path, text)
    raise CgdaError(f"--set cannot rewrite {', '.join(changes)} as it is laid out in {path}. Edit the file instead.")


def _on_one_line(value: Any) -> Any:
    if not isinstance(value, list | tuple | dict):
        return value
    flowing = CommentedMap(value) if isinstance(value, dict) else CommentedSeq(value)
    flowing.fa.set_flow_style()
    return flowing


def render(config: Config) -> str:
    """The text of a params.yaml, each key with its meaning."""
    lines = []
    for name, value in config.model_dump(mode="json").items():
        section, meaning = getattr(config, name), Config.model_fields[name].description
        if isinstance(section, BaseModel):
            fields = type(section).model_fields
            lines += ["", f"# {meaning}", f"{name}:"]
            lines += [f"  {flow_line(key, item):<30}  # {fields[key].description}" for key, item in value.items()]
        elif isinstance(section, dict):
            lines += ["", f"# {meaning}", f"{name}:", *(f"  {flow_line(key, item)}" for key, item in value.items())]
        else:
            lines.append(f"{flow_line(name, value)}  # {meaning}")
    return "\n".join(lines) + "\n"


def flatten(values: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Each dotted key with its value. Mappings inside a section stay whole, since their keys are users' names."""
    for name, value in values.items():
        if isinstance(value, Mapping):
            yield from ((f"{name}.{key}", item) for key, item in value.items())
        else:
            yield name, value


def flow_line(name: str, value: Any) -> str:
    flow = YAML(typ="safe", pure=True)
    flow.default_flow_style, flow.sort_base_mapping_type_on_output = True, False  # type: ignore[assignment]
    return _dump({name: value}, flow).strip()[1:-1]


def _dump(document: Any, yaml: YAML) -> str:
    yaml.width = 10**6
    text = io.StringIO()
    yaml.dump(document, text)
    return text.getvalue()


def read_document(path: Path) -> Any:
    if not path.is_file():
        raise CgdaError(f"{path} does not exist, so this is not a workspace. Make one with `cgda init DIR`.")
    with path.open("rb") as file:
        return _as_document(file.read(MAX_BYTES + 1), str(path))


def _as_document(content: bytes, origin: str) -> Any:
    document = _parse(content, origin)
    if not isinstance(document, MutableMapping):
        raise CgdaError(f"{origin} must hold `key: value` lines. `cgda init DIR` writes a fresh one.")
    for name in [name for name, value in document.items() if value is None]:
        del document[name]  # a section whose every key was deleted
    return document


def _parse(content: bytes, origin: str, key: str = "") -> Any:
    """The value of `key`, or else of a whole file."""
    if len(content) > MAX_BYTES:
        raise CgdaError(f"{origin} is larger than the limit of {MAX_BYTES:,} bytes.")
    try:
        depth = 0
        for event in YAML(typ="safe").parse(content):
            depth += isinstance(event, CollectionStartEvent) - isinstance(event, CollectionEndEvent)
            if depth > MAX_DEPTH or isinstance(event, AliasEvent) or getattr(event, "tag", None):
                raise ValueError(f"aliases, tags and more than {MAX_DEPTH} levels of nesting are not accepted")
        yaml = YAML()
        node = yaml.compose(content)
        return node and yaml.constructor.construct_document(_with_names_as_text(node, key))
    except (YAMLError, ValueError, TypeError, AssertionError) as error:
        raise CgdaError(f"{origin} is not YAML that cgda can read: {error}") from None


def _with_names_as_text(node: Node, key: str, is_name: bool = False) -> Node:
    holds_names = bool(TEXT_KEYS.match(key))
    if isinstance(node, ScalarNode):
        if holds_names and (is_name or node.tag != NULL_TAG):
            node.tag = TEXT_TAG
    elif isinstance(node, MappingNode):
        for name, value in node.value:
            _with_names_as_text(name, key, is_name=True)
            _with_names_as_text(value, f"{key}.{name.value}".removeprefix("."))
    else:
        for item in node.value:
            _with_names_as_text(item, key, is_name=True)
    return node


def _explain(location: Sequence[int | str], kind: str, message: str) -> tuple[str, str]:
    known = [*Config.model_fields, *dict(flatten(Config().model_dump()))]
    dotted = ".".join(map(str, location))
    if kind == "extra_forbidden":
        return dotted, f"unknown key. Did you mean {difflib.get_close_matches(dotted, known, 1, 0)[0]}?"
    # Pydantic appends a union's branch to the key, which means nothing to a user.
    name = next((key for key in known if "." in key and dotted.startswith(f"{key}.")), dotted)
    section, _, field = name.partition(".")
    described = getattr(getattr(Config.model_fields.get(section), "annotation", None), "model_fields", {}).get(field)
    return name, message.removeprefix("Value error, ") + (f" ({described.description})" if described else "")
