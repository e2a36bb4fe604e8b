import json
from functools import partial

import pytest
from pretend_gpu import CUDA, gpu, has_real_gpu, pretend
from pretend_gpu.graphs import Graph
from toys import toy_learner

from cgda.data.crops import cut
from cgda.doctor import checks, examine
from cgda.registry import GENERATORS, METHODS


def test_on_a_gpu_it_checks_every_method_and_generator(monkeypatch, capsys):
    monkeypatch.setattr(checks, "TIMED", {"backbone": "small"})
    monkeypatch.setattr(checks, "TIMED_STEPS", 1)
    monkeypatch.setattr(checks, "replays", lambda make: (True, "as test_training.py does"))
    with gpu():
        passed = examine("auto", as_json=True)
    report = json.loads(capsys.readouterr().out)
    found = {check.pop("name"): check for check in report["checks"]}
    assert passed == all(check["ok"] for check in found.values())
    assert "× the speed of an eager one" in found.pop("speed")["detail"]  # too short to judge
    assert [check for check in found.values() if not check["ok"]] == []
    replays = {f"replay of {name}" for name in (*METHODS, *GENERATORS, "recommended")}
    assert replays | {"resume", "jobs together", "detector", "crops"} < set(found)
    assert report["device"] == "cuda" and report["gpu"]["GiB"] > 0 and "torch" in report["versions"]
    assert has_real_gpu() or found["jobs together"]["detail"].startswith("the same weights")


@pytest.mark.parametrize("device", ["auto", "cuda"])
def test_an_unusable_card_and_a_crashing_check_fail_and_the_rest_still_run(device, monkeypatch, capsys):
    def too_old(card, name):
        raise RuntimeError("The NVIDIA driver on your system is too old")

    monkeypatch.setattr(checks, "detects", lambda device: 1 / 0)
    with pretend(driver="11.4", before_kernel=too_old):
        assert not examine(device, as_json=False)
    lines = {line[9:].partition(":")[0]: line for line in capsys.readouterr().out.splitlines()}
    assert lines["device"].startswith("FAILED") and "Update the driver" in lines["device"]
    assert lines["detector"].startswith("FAILED") and "ZeroDivisionError" in lines["detector"]
    assert lines["training"].startswith("ok") and lines["resume"].startswith("ok")


def test_a_card_that_cuts_other_crops_fails_the_check(monkeypatch):
    monkeypatch.setattr(checks, "cut", lambda image, boxes, spec: cut(image, boxes + image.is_cuda, spec))
    with gpu() as device:
        assert not checks.cuts(device)[0]


@pytest.mark.parametrize("name", ["mixmatch", "dcgan"])
def test_a_graph_that_repeats_its_draws_fails_the_check(name, monkeypatch):
    def replay(graph, real=Graph.replay):
        graph.undo()
        real(graph)

    monkeypatch.setattr(Graph, "replay", replay)
    with pretend():
        ok, detail = checks.replays(partial(toy_learner, name, CUDA))
    assert not ok, detail
