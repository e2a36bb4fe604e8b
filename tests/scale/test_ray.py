"""Jobs on a real Ray cluster of two nodes, a CPU each."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import torch
from safetensors.torch import save_file
from toys import CPU, bars, same_weights, toy_job, trained
from workspaces import contents, metrics

from cgda.config.schema import Config, Ray
from cgda.errors import CgdaError
from cgda.pipeline.executor import execute
from cgda.pipeline.ray.cluster import join
from cgda.recipe.features import encode
from cgda.training.backbones import Network
from cgda.training.encoders import Encoder, EncoderSpec

pytestmark = pytest.mark.services

# `ray start` cannot add a second node without looking for a route to 8.8.8.8, and this class can.
TWO_NODES = """
import signal, sys
from ray.cluster_utils import Cluster

node = {"num_cpus": 1, "num_gpus": 0, "object_store_memory": 10**8, "node_ip_address": "127.0.0.1"}
head = {"gcs_server_port": int(sys.argv[1]), "include_dashboard": False, "no_monitor": True}
cluster = Cluster(initialize_head=True, head_node_args=node | head)
cluster.add_node(**node)
print("two nodes", flush=True)
signal.pause()
"""
QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_USAGE_STATS_REPORT_URL": "", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
TOKEN = {"RAY_AUTH_TOKEN": "dummy"}


@pytest.fixture(scope="module")
def cluster(loopback):
    (loopback.folder / "ray_bootstrap_config.yaml").write_text("{}")  # without it, the head asks for cloud metadata
    with (
        loopback.server("-c", TWO_NODES, says="two nodes", **QUIET, **TOKEN) as server,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv(*next(iter(TOKEN.items())))
        yield server
        import ray

        ray.shutdown()


@pytest.fixture
def on_ray(cluster, tmp_path):
    stage = SimpleNamespace(config=Config(ray=Ray(address=cluster.address)), device=CPU, checkpoints=tmp_path)
    return lambda jobs: execute(jobs, ["job"] * len(jobs), [None] * len(jobs), stage)


def training_workers(cluster):
    found = []
    for process in cluster.process.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            found += [process] if "ray::_train" in " ".join(process.cmdline()) else []
    return found


def test_both_nodes_work_and_a_killed_workers_job_is_retried(cluster, on_ray):
    def kill_one_of_two():
        while not over.wait(0.3):
            if len(workers := training_workers(cluster)) == 2:
                nodes = {worker.ppid() for worker in workers}
                workers[0].kill()
                return nodes
        return set()

    jobs, over = [toy_job("mixmatch", seed, steps=200) for seed in (0, 1)], threading.Event()
    with ThreadPoolExecutor() as threads:
        killer = threads.submit(kill_one_of_two)
        try:
            results = dict(on_ray(jobs))
        finally:
            over.set()
    assert len(killer.result()) == 2
    for position, job in enumerate(jobs):
        alone = trained(job)
        assert same_weights(results[position].classifier, alone.classifier)
        assert results[position].history == alone.history


def test_arrays_are_sent_once_and_ended_jobs_never_again(on_ray, monkeypatch):
    first = toy_job("fixmatch")
    jobs = [replace(first, seed=seed) for seed in range(3)]
    interrupted = on_ray(jobs)
    ended, _ = next(interrupted)
    interrupted.close()

    from cgda.pipeline.ray import remote

    sent, stored, pack, put = [], [], remote._pack, remote.ray.put
    monkeypatch.setattr(remote, "_pack", lambda job, *rest: sent.append(job.seed) or pack(job, *rest))
    monkeypatch.setattr(remote.ray, "put", lambda array: stored.append(len(array)) or put(array))
    assert sorted(dict(on_ray(jobs))) == [0, 1, 2]
    assert sent == [seed for seed in range(3) if seed != ended]
    assert stored == [24, 40, 20]


def test_weights_travel_with_the_job_and_its_errors_come_back(on_ray, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # so that the name means nothing on the nodes
    # At 16 pixels it strides over a map of one pixel, whose bfloat16 gradient oneDNN does not repeat exactly.
    job = toy_job(backbone="test_resnet", size=32, weights="body.safetensors", steps=4)
    body = Network("test_resnet", job.labelled.spec.model_copy(update={"channels": 3})).body
    head = {"fc.weight": torch.zeros(1000, body.num_features), "fc.bias": torch.zeros(1000)}
    save_file({name: value.contiguous() for name, value in body.state_dict().items()} | head, "body.safetensors")
    assert same_weights(dict(on_ray([job]))[0].classifier, trained(job).classifier)
    with pytest.raises(CgdaError, match=r"^'nothing' is not a backbone"):
        list(on_ray([toy_job(backbone="nothing")]))


def test_frozen_features_come_back_in_order_and_as_computed_here(cluster):
    join(cluster.address)
    from cgda.pipeline.ray.remote import encode_remotely

    encoder = Encoder(EncoderSpec(backbone="test_convnext", size=32, layers=True)).eval()
    pools = [bars(count, count) for count in (9, 4, 7)]
    for pool, features in zip(pools, encode_remotely(encoder, pools, CPU), strict=True):
        np.testing.assert_array_equal(features, encode(encoder, pool))


def test_a_sweep_gives_the_same_results_in_turn_and_on_ray(cluster, finished, new_workspace, loopback, mlflow_uri):
    workspace, variables = new_workspace("on-ray"), {"MLFLOW_TRACKING_URI": mlflow_uri, "MLFLOW_EXPERIMENT_NAME": "ray"}
    assert "on Ray" in loopback.run(workspace, "cgda", "run", RAY_ADDRESS=cluster.address, **variables | TOKEN)
    assert metrics(workspace, "main") == metrics(finished, "main")
    weights = contents(workspace / "work", "*.safetensors")
    assert weights == contents(finished / "work", "*.safetensors")
    assert sum("sweep_beta" in path.parts for path in weights) == 4


def test_a_port_that_is_not_rays_is_an_error(loopback, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        code = f"""
from cgda.pipeline.ray.cluster import CgdaError, join
try:
    join("127.0.0.1:{silent.getsockname()[1]}")
except CgdaError as error:
    print(error)
"""
        assert "Could not join Ray at 127.0.0.1" in loopback.run(tmp_path, "python", "-c", code, **TOKEN)
