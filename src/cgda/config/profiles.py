"""Starting values for params.yaml, as changes to the defaults."""

from typing import Any

Changes = dict[str, Any]

# The thermal paper's Table 1.
RANGE_FOLDS = {
    "low": {"test": ["r1"], "validation": ["r2"], "reference": ["r4"], "training": ["r3", "r5", "r6"]},
    "med": {"test": ["r4"], "validation": ["r3"], "reference": ["r5"], "training": ["r1", "r2", "r6"]},
    "high": {"test": ["r6"], "validation": ["r5"], "reference": ["r3"], "training": ["r1", "r2", "r4"]},
}
FEW_LABELS: Changes = {"split.labelled_frames": 8, "split.validation_frames": 24, "split.reference_frames": 24}
NAMED_RANGE = "(?:^|[/_-])(r[1-6])(?:[/_.-])"

FROM_SCRATCH: Changes = {
    "recommended.backbone": "small",
    "recommended.weights": None,
    "recommended.size": 32,
    "recommended.context": None,
    "recommended.steps": 500,
    "recommended.lr": 0.005,
}

DEMO: Changes = {
    **FEW_LABELS,
    **FROM_SCRATCH,
    "source.name": "demo",
    "data.range_pattern": NAMED_RANGE,
    "folds": RANGE_FOLDS,
    "detector.steps": 150,
    "detector.batch": 4,
    "detector.lr": 0.004,
    "detector.size": 128,
    "train.backbone": "small",
    "train.steps": 200,
    "train.batch": 32,
    "generator.width": 16,
    "generator.batch": 16,
    "generator.pretrain_steps": 1500,
    "generator.finetune_steps": 200,
    "synthetic.k": 1000,
    "sweeps.k": [0, 250, 4000],
    "sweeps.k_arms": ["cgda"],
    "sweeps.gamma": [0.7, 0.95],
}

# Hundreds of boxes mostly end with the fine-tuned network alone, which gains from a longer, gentler run.
MANY_BOXES: Changes = {"recommended.steps": 480, "recommended.lr": 2e-4}

HIT_UAV: Changes = {
    **FEW_LABELS,
    **MANY_BOXES,
    "source.name": "git",
    "source.location": "https://github.com/suojiashun/HIT-UAV-Infrared-Thermal-Dataset",
    "source.revision": "f8100db7ce3ab602005dd9f32854bb57d4de9b87",
    "source.folder": "normal_xml",
    "data.classes": {"car": ["Car", "OtherVehicle"], "bicycle": ["Bicycle"]},
    "data.exclude": ["Person", "DontCare"],
    "data.range_pattern": r"^\d_(\d+)_",
    "data.ranges": {"r1": [60], "r2": [70], "r3": [80, 90], "r4": [100], "r5": [110, 120], "r6": [130]},
    "folds": RANGE_FOLDS,
}

ATR: Changes = {
    "arms": ["baseline", "detector_labels", "mixmatch", "cgda"],
    "data.range_pattern": NAMED_RANGE,
    "folds": RANGE_FOLDS,
    "detector.model": "yolov3.yaml",
    "detector.steps": 20000,
    "crops.size": 64,
    "train.steps": 20000,
    "losses.beta": 100,
    "report.published": "atr",
    "generator.pretrain_steps": 20000,
}

PHOTOGRAPHS: Changes = {
    "arms": ["baseline", "mixmatch", "cgda", "cgda_iter2", "recommended"],
    "detector.model": None,
    "train.backbone": "wide_resnet50_2",
    "train.steps": 20000,
    "train.batch": 128,
    "generator.kind": "vae",
    "generator.batch": 128,
    "generator.pretrain_steps": 10000,
    "generator.finetune_steps": 2000,
    "recommended.unlabelled": 100_000,
    "recommended.frozen_size": 224,
    "recommended.context": None,
    "recommended.size": 128,
    "recommended.steps": 8000,
    "recommended.batch": 128,
}

# Sized for a CPU. As in the thermal paper, about as many training images lack a label as have one.
SOLAR: Changes = {
    "arms": ["baseline", "mixmatch", "cgda", "unguided", "recommended"],
    "split.labelled_frames": 5000,
    "detector.model": None,
    "train.backbone": "small",
    "train.steps": 3000,
    "generator.width": 16,
    "generator.batch": 16,
    "generator.pretrain_steps": 5000,
    "generator.finetune_steps": 1500,
    "recommended.context": None,
    "recommended.steps": 2000,
    "recommended.choose": "tuned",
}

PROFILES: dict[str, Changes] = {
    "demo": DEMO,
    "hit-uav": HIT_UAV,
    "atr": ATR,
    "solar": SOLAR,
    "cifar100": PHOTOGRAPHS | {"source.name": "cifar100", "report.published": "cifar100"},
    "stl10": PHOTOGRAPHS | {"source.name": "stl10", "report.published": "stl10", "crops.size": 96},
}
