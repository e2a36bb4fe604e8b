"""The keys that every trained classifier has."""

from typing import Literal

from cgda.config.sections import Batch, Count, Positive, Section, Share, Weight, key


class Training(Section):
    backbone: str = key("vgg16_bn", "small, vgg16_bn, wide_resnet50_2, wrn28_<k> or a timm name")
    weights: str | None = key(None, "pretrained weights of the backbone: a file or a hub name; null: from scratch")
    steps: Count = key(1500, "optimiser steps")
    batch: Batch = key(64, "labelled crops per step, and as many unlabelled")
    optimiser: Literal["sgd", "nesterov", "adamw"] = key("sgd", "sgd or nesterov, with momentum 0.9, or adamw")
    lr: Positive = key(0.03, "learning rate; a cosine takes it to a hundredth")
    warmup: Share = key(0.0, "share of the steps over which it first rises")
    weight_decay: Weight = key(5e-4, "weight decay")
    augment: Literal["shift", "thermal", "colour"] = key("shift", "shift (flip and shift), thermal or colour")
    balance: bool = key(False, "draw every class equally often, and favour none when predicting")
    views: Literal[1, 2, 8] = key(1, "views averaged when predicting: 1, 2 (mirror) or 8 (mirror and quarter turns)")
