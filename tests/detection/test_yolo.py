import json
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import timm
import torch
from hypothesis import given
from hypothesis import strategies as st
from pretend_gpu import gpu, has_real_gpu
from safetensors.torch import load_file, save_file

from cgda.detection.partition import CORNERS, pairwise_iou
from cgda.detection.yolo import detect, fit_detector, training
from cgda.detection.yolo.batches import PADDING, draw_batch, spool
from cgda.detection.yolo.library import build_network, read_architecture
from cgda.detection.yolo.pretrained import pretrained_detector
from cgda.errors import CgdaError

CPU = torch.device("cpu")
TINY = """
nc: 3
backbone: [[-1, 1, Conv, [8, 3, 2]], [-1, 1, Conv, [16, 3, 2]], [-1, 1, Conv, [16, 3, 2]]]
head: [[[2], 1, Detect, [nc]]]
"""


def scene(seed, height=64, width=64, channels=1):
    """A white rectangle on black, and its box."""
    rng = np.random.default_rng(seed)
    extent = (rng.uniform(0.2, 0.35, 2) * max(height, width)).astype(int)
    corner = rng.integers((width, height) - extent)
    image = np.zeros((height, width, channels), np.uint8)
    image[corner[1] : corner[1] + extent[1], corner[0] : corner[0] + extent[0]] = 255
    return image, np.array([[*corner, *(corner + extent)]])


def fit(folder, model, frames=None, **changes):
    settings = {"steps": 2, "batch": 2, "size": 64, "lr": 0.005, "seed": 0, "device": CPU, "on_loss": lambda *_: None}
    frames = map(scene, range(3)) if frames is None else frames
    fit_detector(
        frames,
        model=str(model) if isinstance(model, Path) else model,
        out=folder / "out",
        scratch=folder / "scratch",
        **settings | changes,
    )
    return folder / "out"


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    file = tmp_path_factory.mktemp("architecture") / "tiny.yaml"
    file.write_text(TINY)
    return file


@pytest.fixture(scope="module")
def detector(tmp_path_factory, tiny):
    return fit(tmp_path_factory.mktemp("detector"), tiny, steps=120, batch=4)  # a batch of more than its 3 frames


def test_it_learns_and_answers_in_each_frame_s_own_pixels(detector):
    scenes = {"small": scene(10, 48, 48), "wide": scene(11, 100, 200, channels=3), "tall": scene(12, 160, 90)}
    found = detect(detector, ((name, image) for name, (image, _) in scenes.items()), floor=0.001, device=CPU)
    assert list(found) == ["image", *CORNERS, "confidence"]
    assert found["confidence"].min() >= 0.001
    for name, (image, truth) in scenes.items():
        boxes = found.loc[found["image"] == name, CORNERS].to_numpy()
        assert pairwise_iou(boxes[:1], truth) > 0.6
        assert (boxes >= 0).all() and (boxes[:, 2:] <= image.shape[1::-1]).all() and (boxes[:, :2] < boxes[:, 2:]).all()
        assert np.triu(pairwise_iou(boxes, boxes), 1).max() <= 0.7


def test_a_frame_s_result_does_not_depend_on_the_others(detector):
    frames = [(str(seed), scene(seed, 50 + 3 * seed)[0]) for seed in range(11)]
    together = detect(detector, frames, floor=0.01, device=CPU)
    apart = pd.concat([detect(detector, [frame], floor=0.01, device=CPU) for frame in frames], ignore_index=True)
    assert together["image"].nunique() == 11
    pd.testing.assert_frame_equal(together, apart, rtol=1e-6)


def test_no_frames_and_no_detections_give_an_empty_table(detector):
    for frames in ([], [("a", scene(0)[0])]):
        assert detect(detector, frames, floor=1, device=CPU).shape == (0, 6)


def test_an_interrupted_fit_resumes_to_the_same_bytes_and_curve(tiny, tmp_path, monkeypatch):
    def interrupt(step, _):
        if step == 4:
            raise KeyboardInterrupt

    whole, resumed, drawn = [], [], []
    expected = contents(fit(tmp_path / "whole", tiny, steps=6, on_loss=lambda *call: whole.append(call)))
    assert contents(fit(tmp_path / "other", tiny, steps=6, seed=1)) != expected
    assert tiny.name.encode() not in expected["detector.json"]
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        fit(tmp_path, tiny, steps=6, on_loss=interrupt)
    monkeypatch.setattr(training, "draw_batch", lambda *arguments: drawn.append(1) or draw_batch(*arguments))
    assert contents(fit(tmp_path, tiny, steps=6, on_loss=lambda *call: resumed.append(call))) == expected
    assert (resumed, len(drawn)) == (whole, 3)


