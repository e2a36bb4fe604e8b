"""A detector that starts from pretrained features: a timm backbone, a top-down neck and ultralytics' head."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from cgda.detection.yolo.library import build_head
from cgda.training.encoders import Encoder, EncoderSpec
from cgda.training.pretrained import pretrained_encoder
from cgda.training.updates import seeded

STRIDES = [8, 16, 32]
WIDTH = 48
OBJECT_LOGIT = -4.5  # about one cell in a hundred
BACKBONE_LR_FACTOR = 0.075


class PretrainedDetector(nn.Module):
    """It has the attributes of ultralytics' own networks that their loss and our loop read."""

    lacks_statistics = False

    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.encoder, self.stride, levels = encoder, torch.tensor(STRIDES), _levels(encoder)
        widths = [level["num_chs"] for level in levels[-len(STRIDES) :]]
        self.neck = nn.ModuleList(nn.Sequential(nn.BatchNorm2d(each), nn.Conv2d(each, WIDTH, 1)) for each in widths)
        self.model = nn.ModuleList([head := build_head(WIDTH, STRIDES)])
        for level in head.cv3:
            nn.init.constant_(level[-1].bias, OBJECT_LOGIT)
        # The finest maps cost most, and hold edges, which need no training.
        named, finest = dict(encoder.body.named_parameters()), levels[-len(STRIDES) - 1]["module"]
        count = max((place for place, name in enumerate(named, 1) if name.startswith(f"{finest}.")), default=0)
        for parameter in list(named.values())[:count]:
            parameter.requires_grad_(False)

    def forward(self, images: Tensor) -> Any:
        body: Any = self.encoder.body
        maps = body.forward_intermediates(self.encoder.normalised(images), len(STRIDES), intermediates_only=True)
        maps = [narrow(level) for narrow, level in zip(self.neck, maps, strict=True)]
        for finer in (1, 0):
            maps[finer] = maps[finer] + interpolate(maps[finer + 1], scale_factor=2)
        return self.model[0](maps)

    def parameter_groups(self) -> list[dict[str, Any]]:
        return [
            {"params": [*self.neck.parameters(), *self.model.parameters()]},
            {"params": list(self.encoder.parameters()), "lr_factor": BACKBONE_LR_FACTOR},
        ]


def pretrained_detector(backbone: str, weights: str, seed: int) -> PretrainedDetector | None:
    """None for a backbone without maps at three scales, such as a plain transformer."""
    with seeded(seed):
        encoder = pretrained_encoder(spec_of(backbone), weights)
        strides = [level["reduction"] for level in _levels(encoder)]
        is_fixed = getattr(encoder.body, "pretrained_cfg", {}).get("fixed_input_size")
        return PretrainedDetector(encoder) if strides[1:][-len(STRIDES) :] == STRIDES and not is_fixed else None


def spec_of(backbone: str) -> EncoderSpec:
    return EncoderSpec(backbone=backbone, size=224)


def _levels(encoder: Encoder) -> list[dict[str, Any]]:
    levels = getattr(encoder.body, "feature_info", None)
    return levels if isinstance(levels, list) and hasattr(encoder.body, "forward_intermediates") else []
