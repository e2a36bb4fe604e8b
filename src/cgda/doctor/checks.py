"""The doctor's checks. Each returns whether it passed, and what it found."""

import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from cgda.data.crops import cut
from cgda.data.pools import CropSpec
from cgda.detection.yolo import detect, fit_detector
from cgda.doctor.toys import bars, toy_job, toy_learner
from cgda.evaluation.metrics import score
from cgda.registry import GENERATORS, METHODS
from cgda.training.jobs import ClassifierLearner, train
from cgda.training.loop import Learner, Run, complete
from cgda.training.stepper import EAGER_STEPS, Stepper

Finding = tuple[bool, str]
Make = Callable[[], Learner]
ROUNDING = 0.1  # of the way that the weights moved; some of CUDA's sums have no fixed order, and Adam magnifies that
TIMED = {"backbone": "vgg16_bn", "size": 32, "batch": 64}
TIMED_STEPS = 30


def checks_for(device: torch.device) -> dict[str, Callable[[], Finding]]:
    learners = {name: partial(toy_learner, name, device) for name in (*METHODS, *GENERATORS, "recommended")}
    checks: dict[str, Callable[[], Finding]] = {
        "training": partial(learns, device),
        "resume": partial(resumes, learners["freematch"]),
        "detector": partial(detects, device),
    }
    if device.type == "cuda":
        checks["crops"] = partial(cuts, device)
        checks |= {f"replay of {name}": partial(replays, make) for name, make in learners.items()}
        checks["jobs together"] = partial(shares, learners["mixmatch"], learners["fixmatch"])
        checks["speed"] = partial(gains_speed, device)
    return checks


def learns(device: torch.device) -> Finding:
    """A classifier learns, and predicts on this device what it does on the CPU."""
    (trained,), test = train([toy_job(steps=60)], device, None, [None], "Training"), bars(60, seed=3)
    on_cpu, here = trained.classifier.logits(test, False), trained.classifier.to(device).logits(test, False)
    auc, gap = score(here, test.labels)["auc"], float(np.abs(here - on_cpu).max() / np.abs(on_cpu).max())
    agreement = f"; its logits are within {gap:.0e} of the CPU's" if device.type == "cuda" else ""
    return auc > 0.9 and gap < 1e-4, f"AUC {auc:.2f} on an easy problem{agreement}"


def cuts(device: torch.device) -> Finding:
    """Training crops are cut on the GPU, by torchvision's own kernel, and those of a prediction on the CPU."""
    image = torch.from_numpy(np.random.default_rng(0).uniform(7000, 9000, (48, 64, 1))).float()
    boxes = torch.tensor([[3.5, 2, 60, 40], [0, 30, 9, 48]])
    spec = CropSpec(classes=("a", "b"), channels=1, size=16, context=1.2)
    here = cut(image.to(device), boxes.to(device), spec).cpu()
    gap = int((here.int() - cut(image, boxes, spec).int()).abs().max())
    return gap <= 1, f"they are within {gap} grey levels of the CPU's"


def replays(make: Make) -> Finding:
    run = Run(make())
    with repeatable():
        for _ in range(EAGER_STEPS + 1):
            run.advance()
    if run.stepper.graph is None:
        return False, "the step was not captured, so it trains eagerly"
    return _compared([run], make, "eager training", graphs=False)


def resumes(make: Make) -> Finding:
    first = Run(make())
    with tempfile.TemporaryDirectory() as folder, repeatable():
        for _ in range(3 * first.round_length):
            first.advance()
        with first.stepper.on_stream():
            first.save(Path(folder, "checkpoint.pt"))
        return _compared([Run(make(), Path(folder, "checkpoint.pt"))], make, "an unbroken run")


def shares(make: Make, other: Make) -> Finding:
    return _compared([Run(make()), Run(other()), Run(make())], make, "a run alone")


def detects(device: torch.device) -> Finding:
    image, losses = np.zeros((64, 64, 1), np.uint8), []
    image[8:30, 8:30] = 255
    with tempfile.TemporaryDirectory() as name:
        fit_detector(
            [(image, np.array([[8, 8, 30, 30]]))],
            model="yolov8n.yaml",
            steps=2,
            batch=2,
            size=64,
            lr=0.002,
            seed=0,
            device=device,
            out=Path(name),
            scratch=Path(name),
            on_loss=lambda _, parts: losses.append(sum(parts.values())),
        )
        found = detect(Path(name), [("square", image)], floor=0, device=device)
    return len(found) > 0, f"two steps of YOLOv8n, at a loss of {losses[-1]:.1f}, then {len(found)} boxes"


def gains_speed(device: torch.device) -> Finding:
    def milliseconds(graphs: bool) -> float:
        stepper = Stepper(ClassifierLearner(toy_job("mixmatch", **TIMED), device), graphs)  # type: ignore[arg-type]
        for count in (EAGER_STEPS + 2, TIMED_STEPS):
            start = time.perf_counter()
            for _ in range(count):
                stepper()
            torch.cuda.synchronize(device)
        return 1000 * (time.perf_counter() - start) / TIMED_STEPS

    eager, replayed = milliseconds(False), milliseconds(True)
    step = f"a MixMatch step of {TIMED['backbone']} takes {replayed:.1f} ms"
    # A slow card is kept busy without a graph, and gains nothing.
    return replayed < 1.2 * eager, f"{step}, {eager / replayed:.1f}× the speed of an eager one"


@contextmanager
def repeatable() -> Iterator[None]:
    cudnn = torch.backends.cudnn
    before, cudnn.deterministic = cudnn.deterministic, True
    try:
        yield
    finally:
        cudnn.deterministic = before


def _compared(runs: list[Run], make: Make, name: str, graphs: bool = True) -> Finding:
    """Complete the runs together, and set the first beside a fresh learner that trains by itself."""
    control = Run(make(), graphs=graphs)
    start = _weights(make())
    with repeatable():
        complete(runs, "Checking")
        complete([control], "Checking")
    found, expected = _weights(runs[0].learner), _weights(control.learner)
    gap = float((found - expected).norm() / (expected - start).norm())
    if gap == 0:
        return True, f"the same weights as {name}"
    return gap < ROUNDING, f"the weights differ from those of {name} by {gap:.1%} of their change"


def _weights(learner: Learner) -> Tensor:
    return torch.cat([weight.detach().flatten() for weight in learner.parameters() if weight.requires_grad])
