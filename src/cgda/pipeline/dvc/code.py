"""A hash of the code that a function can reach, found without importing it.

It covers the top-level definitions that the function names, those that they name, and so on. Comments, docstrings
and layout are no part of it. Of the arms and the registries, it covers only the rows that are mentioned.
"""

import ast
import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from importlib.util import find_spec, resolve_name
from pathlib import Path

from cgda import registry
from cgda.experiment.arms import ARMS
from cgda.storage import digest

Symbol = tuple[str, str]  # a module, and a name in it; "" for its other statements and "*" for all of it
# These change no result. The parameters reach a stage as values, which its plan holds.
BYSTANDERS = (
    "cgda.config",
    "cgda.progress",
    "cgda.pipeline.dvc",
    "cgda.pipeline.tracking",
    "cgda.pipeline.ray.cluster",
)


@dataclass
class Piece:
    """A definition or a table's row: its text, the symbols that it uses, and the strings that it mentions."""

    text: str = ""
    uses: set[Symbol] = field(default_factory=set)
    strings: set[str] = field(default_factory=set)


def code_hash(function: Symbol, mentioned: Iterable[str] = ()) -> str:
    reached: dict[Symbol, Piece] = {}
    strings, wanted, tables = set(mentioned), {function}, _tables()
    while wanted:
        for symbol in wanted:
            reached[symbol] = piece = _piece(symbol)
            strings |= piece.strings
        rows = {
            (module, f"{name}[{row}]")
            for module, name in tables.keys() & reached.keys()
            for row in tables[module, name]
            if row in strings or name == "READERS"  # which are all tried
        }
        wanted = rows.union(*(reached[symbol].uses for symbol in wanted)) - reached.keys()
    return digest(sorted((symbol, piece.text) for symbol, piece in reached.items() if piece.text))


def functions_in(package: str) -> dict[str, Symbol]:
    """The functions that a package's modules define, by name."""
    modules = [f"{package}.{file.stem}" for file in sorted(_file(package).parent.glob("[!_]*.py"))]  # type: ignore[union-attr]
    return {
        name: (module, name)
        for module in modules
        for name, nodes in _statements(module).items()
        if isinstance(nodes[0], ast.FunctionDef)
    }


@cache
def _tables() -> dict[Symbol, dict[str, Piece]]:
    arms = {name: Piece(repr(arm), {("cgda.experiment.arms", "Arm")}, {arm.method}) for name, arm in ARMS.items()}
    tables = {("cgda.experiment.arms", "ARMS"): arms}
    for name, table in vars(registry).items():
        if isinstance(table, registry.Registry):
            targets = {row: target.partition(":") for row, target in table.targets().items()}
            rows = {row: Piece(f"{at}:{it}", {(at, it.partition(".")[0])}) for row, (at, _, it) in targets.items()}
            tables["cgda.registry", name] = rows
    return tables


@cache
def _packages() -> set[str]:
    """cgda, and the packages that extend it."""
    return {module.partition(".")[0] for rows in _tables().values() for row in rows.values() for module, _ in row.uses}


@cache
def _piece(symbol: Symbol) -> Piece:
    module, name = symbol
    table, _, row = name.removesuffix("]").partition("[")
    if (module, table) in _tables():
        return _tables()[module, table][row] if row else Piece()
    name, _, attribute = name.partition(".")
    if _is_submodule(module, name):
        return Piece(uses={(f"{module}.{name}", attribute or "*")})
    if module == "cgda" or module.startswith(BYSTANDERS) or not (file := _file(module)):
        return Piece()
    statements, package = _statements(module), module if file.stem == "__init__" else module.rpartition(".")[0]
    if name == "*":
        return Piece(uses={(module, each) for each in statements})
    nodes = statements.get(name, [])
    text = "".join(map(ast.unparse, nodes)).encode()
    if not name:
        text += b"".join(template.read_bytes() for template in sorted(file.parent.glob("templates/*")))
    piece = Piece(hashlib.sha256(text).hexdigest() if text else "", {(module, "")})
    parts = [part for statement in nodes for part in ast.walk(statement)]
    attributes = {id(part.value): f".{part.attr}" for part in parts if isinstance(part, ast.Attribute)}
    for part in parts:
        if isinstance(part, ast.Name) and part.id in statements:
            is_import = isinstance(statements[part.id][0], ast.ImportFrom)  # perhaps of a module, used only in part
            piece.uses.add((module, part.id + (attributes.get(id(part), "") if is_import else "")))
        elif isinstance(part, ast.Constant) and isinstance(part.value, str):
            piece.strings.add(part.value)
        elif isinstance(part, ast.Import | ast.ImportFrom):
            for origin, imported in _imported(part, package):
                narrowed = attribute and _is_submodule(origin, imported)
                piece.uses.add((origin, f"{imported}.{attribute}" if narrowed else imported))
    return piece


def _is_submodule(package: str, name: str) -> bool:
    """A package may also give a module's name to something else, such as that module's function."""
    if not (name and _file(f"{package}.{name}")):
        return False
    binding = _statements(package).get(name, [None])[0]
    return binding is None or (isinstance(binding, ast.ImportFrom) and binding.module in (package, None))


def _imported(node: ast.Import | ast.ImportFrom, package: str) -> Iterator[Symbol]:
    for alias in node.names:
        if isinstance(node, ast.Import):
            yield alias.name, "*"
        else:
            yield resolve_name("." * node.level + (node.module or ""), package), alias.name


@cache
def _statements(module: str) -> dict[str, list[ast.stmt]]:
    """The module's statements by the name that they bind, without docstrings or imports for type checking."""
    tree, statements = ast.parse(_file(module).read_bytes()), dict[str, list[ast.stmt]]()  # type: ignore[union-attr]
    for statement in _without_docstrings(tree.body):
        if isinstance(statement, ast.If) and ast.unparse(statement.test) == "TYPE_CHECKING":
            continue
        for name, node in _bindings(statement):
            statements.setdefault(name, []).append(node)
    return statements


def _bindings(statement: ast.stmt) -> list[tuple[str, ast.stmt]]:
    match statement:
        case ast.FunctionDef(name=name) | ast.ClassDef(name=name) | ast.AnnAssign(target=ast.Name(id=name)):
            return [(name, statement)]
        case ast.Assign(targets=[ast.Name(id=name)]):
            return [(name, statement)]
        case ast.Import(names=aliases):
            return [(alias.asname or alias.name.partition(".")[0], ast.Import([alias])) for alias in aliases]
        case ast.ImportFrom(module=origin, names=aliases, level=level) if aliases[0].name != "*":
            return [(alias.asname or alias.name, ast.ImportFrom(origin, [alias], level)) for alias in aliases]
    return [("", statement)]


def _without_docstrings(body: list[ast.stmt]) -> list[ast.stmt]:
    for node in body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            node.body = _without_docstrings(node.body)
    return [node for node in body if not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))]


@cache
def _file(module: str) -> Path | None:
    package, *parts = module.split(".")
    if package not in _packages() or not (spec := find_spec(package)) or not spec.origin:
        return None
    if not parts:
        return Path(spec.origin)
    path = Path(spec.origin).parent.joinpath(*parts)
    return next((file for file in (path / "__init__.py", path.with_suffix(".py")) if file.is_file()), None)
