"""The keys of the recommended model."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from cgda.config.sections import Batch, Count, Names, Positive, Share, Side, Weight, Whole, key
from cgda.config.training import Training
from cgda.registry import METHODS


class Recommended(Training):
    backbone: str = key("convnext_atto", "the network that is fine-tuned; as train.backbone")
    weights: str | None = key("timm/convnext_atto.d2_in1k", "as train.weights")
    steps: Count = key(240, "steps of fine-tuning, cross-validation included; self-training adds a third")
    batch: Batch = key(32, "crops per step")
    optimiser: Literal["sgd", "nesterov", "adamw"] = key("adamw", "as train.optimiser")
    lr: Positive = key(3e-4, "as train.lr")
    warmup: Share = key(0.1, "as train.warmup")
    weight_decay: Weight = key(0.05, "as train.weight_decay")
    augment: Literal["auto", "none", "shift", "thermal", "colour"] = key(  # type: ignore[assignment]
        "auto", "auto: mirror, flip, turn and invert where the data allows it; none: never; or as train.augment"
    )
    balance: bool = key(True, "as train.balance")
    views: Literal["auto", 1, 2, 8] = key(  # type: ignore[assignment]
        "auto", "as train.views; auto: 2 for the fine-tuned network alone if mirroring is allowed, else 1"
    )
    method: Annotated[str, AfterValidator(METHODS.check)] = key(
        "supervised", "loss of fine-tuning: supervised (with pseudo-labels), mixup, mixmatch, fixmatch or freematch"
    )
    size: Side = key(64, "side at which the fine-tuned network sees a crop")
    context: Annotated[float, Field(ge=1, le=8)] | None = key(1.2, "as crops.context")
    frozen: Literal["auto"] | Annotated[Names, Field(max_length=8)] = key(
        "auto", "weights of the frozen networks: hub names or files; auto: three if weights is a hub name, else none"
    )
    frozen_size: Annotated[int, Field(ge=32, le=1024)] = key(128, "side at which the frozen networks see a crop")
    frozen_views: Whole = key(800, "most mirrored, turned or inverted copies of labelled crops that they also see")
    unlabelled: Literal["auto"] | Whole = key("auto", "most unlabelled crops used; auto: 250 a class, 1,000 to 10,000")
    choose: Literal["auto", "frozen", "tuned", "both"] = key(
        "auto", "the model: a head on the frozen networks, the fine-tuned one, or both; auto: by cross-validation"
    )