@given(st.integers(0, 1000), st.integers(40, 90), st.integers(40, 90), st.booleans())
def test_augmented_boxes_stay_on_their_objects(tmp_path_factory, seed, height, width, windows):
    frames = spool([scene(seed, height, width)], 128, tmp_path_factory.getbasetemp())
    images, targets = draw_batch(frames, 2, 128, np.random.default_rng(seed), windows)
    for owner, (x, y, w, h) in zip(targets["batch_idx"].int(), targets["bboxes"].numpy() * 128, strict=True):
        inside = images[owner, int(y - h / 2) + 3 : int(y + h / 2) - 2, int(x - w / 2) + 3 : int(x + w / 2) - 2]
        assert (inside > PADDING).all()


@pytest.mark.parametrize("model", ["yolov3-tiny.yaml", "yolo26n.yaml"])
def test_stock_architectures_fit_and_detect(model, tmp_path):
    found = detect(fit(tmp_path, model, steps=1), [("a", scene(0)[0])], floor=0, device=CPU)
    assert found["confidence"].between(0, 1, "neither").sum() == len(found) > 0


def on_backbone(name, folder):
    """Untrained weights stand in for pretrained ones."""
    torch.manual_seed(0)
    save_file(timm.create_model(name).state_dict(), folder / "weights.safetensors")
    return pretrained_detector(name, str(folder / "weights.safetensors"), 0)


def test_a_pretrained_backbone_learns_from_windows_and_keeps_its_finest_layers(tmp_path):
    network, (image, truth) = on_backbone("test_convnext", tmp_path), scene(10, 96, 96)
    stored = fit(tmp_path, network, [scene(seed, 96, 96) for seed in range(8)], steps=80, batch=4, size=96, window=64)
    found = detect(stored, [("a", image)], floor=0.001, device=CPU, distinct=True)[CORNERS].to_numpy()
    assert pairwise_iou(found[:1], truth) > 0.5 >= np.triu(pairwise_iou(found, found), 1).max()
    before, after = load_file(tmp_path / "weights.safetensors"), network.encoder.body.state_dict()
    moved = {name[:8] for name, tensor in after.items() if not torch.equal(tensor, before[name])}
    assert moved == {"stages.1", "stages.2", "stages.3"}


def test_a_pretrained_backbone_trains_on_a_gpu(tmp_path):
    with gpu() as cuda:
        stored = fit(tmp_path, on_backbone("test_convnext", tmp_path), device=cuda, window=64)
        found = detect(stored, [("a", scene(0)[0])], floor=0, device=cuda)
    expected = detect(stored, [("a", scene(0)[0])], floor=0, device=CPU)
    assert found["confidence"].max() == pytest.approx(expected["confidence"].max(), rel=1e-4)


def test_a_backbone_without_three_scales_gives_no_detector(tmp_path):
    assert on_backbone("test_vit", tmp_path) is None


def test_the_user_s_weights_are_used_as_they_are_or_fine_tuned(tiny, tmp_path):
    network = build_network(read_architecture(str(tiny)), seed=7).half()
    file = tmp_path / "it's yolov3.pt"  # a name that ultralytics would change
    torch.save({"model": None, "ema": network, "best_fitness": np.float64(0.5), "train_args": {"data": file}}, file)
    kept = load_file(fit(tmp_path / "kept", file, frames=[], steps=0) / "weights.safetensors")
    torch.testing.assert_close(kept, network.float().state_dict(), rtol=0, atol=0)
    assert len(detect(tmp_path / "kept/out", [("a", scene(0)[0])], floor=0, device=CPU))
    tuned = load_file(fit(tmp_path / "tuned", file, lr=1e-4) / "weights.safetensors")
    assert 0 < (tuned["model.0.conv.weight"] - kept["model.0.conv.weight"]).abs().max() < 1e-3
    assert [len(weights["model.3.cv3.0.2.bias"]) for weights in (kept, tuned)] == [3, 1]


