"""Users' checkpoints, as ultralytics writes them, detect what they did there."""

import numpy as np
import pytest
import torch
from torch import nn

from cgda.detection.yolo import fit_detector
from cgda.detection.yolo.architecture import Architecture
from cgda.detection.yolo.library import build_network, read_architecture
from cgda.detection.yolo.weights import initial_network, load_detector
from cgda.errors import CgdaError

IMAGES = torch.rand(4, 3, 64, 64, generator=torch.Generator().manual_seed(0))
CONVOLUTIONS = [[-1, 1, "Conv", [width, 3, 2]] for width in (8, 16, 32)]
PLAIN = Architecture(nc=1, backbone=CONVOLUTIONS, head=[[[-1], 1, "Detect", ["nc"]]])
BRANCHED = Architecture(
    nc=2,
    backbone=[*CONVOLUTIONS, [-1, 1, "RepC3", [32]], [-1, 1, "C2fCIB", [32, True, True]]],
    head=[[-1, 1, "ConvTranspose", [16]], [[-1], 1, "v10Detect", ["nc"]]],
)


def used(network):
    """With the statistics and the uneven scales that training leaves."""
    torch.manual_seed(0)
    for norm in network.modules():
        if isinstance(norm, nn.BatchNorm2d):
            norm.momentum = 1
            nn.init.uniform_(norm.weight, 0.2, 0.6), nn.init.normal_(norm.bias)
    with torch.no_grad():
        network.train()(IMAGES)
    return network.eval()


def saved(network, folder):
    torch.save({"model": network}, folder / "weights.pt")
    return str(folder / "weights.pt")


@torch.no_grad()
def boxes(network):
    raw = network.eval()(IMAGES)[1]
    return raw.get("one2many", raw)["boxes"]


@pytest.mark.parametrize("architecture", [PLAIN, BRANCHED], ids=["plain", "branched"])
def test_a_fused_checkpoint_computes_what_it_did_before_fusing(architecture, tmp_path):
    network = used(build_network(architecture))
    expected = boxes(network)
    loaded = initial_network(saved(network.fuse(verbose=False), tmp_path), to_train=False, seed=0)
    torch.testing.assert_close(boxes(loaded), expected, rtol=0, atol=1e-3)


def test_a_checkpoint_fused_for_its_one_to_one_head_detects_with_that(tmp_path):
    network = used(build_network(BRANCHED))
    expected = network(IMAGES)[1]["one2one"]["boxes"]
    network.model[-1].end2end = True
    assert network.fuse(verbose=False).model[-1].cv2 is None
    loaded = initial_network(saved(network, tmp_path), to_train=False, seed=0)
    torch.testing.assert_close(boxes(loaded), expected, rtol=0, atol=1e-3)


def test_fine_tuning_a_fused_checkpoint_starts_from_its_features(tmp_path):
    network = used(build_network(PLAIN))
    expected, file = boxes(network), saved(network.fuse(verbose=False), tmp_path)
    frame = (IMAGES[0].permute(1, 2, 0) * 255).byte().numpy(), np.array([[8, 8, 30, 30]])
    settings = {"steps": 40, "batch": 4, "size": 64, "lr": 1e-9, "seed": 0, "device": torch.device("cpu")}
    fit_detector([frame], model=file, out=tmp_path, scratch=tmp_path, on_loss=lambda *_: None, **settings)
    spread = (expected - expected.mean((0, 2), keepdim=True)).std()
    assert (boxes(load_detector(tmp_path)[0]) - expected).std() < 0.5 * spread


def test_the_released_yolo12_s_biases_are_kept(tmp_path):
    network = build_network(read_architecture("yolo12n.yaml"))
    encodings = [module for name, module in network.named_modules() if name.endswith("attn.pe.conv")]
    for convolution in encodings:
        convolution.bias = nn.Parameter(torch.randn(convolution.out_channels))
    loaded = initial_network(saved(used(network), tmp_path), to_train=False, seed=0)
    assert encodings
    torch.testing.assert_close(boxes(loaded), boxes(network), rtol=0, atol=1e-2)


def test_a_checkpoint_that_does_not_fit_is_refused_with_the_cause(tmp_path):
    network = build_network(PLAIN)
    network.model[0].gate, network.model[1].conv = nn.Linear(1, 1), nn.Conv2d(8, 16, 5, bias=False)
    del network.model[2].bn
    cause = r"5 missing, such as model.2.bn.bias; 2 unknown, such as model.0.gate.bias; 1 of another shape"
    with pytest.raises(CgdaError, match=cause):
        initial_network(saved(network, tmp_path), to_train=True, seed=0)
