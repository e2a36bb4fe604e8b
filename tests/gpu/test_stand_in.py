"""The stand-in fails where CUDA would, so that passing under it means something."""

import pytest
import torch
from pretend_gpu import CUDA, pretend


@pytest.fixture
def card():
    with pretend(memory=2**20) as card:
        yield card


def captured(step):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=torch.cuda.Stream()):
        step()
    return graph


@pytest.mark.parametrize(
    "read",
    [
        lambda x: x.sum().item(),
        lambda x: x.tolist(),
        lambda x: x.cpu(),
        lambda x: bool(x[0]),
        lambda x: x[x > 0],
        lambda x: x + torch.tensor([1.0], device=x.device),
        lambda x: x.copy_(torch.ones(2)),
    ],
)
def test_the_host_spoils_a_capture_and_later_draws(card, read):
    values = torch.ones(2, device=CUDA)
    read(values)
    with pytest.raises(RuntimeError, match="previous error during capture"):
        captured(lambda: read(values))
    with pytest.raises(RuntimeError, match="outside graph capture"):
        torch.rand(1, device=CUDA)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda x: x + torch.ones(2), "same device"),
        (lambda x: torch.nn.Linear(2, 2)(x), "same device"),
        (lambda x: x.numpy(), "to numpy"),
        (lambda x: x.uniform_(generator=torch.Generator()), "generator"),
        (lambda x: x.repeat(2**18), "out of memory"),
    ],
)
def test_cpu_tensors_and_too_much_memory_are_refused(card, mistake, message):
    with pytest.raises((RuntimeError, TypeError), match=message):
        mistake(torch.ones(2, device=CUDA))


def test_a_capture_runs_nothing_and_replays_miss_a_replaced_buffer_and_a_host_s_scalar(cuda):
    state = {name: torch.zeros((), device=cuda) for name in ("kept", "replaced")}
    increment = torch.tensor(1.0)

    def step():
        state["kept"] += increment
        state["replaced"] = state["replaced"] + 1

    start = state["replaced"]
    graph = captured(step)
    assert state["kept"].item() == start.item() == 0
    increment += 100
    for _ in range(3):
        graph.replay()
    assert {name: value.item() for name, value in state.items()} == {"kept": 3, "replaced": 1}


def test_reading_another_stream_s_work_needs_a_wait(card):
    values, stream = torch.ones(2, device=CUDA), torch.cuda.Stream()
    with torch.cuda.stream(stream), pytest.raises(RuntimeError, match="race"):
        values.sum()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        assert values.sum().item() == 2


def test_it_leaves_torch_as_it_was():
    before = torch.Generator, torch.load, torch.cuda.Stream
    with pretend():
        assert torch.ones(1).to("cuda").device == CUDA
    assert (torch.Generator, torch.load, torch.cuda.Stream) == before
