"""What a YOLO architecture may hold.

ultralytics evaluates an architecture's activation as Python, and calls whatever its layers name, including one that
downloads weights. So every architecture passes through this schema first, wherever it came from.
"""

from typing import Annotated, Literal

from pydantic import BaseModel, Field, field_validator

HEADS = {"Detect", "v10Detect"}
LAYERS = HEADS | {
    *("A2C2f", "AConv", "ADown", "Bottleneck", "BottleneckCSP", "C1", "C2", "C2PSA", "C2f", "C2fCIB", "C2fPSA", "C3"),
    *("C3Ghost", "C3TR", "C3k2", "C3x", "CBFuse", "CBLinear", "Concat", "Conv", "ConvTranspose", "DWConv", "ELAN1"),
    *("Focus", "GhostBottleneck", "GhostConv", "PSA", "RepC3", "RepNCSPELAN4", "SCDown", "SPP", "SPPELAN", "SPPF"),
    *("Silence", "nn.BatchNorm2d", "nn.ConvTranspose2d", "nn.Identity", "nn.MaxPool2d", "nn.Upsample", "nn.ZeroPad2d"),
}

Multiple = Annotated[float, Field(gt=0, le=4)]
Number = Annotated[int, Field(le=8192)]
Argument = (
    bool | Number | Annotated[float, Field(le=8192)] | list[Number] | Literal["nc", "None", "nearest", "bilinear"]
)
Layer = tuple[int | list[int], Annotated[int, Field(le=64)], str, list[Argument | None]]  # from, repeats, name, args


class Architecture(BaseModel):
    """The keys of an ultralytics model file that shape the network. Others, such as the file's path, are dropped."""

    nc: int = Field(gt=0, le=100_000)
    backbone: list[Layer] = Field(min_length=1, max_length=200)
    head: list[Layer] = Field(min_length=1, max_length=200)
    activation: str | None = Field(None, pattern=r"^(torch\.)?nn\.[A-Za-z0-9]+\([0-9.]*\)$")
    scale: str | None = None
    scales: dict[str, tuple[Multiple, Multiple, int]] | None = None
    depth_multiple: Multiple = 1
    width_multiple: Multiple = 1
    reg_max: int = Field(16, gt=0, le=256)
    end2end: bool | None = None

    @field_validator("backbone", "head")
    @classmethod
    def _known_layers(cls, layers: list[Layer]) -> list[Layer]:
        if unknown := {name for _, _, name, _ in layers} - LAYERS:
            raise ValueError(f"{', '.join(sorted(unknown))} is no layer of a YOLO box detector")
        return layers

    @field_validator("head")
    @classmethod
    def _ends_in_boxes(cls, layers: list[Layer]) -> list[Layer]:
        if layers[-1][2] not in HEADS:
            raise ValueError("the last layer must be Detect")
        return layers
