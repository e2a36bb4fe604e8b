"""The table of keys in docs/parameters.md, from the schema. `make docs` rewrites it."""

import sys
from pathlib import Path

from pydantic import BaseModel

from cgda.config.params import flow_line
from cgda.config.schema import Config

HEADING = "| Key | Default | Meaning |\n|---|---|---|\n"


def key_table() -> str:
    rows = []
    for name, field in Config.model_fields.items():
        nested = isinstance(field.default, BaseModel)
        section, prefix = (field.default, f"{name}.") if nested else (Config(), "")
        for key, value in section.model_dump(mode="json", include=None if nested else {name}).items():
            meaning = type(section).model_fields[key].description or ""
            default = flow_line(key, value).removeprefix(f"{key}: ")
            rows.append(f"| `{prefix}{key}` | `{default}` | {meaning.replace('<', '&lt;')} |\n")
    return HEADING + "".join(rows)


if __name__ == "__main__":
    page = Path(sys.argv[1])
    page.write_text(page.read_text(encoding="utf-8").partition(HEADING)[0] + key_table(), encoding="utf-8")
