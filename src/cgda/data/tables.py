"""Read CSV files as spreadsheets save them, and write ones that spreadsheets open safely."""

import csv
import io
import math
import re
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path

import pandas as pd
from pandas.api.types import is_numeric_dtype

from cgda.data import limits
from cgda.data.files import decoded
from cgda.errors import CgdaError
from cgda.storage import replacing

Spellings = Mapping[str, Sequence[str]]

SEPARATORS = ",;\t|"
HEADER_WITHIN_LINES = 50
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
# Patterns for headers in lower case without punctuation. Of two in one file, the earlier pattern wins, then the longer.
IMAGE_SPELLINGS = {
    "image": ("image", "(image|img|file)?paths?", "file(name)?s?", "(image|img)(name|file)?", "frame", "imageid")
}
CORNER_SPELLINGS = {
    "xmin": ("xmin", "x1", "left", "xtl"),
    "ymin": ("ymin", "y1", "top", "ytl"),
    "xmax": ("xmax", "x2", "right", "xbr"),
    "ymax": ("ymax", "y2", "bottom", "ybr"),
}
CONFIDENCE_SPELLINGS = {"confidence": ("confidence", "conf", "score", "probability", "detectorconfidence")}


class MissingColumnsError(CgdaError):
    """The file is a table of something else."""


def read_table(path: Path, spellings: Spellings, required: Sequence[str]) -> pd.DataFrame:
    """Every cell as stripped text, indexed by line number. Columns found in `spellings` take their key's name."""
    text, encoding = decoded(path, limits.TABLE_BYTES)
    separator, skipped = _find_header(text, spellings, required, path)
    lines = islice(io.StringIO(text, newline=None), skipped, None)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    rows = {}
    line = skipped + 1
    try:
        header = _cells(next(reader))
        line += reader.line_num
        for cells in map(_cells, reader):
            if any(cells[len(header) :]):
                raise csv.Error(f"{len(cells)} cells under {len(header)} headings")
            if any(cells) and cells != header:
                rows[line] = cells[: len(header)] + [""] * (len(header) - len(cells))
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        remedy = f"Close every quote, and put quotes around cells that hold {separator!r}"
        raise CgdaError(f"{path}: line {line}: {error}. {remedy}.") from error
    names = _column_names(header, spellings)
    if twice := [name for name in spellings if names.count(name) > 1]:
        raise CgdaError(f"{path}: has two {twice[0]} columns. Remove or rename one.")
    table = pd.DataFrame(list(rows.values()), index=list(rows), columns=names, dtype=object)
    table.attrs["encoding"] = encoding
    return table.loc[:, ~table.columns.duplicated() & (table.columns != "")]


def numbers(cells: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Text cells as floats, NaN where there is no finite number. Decimal commas are read, but never guessed."""
    texts = cells.to_numpy().ravel().tolist()
    marks = {mark for text in texts if (mark := _decimal_mark(text))} if any("," in text for text in texts) else {"."}
    values = []
    for position, text in enumerate(texts):
        mark = _decimal_mark(text) if marks != {"."} or "," in text else "."
        if not mark and len(marks) != 1 and re.search(r"\d[.,]\d", text):
            raise CgdaError(
                f"{path}: line {cells.index[position // cells.shape[1]]}: {text!r} may have a decimal or a thousands "
                "separator. Save the numbers without thousands separators and with decimal points."
            )
        values.append(_number(text, mark or min(marks, default=".")))
    return pd.DataFrame(pd.Series(values, dtype=float).to_numpy().reshape(cells.shape), cells.index, cells.columns)


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write `table` whole or not at all. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    safe = table.apply(lambda column: column if is_numeric_dtype(column) else column.map(_as_text))
    with replacing(path) as partial:
        safe.rename(columns=_as_text).to_csv(partial, index=False, lineterminator="\n")


def _as_text(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip("' ").startswith(FORMULA_STARTS) else cell


def _cells(row: list[str]) -> list[str]:
    """Stripped cells, without the apostrophe that `write_csv` adds."""
    return [(cell[1:] if cell[:1] == "'" and _as_text(cell) != cell else cell).strip() for cell in row]


def _find_header(text: str, spellings: Spellings, required: Sequence[str], path: Path) -> tuple[str, int]:
    """The separator that shows the required columns, and the number of lines above them."""
    missing = list(required)
    for skipped, line in enumerate(islice(io.StringIO(text[: limits.MEGABYTE], newline=None), HEADER_WITHIN_LINES)):
        for separator in sorted(SEPARATORS, key=line.count, reverse=True):
            header = next(csv.reader([line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True))
            names = _column_names(header, spellings)
            missing = min(missing, [name for name in required if name not in names], key=len)
            if not missing:
                return separator, skipped
    raise MissingColumnsError(f"{path}: has no column {', '.join(missing)}. Its header needs: {', '.join(required)}.")


def _column_names(header: list[str], spellings: Spellings) -> list[str]:
    plain = [re.sub(r"\(.*?\)|[\W_]", "", cell[:200].casefold()) for cell in header]
    longest = sorted(plain, key=len, reverse=True)
    chosen = {
        next((word for pattern in patterns for word in longest if re.fullmatch(pattern, word)), None): name
        for name, patterns in spellings.items()
    }
    return [chosen.get(word, cell) for word, cell in zip(plain, header, strict=True)]


def _decimal_mark(text: str) -> str:
    """The decimal mark that `text` proves, or "": 12 has none, and 1,234 could be either."""
    if re.fullmatch(r"[-+]?[1-9]\d{0,2}[.,]\d{3}", text):
        return ""
    match = re.search(r"([.,])\d+(?:[eE][-+]?\d+|\s?%)?$", text)
    return match[1] if match else ""


def _number(text: str, decimal_mark: str) -> float:
    thousands = "." if decimal_mark == "," else ","
    plain = re.sub(rf"(?<=\d)[{thousands}\s'’](?=\d{{3}}(?!\d))", "", text).replace(decimal_mark, ".").replace("−", "-")
    try:
        value = float(plain[:-1]) / 100 if plain.endswith("%") else float(plain)
    except ValueError:
        return math.nan
    return value if math.isfinite(value) else math.nan
