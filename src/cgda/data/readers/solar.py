"""InfraredSolarModules as its authors' zip holds it: images/, and a class for each in module_metadata.json."""

import json
import re

from pydantic import BaseModel, TypeAdapter

from cgda.data import limits
from cgda.data.files import read_bytes
from cgda.data.readers.records import Annotation, Box, Listing
from cgda.errors import CgdaError, brief

LOOKS_LIKE_SOLAR = re.compile(rb'"anomaly_class"\s*:\s*"')


class Module(BaseModel):
    image_filepath: str
    anomaly_class: str


def read(listing: Listing) -> list[Annotation]:
    return [
        Annotation(file, [module.image_filepath], [Box(module.anomaly_class, name="label")])
        for file in listing.holding(LOOKS_LIKE_SOLAR, "module_metadata.json")
        for module in _modules(listing, file).values()
    ]


def _modules(listing: Listing, file: str) -> dict[str, Module]:
    path = listing.root / file
    try:
        return TypeAdapter(dict[str, Module]).validate_python(json.loads(read_bytes(path, limits.TABLE_BYTES)))
    except (ValueError, RecursionError) as error:
        raise CgdaError(f"{path}: is not InfraredSolarModules' list ({brief(error)}). Unpack the zip again.") from None
