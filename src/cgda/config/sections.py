"""What the sections of params.yaml are built from. A key's default stands once, beside its meaning."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

Count = Annotated[int, Field(ge=1, le=10**8)]
Whole = Annotated[int, Field(ge=0, lt=2**31)]
Share = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0)]
Weight = Annotated[float, Field(ge=0)]
Side = Annotated[int, Field(ge=16, le=1024)]
Batch = Annotated[int, Field(ge=2, le=65536)]
Gamma = Literal["fence"] | Share
Listed = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [] if value is None else [value])
Names = Annotated[tuple[str, ...], Listed]


def key(default: Any, meaning: str) -> Any:
    return Field(default, description=meaning)


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)
