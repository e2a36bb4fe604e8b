"""Time `cgda predict` beside a plain torchvision script, on a folder of simulated crops.

Both run as whole processes, start-up included, with the same network, weights, views and loader workers.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from measuring import side_by_side
from PIL import Image

from cgda.data.pools import CropSpec
from cgda.inference.model import Model
from cgda.training.backbones import Network
from cgda.training.classifier import Classifier, Description
from cgda.training.devices import resolve_device

# Side, views and crops. `small` is the demo's network and VGG the thermal paper's.
CASES = {"small": (32, 2, 30000), "convnext_atto": (96, 8, 2000), "resnet18": (64, 8, 2000), "vgg16_bn": (32, 1, 8000)}
UNRESIZED = 32  # crops already of the network's size, on which the two must agree

PLAIN = """
import csv, os, sys, torch
from safetensors.torch import load_file
from torch import nn
from torchvision import datasets, models, transforms

model, folder, out, backbone, size, views, device = sys.argv[1:]
if backbone == "resnet18":
    body, width = models.resnet18(), 512
    body.fc = nn.Identity()
elif backbone == "convnext_atto":
    import timm
    body, width = timm.create_model(backbone, num_classes=0), 320
elif backbone == "small":
    shapes = [(3, 16, 2), (16, 32, 1), (32, 64, 2), (64, 64, 2)]
    blocks = [(nn.Conv2d(a, b, 3, stride, 1, bias=False), nn.BatchNorm2d(b), nn.ReLU()) for a, b, stride in shapes]
    body, width = nn.Sequential(*sum(blocks, ()), nn.AdaptiveAvgPool2d(1), nn.Flatten()), 64
else:
    width = 512
    body = nn.Sequential(*models.vgg.make_layers(models.vgg.cfgs["D"], batch_norm=True), nn.Flatten())
    for layer in body:
        if isinstance(layer, nn.Conv2d):
            layer.bias = None
network = nn.ModuleDict({"body": body, "head": nn.Linear(width, 2)}).eval().to(device)
network.load_state_dict(load_file(f"{model}/weights.safetensors"))
steps = [transforms.Resize((int(size), int(size))), transforms.ToTensor(), transforms.Normalize([0.45], [0.25])]
data = datasets.ImageFolder(folder, transforms.Compose(steps))
rows = []
with torch.no_grad():
    for images, _ in torch.utils.data.DataLoader(data, batch_size=64, num_workers=min(8, os.cpu_count())):
        images = images.to(device)
        seen = [view.rot90(turns, (2, 3)) for turns in range(4) for view in (images, images.flip(3))][: int(views)]
        rows += torch.stack([network.head(network.body(view)) for view in seen]).mean(0).softmax(1).tolist()
with open(out, "w", newline="") as file:
    csv.writer(file).writerows([["image", "p_a", "p_b"], *([name, *row] for (name, _), row in zip(data.samples, rows))])
"""


def write_crops(folder: Path, count: int, size: int) -> None:
    folder.mkdir(parents=True)
    random = np.random.default_rng(0)
    for number in range(count):
        shape = (size, size) if number < UNRESIZED else tuple(random.integers(24, 96, 2).tolist())
        blobs = Image.fromarray(random.integers(0, 256, (6, 6, 3), np.uint8))
        blobs.resize(shape, Image.Resampling.BICUBIC).save(folder / f"{number:07}.jpg")


@torch.no_grad()
def write_model(folder: Path, backbone: str, size: int, views: int) -> None:
    torch.manual_seed(0)
    spec = CropSpec(classes=("a", "b"), channels=3, size=size)
    network = Network(backbone, spec)
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):  # so that untrained answers depend on the image
            layer.momentum = 1.0
            layer.weight.fill_(0.7)
    network(torch.rand(16, *spec.shape))
    Classifier(Description(backbone=backbone, crops=spec, views=views, temperature=1), network).save(folder)


def seconds(*arguments: object) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def measure(backbone: str, count: int | None, device: str) -> dict[str, object]:
    size, views, usual = CASES[backbone]
    with tempfile.TemporaryDirectory() as scratch:
        model, crops, plain_csv, our_csv = (Path(scratch, name) for name in ("model", "crops", "plain.csv", "our.csv"))
        write_crops(crops / "all", count or usual, size)
        write_model(model, backbone, size, views)
        plain = seconds("-c", PLAIN, model, crops, plain_csv, backbone, size, views, device)
        ours = seconds("-m", "cgda", "predict", model, crops, "--out", our_csv, "--device", device)
        gap = float((pd.read_csv(plain_csv).p_a - pd.read_csv(our_csv).p_a)[:UNRESIZED].abs().max())
    case = {"backbone": backbone, "size": size, "views": views, "crops": count or usual, "device": device}
    times = {"plain_seconds": round(plain, 2), "cgda_seconds": round(ours, 2), "speedup": round(plain / ours, 2)}
    return case | {"threads": torch.get_num_threads()} | times | {"probability_gap": gap}


def against_eight_views(folder: Path, count: int, device: str) -> dict[str, object]:
    """Crops a CPU second of a trained model, and of ConvNeXt-atto with eight views at 96 pixels, in turn."""
    trained = Classifier.load(folder)
    spec = trained.description.crops.model_copy(update={"size": 96})
    earlier = Description(backbone="convnext_atto", crops=spec, views=8, temperature=1)
    crops = list(np.random.default_rng(0).integers(0, 256, (count, 40, 30, spec.channels), np.uint8))
    models = {"model": trained, "eight_views": Classifier(earlier, earlier.network())}
    steps = {name: partial(Model(each, device=device).predict_proba, crops) for name, each in models.items()}
    rates = {name: 1000 * count / time for name, time in side_by_side(steps, 1, 3, 1, torch.device(device))[1].items()}
    return rates | {"speedup": rates["model"] / rates["eight_views"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backbone", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--crops", type=int, help="how many; the default depends on the backbone")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--model", type=Path, help="time this model's folder against eight views of ConvNeXt instead")
    options = parser.parse_args()
    if options.model:
        print(json.dumps(against_eight_views(options.model, options.crops or 64, str(resolve_device(options.device)))))
        return
    rows = [measure(backbone, options.crops, str(resolve_device(options.device))) for backbone in options.backbone]
    print(json.dumps(rows, indent=1) if options.json else pd.DataFrame(rows).to_string(index=False))


if __name__ == "__main__":
    main()
