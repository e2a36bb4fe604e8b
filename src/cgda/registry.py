"""What can be chosen by name. A new one is a line here, or an entry point of another package."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from importlib.metadata import EntryPoint, entry_points
from typing import Any


class Registry(Mapping[str, Any]):
    """Imports an entry only when it is used, so that names can be checked without loading torch."""

    def __init__(self, group: str, built_in: dict[str, str]) -> None:
        self.group = group
        self.built_in = {name: EntryPoint(name, target, group) for name, target in built_in.items()}

    @cached_property
    def installed(self) -> dict[str, EntryPoint]:
        """Other packages' entries. None replaces one of ours."""
        return {entry.name: entry for entry in entry_points(group=self.group) if entry.name not in self.built_in}

    def __getitem__(self, name: str) -> Any:
        return (self.built_in.get(name) or self.installed[name]).load()

    def __contains__(self, name: object) -> bool:
        return name in self.built_in or name in self.installed

    def __iter__(self) -> Iterator[str]:
        return iter([*self.built_in, *sorted(self.installed)])

    def __len__(self) -> int:
        return len(self.built_in) + len(self.installed)

    def targets(self) -> dict[str, str]:
        """Each name's `module:attribute`."""
        return {name: entry.value for name, entry in (self.built_in | self.installed).items()}

    def check(self, name: str) -> str:
        if name not in self:
            raise ValueError(f"{name!r} is not one of {', '.join(self)}")
        return name


METHODS = Registry(
    "cgda.methods",
    {
        "supervised": "cgda.methods.supervised:Supervised",
        "mixup": "cgda.methods.mixup:MixUp",
        "mixmatch": "cgda.methods.mixmatch:MixMatch",
        "fixmatch": "cgda.methods.fixmatch:FixMatch",
        "freematch": "cgda.methods.freematch:FreeMatch",
    },
)
GENERATORS = Registry(
    "cgda.generators",
    {
        "dcgan": "cgda.generators.dcgan:DCGAN",
        "vae": "cgda.generators.vae:VAE",
        "vaegan": "cgda.generators.vaegan:VAEGAN",
        "vae_fitted": "cgda.generators.fitted:FittedVAE",
    },
)
KINDS_OF_FORMAT_1 = {"dcgan": "vaegan", "vae": "vae_fitted"}  # what those two names stood for
BACKBONES = Registry(
    "cgda.backbones",
    {
        "small": "cgda.training.backbones:small",
        "vgg16_bn": "cgda.training.backbones:vgg16_bn",
        "wide_resnet50_2": "cgda.training.backbones:wide_resnet50_2",
    },
)
READERS = Registry(
    "cgda.readers",
    {
        "coco": "cgda.data.readers.coco:read",
        "voc": "cgda.data.readers.voc:read",
        "yolo": "cgda.data.readers.yolo:read",
        "csv": "cgda.data.readers.table:read",
        "solar": "cgda.data.readers.solar:read",
        "folders": "cgda.data.readers.class_folders:read",
    },
)
