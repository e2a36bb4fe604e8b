import socket
from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from toys import CPU, toy_job, trained

from cgda.config.schema import Config, Losses, Ray
from cgda.errors import CgdaError
from cgda.pipeline import executor
from cgda.pipeline.ray import cluster
from cgda.training.loop import has_ended

GPU = torch.device("cuda")


@given(st.integers(0, 40), st.integers(1, 9))
def test_groups_hold_every_job_once_and_no_more_than_a_gpus_share(count, gpus):
    groups = executor.grouped(range(count), GPU, gpus)
    assert [job for group in groups for job in group] == list(range(count))
    assert all(len(group) <= 4 and (len(group) - 1) * gpus < count for group in groups)
    assert len(executor.grouped(range(count), CPU, gpus)) == count


def test_only_code_that_runs_long_enough_on_a_gpu_is_compiled(monkeypatch):
    job = toy_job("mixmatch", steps=15_000)
    jobs = [job, replace(job, seed=1), replace(job, losses=Losses(beta=3))]

    def compiled(*arguments):
        return [job.compiled for job in executor.with_compilation(jobs, *arguments)]

    assert compiled("auto", GPU) == [True, True, False]
    assert compiled(False, GPU) == compiled(True, CPU) == [False] * 3
    assert compiled(True, GPU) == [True] * 3
    monkeypatch.setattr(executor, "_compiled_here", {executor._code(jobs[2])})
    assert compiled("auto", GPU) == [True] * 3


def test_only_a_run_s_last_checkpoint_counts_as_its_end(tmp_path):
    job = toy_job(steps=4)
    assert not has_ended(job.checkpoint(tmp_path), 4)
    trained(job, tmp_path)
    assert has_ended(job.checkpoint(tmp_path), 4)
    assert not has_ended(job.checkpoint(tmp_path), 5)


def test_the_address_is_checked_before_ray_loads(monkeypatch):
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    assert cluster.cluster_address(Config()) is None
    for wrong in ("auto", "local", "ray://127.0.0.1:10001", "127.0.0.1:99999"):
        with pytest.raises(CgdaError, match=r"^ray\.address is .* HOST:PORT"):
            cluster.cluster_address(Config(ray=Ray(address=wrong)))
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        monkeypatch.setenv("RAY_ADDRESS", address := f"127.0.0.1:{ours.getsockname()[1]}")
        with pytest.raises(CgdaError, match=r"^RAY_ADDRESS is .* does not answer"):
            cluster.cluster_address(Config())
        ours.listen()
        assert cluster.cluster_address(Config()) == address
        monkeypatch.setattr(cluster, "find_spec", lambda name: None)
        with pytest.raises(CgdaError, match="Ray is not installed"):
            cluster.cluster_address(Config())
