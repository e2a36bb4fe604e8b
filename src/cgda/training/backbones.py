"""Networks that turn images into feature vectors, and the classifier built on one."""

import re
from itertools import pairwise

import torch
from torch import Tensor, nn

from cgda.data.pools import CropSpec
from cgda.errors import CgdaError
from cgda.registry import BACKBONES


class Network(nn.Module):
    """A backbone and a linear head, on images in [0, 1]."""

    def __init__(self, backbone: str, spec: CropSpec) -> None:
        super().__init__()
        self.body, width = build_backbone(backbone, spec.channels, spec.size)
        self.head = nn.Linear(width, len(spec.classes))
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def features(self, images: Tensor) -> Tensor:
        return self.body(((images - 0.45) / 0.25).contiguous(memory_format=torch.channels_last))

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.features(images)).float()


class Pooled(nn.Module):
    def forward(self, maps: Tensor) -> Tensor:
        return maps.mean((2, 3))


def build_backbone(name: str, channels: int, size: int) -> tuple[nn.Module, int]:
    """The backbone, and the length of its feature vector."""
    if name in BACKBONES:
        return BACKBONES[name](channels, size)
    if match := re.fullmatch(r"wrn28_([1-9]|1[0-9]|20)", name):
        return wrn28(channels, int(match[1]))
    body = timm_backbone(name, channels, size)
    return body, getattr(body, "head_hidden_size", None) or body.num_features  # type: ignore[return-value]


def small(channels: int, size: int) -> tuple[nn.Module, int]:
    """Four convolutions, about 4 million multiplications at 32 pixels: made for CPUs."""
    widths, strides = (channels, 16, 32, 64, 64), (2, 1, 2, 2)
    layers = [
        layer
        for (inputs, outputs), stride in zip(pairwise(widths), strides, strict=True)
        for layer in (nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), *_norm_relu(outputs))
    ]
    return nn.Sequential(*layers, Pooled()), widths[-1]


def vgg16_bn(channels: int, size: int) -> tuple[nn.Module, int]:
    """VGG16-BN's 13 convolutions. Pooling replaces the dense layers, which were sized for 224 pixels."""
    from torchvision.models.vgg import cfgs, make_layers

    layers = make_layers(cfgs["D"] if size >= 32 else cfgs["D"][:-1], batch_norm=True)
    layers[0] = nn.Conv2d(channels, 64, 3, padding=1)
    for layer in layers:
        if isinstance(layer, nn.Conv2d):
            layer.bias = None  # batch norm cancels it
            nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")
    return nn.Sequential(*layers, Pooled()), 512


def wide_resnet50_2(channels: int, size: int) -> tuple[nn.Module, int]:
    from torchvision import models

    body = models.wide_resnet50_2(zero_init_residual=True)
    kernel, stride = wide_stem(size)
    body.conv1 = nn.Conv2d(channels, 64, kernel, stride, kernel // 2, bias=False)
    body.maxpool = body.maxpool if size >= 128 else nn.Identity()
    body.fc = nn.Identity()
    return body, 2048


def wide_stem(size: int) -> tuple[int, int]:
    """The first kernel and stride. They shrink an image only as far as leaves the first blocks 32 pixels or more."""
    return (7, 2) if size >= 128 else (3, 2) if size >= 64 else (3, 1)


class WideBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.activate = nn.Sequential(*_norm_relu(inputs))
        self.residual = nn.Sequential(
            nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False),
            *_norm_relu(outputs),
            nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False),
        )
        self.project = nn.Conv2d(inputs, outputs, 1, stride, bias=False) if inputs != outputs else None

    def forward(self, maps: Tensor) -> Tensor:
        active = self.activate(maps)
        return self.residual(active) + (self.project(active) if self.project else maps)


def wrn28(channels: int, widen: int) -> tuple[nn.Module, int]:
    """WRN-28-k of Zagoruyko and Komodakis (2016): three groups of four pre-activation blocks."""
    widths = (16, 16 * widen, 32 * widen, 64 * widen)
    layers: list[nn.Module] = [nn.Conv2d(channels, 16, 3, 1, 1, bias=False)]
    for (inputs, outputs), stride in zip(pairwise(widths), (1, 2, 2), strict=True):
        layers += [WideBlock(inputs, outputs, stride), *(WideBlock(outputs, outputs, 1) for _ in range(3))]
    return nn.Sequential(*layers, *_norm_relu(widths[-1]), Pooled()), widths[-1]


def timm_backbone(name: str, channels: int, size: int, **options: object) -> nn.Module:
    import timm

    if not timm.is_model(name):  # also keeps out `hf-hub:` names, which would download
        raise CgdaError(f"{name!r} is not a backbone. Use {', '.join(BACKBONES)}, wrn28_<k> or a timm model's name.")
    if getattr(timm.get_pretrained_cfg(name), "fixed_input_size", False):
        options["img_size"] = size
    body = timm.create_model(name, num_classes=0, in_chans=channels, **options)  # type: ignore[arg-type]
    for layer in body.modules():
        if isinstance(layer, timm.layers.Mlp) and isinstance(layer.fc1, nn.Conv2d) and not layer.act.state_dict():
            layer.act = InMemoryOrder(layer.act)
    return body


class InMemoryOrder(nn.Module):
    """An activation on a contiguous view of channels-last maps, since only then does a CPU use its fast GELU."""

    def __init__(self, activation: nn.Module) -> None:
        super().__init__()
        self.activation = activation

    def forward(self, maps: Tensor) -> Tensor:
        return self.activation(maps.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


def _norm_relu(width: int) -> tuple[nn.Module, nn.Module]:
    return nn.BatchNorm2d(width), nn.ReLU(inplace=True)
