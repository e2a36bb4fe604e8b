"""The recommended model's network: backbones that each see a crop at their own size, under one linear head."""

from collections.abc import Sequence
from typing import Annotated

import torch
from pydantic import BaseModel, ConfigDict, Field
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, interpolate

from cgda.training.backbones import build_backbone


class EncoderSpec(BaseModel):
    """With `layers`, it also gives each channel's mean and deviation at three depths, if the backbone shows them."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    backbone: str
    size: Annotated[int, Field(ge=8, le=1024)]
    layers: bool = False


class Encoder(nn.Module):
    """From grey or colour images in [0, 1], of any one size, to feature vectors."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, spec: EncoderSpec) -> None:
        super().__init__()
        self.spec = spec
        self.body, width = build_backbone(spec.backbone, 3, spec.size)
        self.depths = _depths(self.body) if spec.layers else {}
        self.widths = [*(channels for channels in self.depths.values() for _ in ("mean", "deviation")), width]
        self.register_buffer("mean", torch.full((3, 1, 1), 0.45))
        self.register_buffer("deviation", torch.full((3, 1, 1), 0.25))
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def normalised(self, images: Tensor) -> Tensor:
        return ((images - self.mean) / self.deviation).contiguous(memory_format=torch.channels_last)

    def forward(self, images: Tensor) -> Tensor:
        images = self.normalised(resized(images, self.spec.size))
        if not self.depths:
            return self.body(images)
        last, layers = self.body.forward_intermediates(images, indices=list(self.depths))  # type: ignore[operator]
        parts = []
        for maps in layers:
            mean = maps.mean((2, 3), keepdim=True)
            parts += [mean.flatten(1), (maps - mean).square().mean((2, 3)).sqrt()]
        return torch.cat([*parts, self.body.forward_head(last, pre_logits=True)], 1)  # type: ignore[operator]


class Ensemble(nn.Module):
    """A weighted mean of several linear classifiers' logits is one linear head on their joined features."""

    def __init__(self, encoders: Sequence[Encoder], classes: int) -> None:
        super().__init__()
        self.encoders, self.specs = nn.ModuleList(encoders), tuple(encoder.spec for encoder in encoders)
        self.head = nn.Linear(sum(sum(encoder.widths) for encoder in encoders), classes)

    def features(self, images: Tensor) -> Tensor:
        return torch.cat([encoder(images) for encoder in self.encoders], 1)

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.features(images)).float()


def resized(images: Tensor, size: int) -> Tensor:
    if images.shape[-1] == size:
        return images
    if images.shape[-1] >= 2 * size:  # bicubic sampling alone would skip pixels
        images = avg_pool2d(images, images.shape[-1] // size)
    return interpolate(images, (size, size), mode="bicubic").clamp(0, 1)


def _depths(body: nn.Module) -> dict[int, int]:
    """Three layers before the last, with their channels: a network's stages, or the quarters of a transformer."""
    info = getattr(body, "feature_info", None)
    if not isinstance(info, list) or len(info) < 2 or not hasattr(body, "forward_intermediates"):
        return {}
    count = len(info)
    chosen = range(max(0, count - 4), count - 1) if count <= 5 else [count * part // 4 - 1 for part in (1, 2, 3)]
    return {depth: info[depth]["num_chs"] for depth in chosen}