def test_a_weights_file_runs_no_code(tmp_path):
    class Touch:
        def __reduce__(self):
            return exec, (f"open({str(tmp_path / 'ran')!r}, 'w')",)

    torch.save({"model": Touch()}, tmp_path / "weights.pt")
    with pytest.raises(CgdaError, match=r"weights\.pt"):
        fit(tmp_path, tmp_path / "weights.pt")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("activation", "print('ran')", "activation"),
        ("backbone", [[-1, 1, "print", []]], "print is no layer"),
        ("backbone", [[-1, 10**9, "Conv", [8]]], "backbone.0.1"),
        ("format_version", 3, "format_version is 3"),
    ],
)
def test_a_description_is_checked_before_ultralytics_sees_it(detector, tmp_path, key, value, message):
    file = Path(shutil.copytree(detector, tmp_path / "copy")) / "detector.json"
    description = json.loads(file.read_text())
    (description if key in description else description["architecture"])[key] = value
    file.write_text(json.dumps(description))
    with pytest.raises(CgdaError, match=message):
        detect(file.parent, [], floor=0.01, device=CPU)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model": "yolov8n.pt"}, "No such file.*Nothing is downloaded"),
        ({"model": "absent.yaml"}, "detector.model 'absent.yaml'"),
        ({"model": "yolov8n-seg.yaml"}, "Segment is no layer"),
        ({"steps": 0}, "detector.steps"),
        ({"size": 60}, "multiple of 8"),
        ({"lr": 1e30, "steps": 5}, "Lower detector.lr"),
        ({"frames": [(scene(0)[0], np.empty((0, 4)))]}, "no box"),
    ],
)
def test_faults_name_their_remedy(tiny, tmp_path, changes, message):
    with pytest.raises(CgdaError, match=message):
        fit(tmp_path, **{"model": tiny} | changes)
    assert not (tmp_path / "out").exists()


def test_on_a_gpu_other_threads_draw_the_same_batches_and_it_resumes(tiny, tmp_path, monkeypatch):
    def noting(*arguments):
        threads.add(threading.current_thread())
        return draw_batch(*arguments)

    def interrupt(step, _):
        if step == 3:
            raise KeyboardInterrupt

    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)  # as the stand-in computes
    threads, frames = set(), [("a", scene(10)[0])]
    expected = detect(fit(tmp_path / "cpu", tiny, steps=4), frames, floor=0, device=CPU)
    monkeypatch.setattr(training, "draw_batch", noting)
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    with gpu() as cuda:
        with pytest.raises(KeyboardInterrupt):
            fit(tmp_path, tiny, steps=4, device=cuda, on_loss=interrupt)
        found = detect(fit(tmp_path, tiny, steps=4, device=cuda), frames, floor=0, device=cuda)
    assert threads and threading.main_thread() not in threads
    assert not torch.backends.cudnn.benchmark
    if has_real_gpu():  # which trains in bfloat16, so only its detections can agree
        expected = detect(tmp_path / "out", frames, floor=0, device=CPU)
    assert found["confidence"].max() == pytest.approx(expected["confidence"].max(), rel=1e-4)
    assert has_real_gpu() or found.equals(expected)


GUARDED_RUN = """
import os, sys
from pathlib import Path

attempts = []
def refuse(event, arguments):
    if event.startswith(("socket.connect", "socket.getaddrinfo", "socket.gethostby", "socket.send")):
        attempts.append((event, arguments))
        raise OSError("refused")
sys.addaudithook(refuse)

import cv2, numpy as np, torch, torchvision
from PIL import Image
from cgda.detection.yolo import detect, fit_detector

def state():
    return (torch.save, Image.open, torch.get_num_threads(), cv2.getNumThreads(), dict(os.environ),
            np.get_printoptions(), repr(torch.arange(99.0)), torch.get_rng_state().tolist())

before, cpu, image = state(), torch.device("cpu"), np.zeros((64, 64, 1), np.uint8)
fit_detector([(image, np.array([[8, 8, 30, 30]]))], model="yolov8n.yaml", steps=1, batch=2, size=64, lr=0.01, seed=0,
             device=cpu, out=Path("out"), scratch=Path("scratch"), on_loss=lambda *_: None)
assert len(detect(Path("out"), [("a", image)], floor=0, device=cpu))
assert not attempts, attempts
assert state() == before
"""


def test_nothing_connects_prints_or_stays_changed(tmp_path):
    ours = ("YOLO_", "ULTRALYTICS_", "XDG_", "OMP_")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    environment["HOME"] = str(tmp_path)
    run = subprocess.run([sys.executable, "-c", GUARDED_RUN], cwd=tmp_path, env=environment, capture_output=True)
    assert (run.returncode, run.stdout) == (0, b""), run.stderr.decode()
    assert {file.name for file in tmp_path.rglob("*") if file.is_file()} == {"detector.json", "weights.safetensors"}
