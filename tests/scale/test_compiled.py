"""Compilation is for GPUs. Here its tracing is rehearsed with backends that keep the eager arithmetic."""

from dataclasses import replace

import pytest
import torch
from functorch.compile import nop
from torch._dynamo.backends.common import aot_autograd
from torch._dynamo.testing import CompileCounterWithBackend
from toys import CPU, same_weights, toy_job

from cgda.training import compiled
from cgda.training.devices import say_once
from cgda.training.jobs import ClassifierLearner


def stepped(job, steps=4):
    learner = ClassifierLearner(job, CPU)
    for _ in range(steps):
        learner.step()
    return learner


@pytest.mark.parametrize(("method", "backend"), [("mixmatch", "aot_eager"), ("freematch", "eager")])
def test_one_graph_serves_every_seed_and_trains_the_eager_weights(method, backend, monkeypatch):
    counter, calls = CompileCounterWithBackend(backend), []

    def counting(graph, inputs):
        run = counter(graph, inputs)
        return lambda *values: calls.append(1) or run(*values)

    monkeypatch.setattr(compiled, "BACKEND", counting)
    for seed in (0, 1):
        job = toy_job(method, seed)
        ours, eager = stepped(replace(job, compiled=True)), stepped(job)
        torch.testing.assert_close(ours.state_dict(), eager.state_dict())
        assert torch.equal(ours.draws.generator.get_state(), eager.draws.generator.get_state())
    assert (counter.frame_count, len(calls)) == (1, 8)  # for each seed, a trial and every step but the first
    assert "grid_sample" in counter.graphs[0].code


def broken(graph, inputs):
    raise RuntimeError("no C compiler")


@pytest.mark.parametrize(
    "backend", [broken, aot_autograd(fw_compiler=nop, bw_compiler=broken)], ids=["forward", "back"]
)
def test_a_failing_compiler_is_reported_and_costs_no_run(backend, monkeypatch, capsys):
    say_once.cache_clear()
    monkeypatch.setattr(compiled, "BACKEND", backend)
    job = toy_job("freematch")
    assert same_weights(stepped(replace(job, compiled=True)), stepped(job))
    (line,) = capsys.readouterr().err.splitlines()
    assert "Training uncompiled" in line and "no C compiler" in line
