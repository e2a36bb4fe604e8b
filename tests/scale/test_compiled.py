"""Compilation is for GPUs. Here its tracing is rehearsed with backends that keep the eager arithmetic."""

from dataclasses import replace

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from toys import CPU, same_weights, toy_job

from cgda.training import compiled
from cgda.training.jobs import ClassifierLearner


def stepped(job, steps=4):
    learner = ClassifierLearner(job, CPU)
    for _ in range(steps):
        learner.step()
    return learner


@pytest.mark.parametrize(("method", "backend"), [("mixmatch", "aot_eager"), ("freematch", "eager")])
def test_one_graph_serves_every_seed_and_trains_the_eager_weights(method, backend, monkeypatch):
    counter = CompileCounterWithBackend(backend)
    monkeypatch.setattr(compiled, "BACKEND", counter)
    for seed in (0, 1):
        job = toy_job(method, seed)
        ours, eager = stepped(replace(job, compiled=True)), stepped(job)
        torch.testing.assert_close(ours.state_dict(), eager.state_dict())
        assert torch.equal(ours.draws.generator.get_state(), eager.draws.generator.get_state())
    assert counter.frame_count == 1
    assert "grid_sample" in counter.graphs[0].code


def test_a_failing_compiler_is_reported_and_costs_no_run(monkeypatch, capsys):
    def broken(graph, inputs):
        raise RuntimeError("no C compiler")

    monkeypatch.setattr(compiled, "BACKEND", broken)
    assert same_weights(stepped(replace(toy_job(), compiled=True)), stepped(toy_job()))
    assert capsys.readouterr().err.count("no C compiler") == 1
