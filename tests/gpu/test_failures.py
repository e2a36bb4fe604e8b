"""Each failure ends in a trained model, or in a message with the remedy."""

from dataclasses import replace

import pytest
import torch
from pretend_gpu import CUDA, pretend
from torch import nn
from toys import CPU, bars, same_weights, toy_job, trained

from cgda.errors import CgdaError, explain
from cgda.training import backbones, groups
from cgda.training.devices import resolve_device
from cgda.training.inference import over_pool
from cgda.training.jobs import train

NO_ENGINE = "FIND was unable to find an engine to execute this computation"


def on_gpu(*jobs):
    return [result.classifier for result in train(jobs, CUDA, None, [None] * len(jobs), "test")]


def raising(error, when=lambda card, name: True):
    def before_kernel(card, name):
        if when(card, name):
            raise error()

    return before_kernel


class ReadsBack(nn.Module):
    def forward(self, images):
        return images / images.abs().max().item()


class CopiesFromHost(nn.Module):
    def forward(self, images):
        return images * torch.full((1,), 0.5).to(images.device)


class ReplacesBuffer(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("mean", torch.zeros(()))

    def forward(self, images):
        if self.training:
            self.mean = self.mean.lerp(images.mean(), 0.5)
        return images - self.mean


@pytest.mark.parametrize(
    ("layer", "reason"), [(ReadsBack, "the host"), (CopiesFromHost, "the host"), (ReplacesBuffer, "live.body.0.mean")]
)
def test_a_network_that_a_graph_cannot_hold_trains_eagerly(layer, reason, said, monkeypatch):
    def build(name, channels, size):
        body, width = backbones.small(channels, size)
        return nn.Sequential(layer(), body), width

    monkeypatch.setattr(backbones, "build_backbone", build)
    job = toy_job(steps=6)
    with pretend() as card:
        first, _ = on_gpu(job, replace(job, seed=1))
    (line,) = said()
    assert "without CUDA graphs" in line and reason in line
    assert card.captures == 0 and same_weights(first, trained(job).classifier)


def test_edgenext_which_copies_from_the_host_trains(cuda):
    job = toy_job(backbone="edgenext_xx_small", size=32, steps=4, batch=2, optimiser="adamw", lr=1e-3)
    (result,) = train([replace(job, validation=job.validation[:4])], cuda, None, [None], "test")
    assert len(result.history) == 4


def test_convit_whose_buffer_changes_shape_trains():
    job = toy_job(backbone="convit_tiny", size=32, steps=2, batch=2, optimiser="adamw", lr=1e-3)
    assert len(trained(job).history) == 2


@pytest.mark.parametrize("spoils", [True, False])
@pytest.mark.parametrize("kernel", ["native_batch_norm", "convolution_backward", "_foreach_lerp_"])
def test_a_capture_that_fails_midway_costs_nothing(kernel, spoils, said):
    def fail(card, name):
        if card.capture and name == kernel:
            card.capture.spoilt = spoils
            raise torch.OutOfMemoryError("CUDA out of memory.")

    job = toy_job("mixmatch", steps=5)
    with pretend(before_kernel=fail) as card:
        (ours,) = on_gpu(job)
    assert said() == ["Training without CUDA graphs, which is slower (CUDA out of memory.)"]
    assert not card.open_pools and same_weights(ours, trained(job).classifier)


def test_a_card_that_can_capture_nothing_trains(said):
    with pretend(before_kernel=raising(lambda: RuntimeError("not supported"), lambda card, _: card.capture)):
        on_gpu(toy_job(steps=5))
    assert said() == ["Training without CUDA graphs, which is slower (not supported)"]


@pytest.mark.parametrize(
    ("error", "card", "remedy"),
    [
        (RuntimeError("The NVIDIA driver on your system is too old"), {"driver": "12.2"}, "to 12.2.*Update the driver"),
        (RuntimeError("CUDA error: no kernel image is available"), {"capability": (6, 1)}, "capability 6.1. Install"),
        (AssertionError("Torch not compiled with CUDA enabled"), {}, "has no CUDA. Install"),
        (RuntimeError("CUDA error: out of memory"), {}, "End the other programs"),
        (RuntimeError(NO_ENGINE), {}, "find an engine.*reinstall torch"),
    ],
)
def test_a_card_that_cannot_compute_is_explained(error, card, remedy, said):
    with pretend(before_kernel=raising(lambda: error), **card):
        with pytest.raises(CgdaError, match=remedy) as refusal:
            resolve_device("cuda")
        assert resolve_device("auto") == resolve_device("auto") == CPU
    (line,) = said()
    assert line.removeprefix("The GPU cannot be used, so this runs on the CPU. ") in str(refusal.value)


def test_auto_is_quiet_with_a_working_card_and_with_none(said):
    with pretend():
        assert resolve_device("auto").type == "cuda"
    with pretend(driver=None, before_kernel=raising(lambda: RuntimeError("Found no NVIDIA driver"))):
        assert resolve_device("auto") == CPU
        with pytest.raises(CgdaError, match="no such GPU"):
            resolve_device("cuda:1")
    assert said() == []


@pytest.fixture
def group_sizes(monkeypatch):
    sizes, complete = [], groups.complete
    monkeypatch.setattr(groups, "complete", lambda runs, title: complete(runs, title) or sizes.append(len(runs)))
    return sizes


def test_a_group_is_sized_from_its_jobs_measured_peak(group_sizes):
    jobs = [toy_job(seed=seed, steps=5) for seed in range(3)]
    with pretend() as card:
        on_gpu(jobs[0])
    # The attempt is never made, so it does not matter whether the driver would refuse it or swap.
    with pretend(memory=3 * card.reserved) as card:
        results = on_gpu(*jobs)
    assert (group_sizes, card.captures) == ([1, 2, 1], 3)
    assert same_weights(results[2], trained(jobs[2]).classifier)


@pytest.mark.parametrize("error", [torch.OutOfMemoryError, lambda: RuntimeError(NO_ENGINE)])
def test_jobs_that_run_out_of_memory_together_train_apart(error, group_sizes):
    jobs = [toy_job(seed=seed, steps=2) for seed in range(2)]
    second_job = raising(error, lambda card, name: name == "convolution" and len(card.streams) == 3)
    with pretend(before_kernel=second_job):
        results = on_gpu(*jobs)
    assert group_sizes == [1, 1]
    assert all(same_weights(ours, trained(job).classifier) for ours, job in zip(results, jobs, strict=True))


def test_a_job_with_no_room_to_validate_beside_its_graph_trains_eagerly(said):
    job = toy_job(steps=6)
    beside_the_graph = raising(torch.OutOfMemoryError, lambda card, _: card.replays and card.stream is card.streams[1])
    with pretend(before_kernel=beside_the_graph):
        (ours,) = on_gpu(job)
    assert "without CUDA graphs" in said()[0] and same_weights(ours, trained(job).classifier)


def test_a_job_that_never_fits_names_what_to_lower():
    with pretend(memory=2**20), pytest.raises(CgdaError, match=r"Out of memory. Lower the batch \(train.batch"):
        on_gpu(toy_job(), toy_job(seed=1))


def test_a_lack_of_memory_is_seen_behind_a_spoilt_capture():
    masking = RuntimeError("CUDA error: operation failed due to a previous error during capture")
    assert explain(masking) is None
    masking.__context__ = RuntimeError(NO_ENGINE)
    assert explain(masking).startswith("Out of memory")


def test_predictions_shrink_their_batch_to_fit():
    pool, sizes = bars(50), []

    def total(crops):
        sums = crops.float().sum((1, 2, 3))
        sizes.append(len(crops))
        return sums

    with pretend(memory=20_000):
        assert over_pool(total, pool, CUDA).tolist() == pool.images().sum((1, 2, 3)).tolist()
    assert sizes == [12, 12, 12, 12, 2]
    with pretend(memory=1000), pytest.raises(torch.OutOfMemoryError):
        over_pool(total, pool, CUDA)
