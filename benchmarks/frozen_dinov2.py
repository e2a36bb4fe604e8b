"""The control for the recommended recipe: frozen DINOv2-small at 112 pixels, and logistic regression with C = 0.1.

It is fitted on the ground truth of a workspace's labelled and reference frames, and scored on its test frames.
"""

import argparse
import json
import os
from pathlib import Path

import numpy as np
import timm
import torch
from sklearn.linear_model import LogisticRegression
from torchvision.transforms.functional import normalize

from cgda.config import params
from cgda.data.crops import as_tensor, cut
from cgda.data.dataset import CORNERS
from cgda.evaluation.metrics import score
from cgda.pipeline.frames import Frames, read_spec
from cgda.pipeline.layout import PARAMS, WORK
from cgda.training.devices import resolve_device

SIZE = 112


@torch.no_grad()
def features(network, config, partition, roles):
    spec = read_spec(partition).model_copy(update={"size": SIZE, "channels": 3})
    device, mean, std = next(network.parameters()).device, network.pretrained_cfg["mean"], network.pretrained_cfg["std"]
    vectors, labels = [], []
    for frames in (Frames.load(partition / role) for role in roles):
        groups = dict(list(frames.boxes.groupby("image")))
        for image, boxes in zip(frames.read(groups, config), groups.values(), strict=True):
            crops = cut(as_tensor(image), torch.tensor(boxes[CORNERS].to_numpy(np.float32)), spec)
            vectors.append(network(normalize(crops.to(device) / 255, mean, std)).cpu().numpy())
            labels += map(spec.classes.index, boxes.label)
    return np.concatenate(vectors), np.array(labels)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspace", type=Path, help="one whose partition stage has run")
    os.chdir(parser.parse_args().workspace)
    config = params.load(PARAMS)
    network = timm.create_model("vit_small_patch14_dinov2.lvd142m", pretrained=True, img_size=SIZE)
    network.eval().to(resolve_device(config.device))
    for fold in config.folds:
        partition = WORK / "partition" / fold
        head = LogisticRegression(C=0.1, max_iter=1000)
        head.fit(*features(network, config, partition, ("labelled", "reference")))
        vectors, labels = features(network, config, partition, ("test",))
        print(json.dumps({"fold": fold, **score(np.log(head.predict_proba(vectors).clip(1e-30)), labels)}), flush=True)


if __name__ == "__main__":
    main()
