"""Pretrained weights for timm backbones, from a file or a model hub."""

import re
from pathlib import Path

from torch import Tensor

from cgda.data.pools import CropSpec
from cgda.errors import CgdaError
from cgda.training.backbones import timm_backbone

WEIGHT_FILES = (".safetensors", ".pt", ".pth", ".bin")


def pretrained_body(backbone: str, weights: str, spec: CropSpec) -> dict[str, Tensor]:
    """The backbone's state, with its first layer and position grid adapted to the crops."""
    file = locate_weights(weights)
    try:
        # timm reads .pt files with torch's restricted unpickler.
        overlay = {"file": str(file), "custom_load": False}
        body = timm_backbone(backbone, spec.channels, spec.size, pretrained=True, pretrained_cfg_overlay=overlay)
    except MemoryError:
        raise
    except Exception as error:
        cause = str(error).splitlines()[0][:200] if str(error) else type(error).__name__
        raise CgdaError(f"{weights} does not hold plain weights of the timm backbone {backbone}: {cause}") from None
    return body.state_dict()


def locate_weights(weights: str) -> Path:
    """The file itself, or a hub name's file, which is downloaded once."""
    if (file := Path(weights).expanduser()).is_file():
        return file
    if weights.lower().endswith(WEIGHT_FILES) or not re.fullmatch(r"[\w-]+/[\w.-]+", weights):
        raise CgdaError(f"The weights file {weights} does not exist. Give a file, a hub name or null.")
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if isinstance(cached := try_to_load_from_cache(weights, "model.safetensors"), str):
        return Path(cached)
    try:
        return Path(hf_hub_download(weights, "model.safetensors"))
    except Exception as error:
        raise CgdaError(
            f"Could not download {weights} from huggingface.co ({type(error).__name__}). "
            "Set the weights key to a local file, or to null to train from scratch."
        ) from None
