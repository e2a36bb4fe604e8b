"""Pretrained weights for timm backbones, from a file or a model hub."""

from pathlib import Path

import torch
from torch import Tensor

from cgda.data.pools import CropSpec
from cgda.errors import CgdaError
from cgda.training.backbones import timm_backbone
from cgda.training.encoders import Encoder, EncoderSpec
from cgda.training.paper_weights import in_our_layout
from cgda.training.weight_names import is_hub_name, timm_name

# The defaults, all under Apache 2.0, at the commits that were measured. Another name may end in @COMMIT.
REVISIONS = {
    "timm/convnext_atto.d2_in1k": "435c0a8d02d5b872e90c8cde36887465982cb399",
    "timm/convnext_tiny.in12k_ft_in1k": "aa096f03029c7f0ec052013f64c819b34f8ad790",
    "timm/tf_efficientnetv2_s.in21k": "91e43067637cfaf6f3d55d927a7d6a96a481ff8c",
    "timm/vit_small_patch14_dinov2.lvd142m": "4610ca143709d58a633b6397a74412c2c3842454",
}


def pretrained_encoder(spec: EncoderSpec, weights: str) -> Encoder:
    """With the mean and deviation that these weights were trained under."""
    import timm

    encoder = Encoder(spec)
    crops = CropSpec(classes=("a", "b"), channels=3, size=max(16, spec.size))
    encoder.body.load_state_dict(pretrained_body(spec.backbone, weights, crops))
    named = timm_name(weights)
    trained = timm.get_pretrained_cfg(named if named in timm.list_pretrained(f"{spec.backbone}*") else spec.backbone)
    if trained:
        encoder.mean[:, 0, 0], encoder.deviation[:, 0, 0] = torch.tensor(trained.mean), torch.tensor(trained.std)
    return encoder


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
    return in_our_layout(backbone, body.state_dict(), spec.size)


def locate_weights(weights: str) -> Path:
    """The file itself, or a hub name's file, which is downloaded once."""
    if (file := Path(weights).expanduser()).is_file():
        return file
    if not is_hub_name(weights):
        raise CgdaError(f"The weights file {weights} does not exist. Give a file, a hub name or null.")
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    name, _, commit = weights.partition("@")
    revision = commit or REVISIONS.get(name)
    if isinstance(cached := try_to_load_from_cache(name, "model.safetensors", revision=revision), str):
        return Path(cached)
    try:
        return Path(hf_hub_download(name, "model.safetensors", revision=revision))
    except Exception as error:
        raise CgdaError(
            f"Could not download {weights} from huggingface.co ({type(error).__name__}). "
            "Set the weights key to a local file, or to null to train from scratch."
        ) from None
