"""Images, and untrained models whose answers depend strongly on them."""

import numpy as np
import torch
from PIL import Image

from cgda.data.crops import as_tensor, cut
from cgda.data.pools import CropSpec
from cgda.training.backbones import Network
from cgda.training.classifier import Classifier, Description
from cgda.training.updates import seeded

CLASSES = ("=car", "vélo", "truck")
SIZES = ((40, 56), (17, 23), (64, 31), (90, 120), (33, 33), (12, 50))


def picture(seed, size=(40, 56), bits=8, channels=1):
    random = np.random.default_rng(seed)
    rows, columns = np.indices(size)[..., None] / max(size)
    waves = np.sin(random.uniform(2, 20, channels) * rows + random.uniform(-20, 20, channels) * columns)
    levels = random.uniform(0.35, 0.65) + random.uniform(0.1, 0.3) * waves + random.uniform(-0.04, 0.04, waves.shape)
    return (levels * 255).astype(np.uint8) if bits == 8 else (7000 + levels * 2000).astype(np.uint16)


def pictures(bits=8, channels=1):
    return [picture(seed, size, bits, channels) for seed, size in enumerate(SIZES)]


def write(pixels, file):
    file.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).save(file)
    return file


def whole(pixels):
    return [[0, 0, pixels.shape[1], pixels.shape[0]]]


def reference(classifier, pixels, boxes=None):
    """The probabilities that the pipeline's own evaluation would give."""
    return classifier(as_tensor(pixels), torch.tensor(boxes or whole(pixels), dtype=torch.float32)).numpy()


@torch.no_grad()
def lively(backbone="small", views=2, **crops):
    spec = CropSpec(**{"classes": CLASSES, "channels": 1} | crops)
    with seeded(0):
        network = Network(backbone, spec)
    images = [picture(seed, bits=spec.bits, channels=spec.channels) for seed in range(12)]
    batch = torch.cat([cut(as_tensor(pixels), torch.tensor(whole(pixels)).float(), spec) for pixels in images]) / 255
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
            layer.weight.fill_(0.7)
            layer.bias.fill_(0.3)
    network.train()(batch)
    logits = network.eval()(batch)
    network.head.bias -= logits.mean(0)
    return Classifier(
        Description(backbone=backbone, crops=spec, views=views, temperature=logits.std(0).mean()), network
    )


def add_detector(folder):
    """Untrained, so it finds boxes everywhere at a low confidence."""
    from cgda.detection.yolo.weights import initial_network, save_detector

    save_detector(initial_network("yolov8n.yaml", to_train=True, seed=0), 64, folder / "detector")
