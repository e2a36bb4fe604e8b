"""What a delivered model's folder records of its training data, so that it can be scored fairly on other data."""

from pathlib import Path
from typing import Self

from pydantic import BaseModel, ValidationError

from cgda.errors import CgdaError
from cgda.storage import read_versioned, write_versioned

FILE = "provenance.json"


class Provenance(BaseModel):
    classes: dict[str, tuple[str, ...]] = {}  # data.classes
    exclude: tuple[str, ...] = ()  # data.exclude
    digests: list[str] = []  # of the images whose labels trained or tuned the model

    def save(self, model: Path) -> None:
        write_versioned(model / FILE, self.model_dump())

    @classmethod
    def load(cls, model: Path) -> Self:
        """Empty for a model that came without one."""
        try:
            return cls.model_validate(read_versioned(model / FILE) if (model / FILE).exists() else {})
        except ValidationError:
            raise CgdaError(f"{model / FILE} is damaged. Copy the whole folder again.") from None
