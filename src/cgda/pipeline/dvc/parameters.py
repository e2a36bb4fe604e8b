"""The parameters that a run has, and the part of them that a stage sees."""

import json
import os
from collections.abc import Iterable
from typing import Any, TypeVar

from pydantic import BaseModel

from cgda.config import params
from cgda.config.schema import Config
from cgda.pipeline.layout import PARAMS

Model = TypeVar("Model", bound=BaseModel)
OVERRIDES = "CGDA_OVERRIDES"  # changes that hold for one run, as JSON
# Every stage sees these. They say where to find things and how to compute, and change no stage's own result.
SEEN_BY_ALL = ("compile", "graphs", "deliver", "ray", "tracking", "data.path", "data.unlabelled")


def current_config() -> Config:
    return params.load(PARAMS, json.loads(os.environ.get(OVERRIDES, "{}")))


def values_of(config: Config, keys: Iterable[str]) -> dict[str, Any]:
    """The value of each key or section, as JSON holds it."""
    values = config.model_dump(mode="json")
    values |= dict(params.flatten(values))
    return {key: values[key] for key in keys}


def restricted(model: Model, keys: Iterable[str]) -> Model:
    """A copy in which reading any other key is an error, so that no result can depend on an undeclared one."""
    keys, copy = set(keys), model.model_copy()
    for name in type(model).model_fields.keys() - keys:
        if inner := [key.removeprefix(f"{name}.") for key in keys if key.startswith(f"{name}.")]:
            vars(copy)[name] = restricted(getattr(model, name), inner)
        else:
            del vars(copy)[name]
    return copy
