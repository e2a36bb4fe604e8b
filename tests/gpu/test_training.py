"""On real CUDA these allow for rounding. Under the stand-in, the weights must be the CPU's bit for bit."""

import subprocess
import sys
from dataclasses import replace
from functools import partial

import pytest
import torch
from pretend_gpu import CUDA, gpu, has_real_gpu, pretend
from toys import CPU, same_weights, toy_job, toy_learner, trained

from cgda.doctor import checks
from cgda.registry import GENERATORS, METHODS
from cgda.training import feed
from cgda.training.jobs import train
from cgda.training.loop import Run, complete


def assert_passes(finding):
    ok, detail = finding
    assert ok and (has_real_gpu() or detail.startswith("the same weights")), detail


@pytest.mark.parametrize(
    ("name", "training"),
    [
        *((name, {}) for name in (*METHODS, *GENERATORS, "recommended")),
        ("fixmatch", {"augment": "colour", "optimiser": "adamw", "balance": True, "warmup": 0.1}),
    ],
)
def test_replay_equals_eager_training(cuda, name, training):
    assert_passes(checks.replays(partial(toy_learner, name, cuda, **training)))


@pytest.mark.parametrize("name", ["freematch", "dcgan", "recommended"])
def test_the_whole_state_is_the_cpu_s(name):
    expected = Run(toy_learner(name, CPU))
    complete([expected], "test")
    with pretend() as card:
        found = Run(toy_learner(name, CUDA))
        complete([found], "test")
    assert (card.captures, card.replays) == (1, 9)
    assert found.history == expected.history
    assert same_weights(found.learner, expected.learner)


@pytest.mark.parametrize("name", ["mixmatch", "vae"])
def test_a_streamed_pool_replays_and_resumes(cuda, name, monkeypatch):
    monkeypatch.setattr(feed, "resident_bytes", lambda device: 10 * 16 * 16)
    make = partial(toy_learner, name, cuda)
    assert make().feeds[0].streamed
    assert_passes(checks.replays(make))
    assert_passes(checks.resumes(make))


@pytest.mark.parametrize("name", ["mixmatch", "dcgan", "recommended"])
def test_cards_with_bfloat16_replay_too(name):
    with pretend(capability=(8, 0)):
        assert checks.replays(partial(toy_learner, name, CUDA))[1].startswith("the same weights")


def test_jobs_together_train_the_weights_that_they_would_alone():
    jobs = [toy_job("mixmatch", 0, steps=8), toy_job("supervised", 1, steps=12), toy_job("fixmatch", 2, steps=2)]
    with pretend() as card:
        results = list(train(jobs, CUDA, None, [None] * 3, "test"))
    assert (card.captures, card.allocated) == (2, 0)
    assert all(same_weights(ours.classifier, trained(job).classifier) for ours, job in zip(results, jobs, strict=True))


def test_graphs_can_be_turned_off(said):
    with pretend() as card:
        next(train([replace(toy_job(steps=6), graphs=False)], CUDA, None, [None], "test"))
    assert (card.captures, said()) == (0, [])


def test_cudnn_is_tuned_for_steps_exact_for_predictions_and_left_as_it_was():
    def settings():
        return torch.backends.cudnn.benchmark, torch.backends.cudnn.conv.fp32_precision

    def watch(card, name):
        if name == "convolution":
            seen.add((torch.is_grad_enabled(), *settings()))

    seen, before = set(), settings()
    with pretend(before_kernel=watch):
        next(train([toy_job(steps=2)], CUDA, None, [None], "test"))
    assert seen == {(True, True, "tf32"), (False, False, "ieee")}
    assert settings() == before == (False, "tf32")


def test_the_caller_s_precision_settings_work_after_a_prediction_as_they_did_before():
    script = """
import torch
from torch import backends
from cgda.training.devices import full_precision

def under(wider):
    backends.fp32_precision = wider
    return [kind.fp32_precision for kind in (backends.cudnn.conv, backends.cuda.matmul, backends.mkldnn.matmul)]

for choose in (lambda: None, lambda: torch.set_float32_matmul_precision("medium")):
    choose()
    before = [under(wider) for wider in ("ieee", "tf32", "none")]
    for wider in ("tf32", "none"):
        under(wider)
        with full_precision():
            assert under(wider) == ["ieee"] * 3
    assert [under(wider) for wider in ("ieee", "tf32", "none")] == before
"""
    subprocess.run([sys.executable, "-c", script], check=True)  # these settings cannot be put back to their defaults


def test_a_job_s_digest_holds_its_classes_names_and_its_preprocessing():
    job = toy_job()
    changes = [{}, {"classes": ("standing", "lying")}, {"window": (0.0, 900.0)}, {"context": 2.0}]
    pools = [replace(job.labelled, spec=job.labelled.spec.model_copy(update=change)) for change in changes]
    assert len({job.digest, *(replace(job, labelled=pool).digest for pool in pools)}) == len(changes)


def test_the_estimator_fits_and_predicts():
    from cgda import CGDAClassifier

    pool = toy_job().labelled
    images, settings = pool.images()[:, 0], {"train.backbone": "small", "train.batch": 8}
    with gpu():
        model = CGDAClassifier(arm="baseline", size=16, steps=30, device="cuda", settings=settings)
        assert model.fit(images, pool.labels).score(images, pool.labels) > 0.8
