"""What a weights key names: a file, or a repository of the hub."""

import re
from pathlib import Path

WEIGHT_FILES = (".safetensors", ".pt", ".pth", ".bin")


def is_hub_name(weights: str) -> bool:
    named = re.fullmatch(r"[\w-]+/[\w.-]+(@\w+)?", weights) and not weights.lower().endswith(WEIGHT_FILES)
    return bool(named) and not Path(weights).expanduser().is_file()


def timm_name(weights: str) -> str:
    """The model that a hub name or a file is named after, such as convnext_tiny.in12k_ft_in1k."""
    path = Path(weights.partition("@")[0])
    return path.stem if path.suffix.lower() in WEIGHT_FILES else path.name
