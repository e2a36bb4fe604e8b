from unittest.mock import patch

import pytest
import torch
from pretend_gpu import gpu

from cgda.training.devices import say_once


@pytest.fixture(scope="module", autouse=True)
def cpu_in_float32():
    """The stand-in's weights are compared with the CPU's, and its card has no bfloat16."""
    with patch.object(torch.cpu, "_is_avx512_bf16_supported", lambda: False):
        yield


@pytest.fixture
def cuda():
    with gpu() as device:
        yield device


@pytest.fixture
def said(capsys):
    """The lines that have been printed for the user since the last call."""
    say_once.cache_clear()
    return lambda: [line.strip() for line in capsys.readouterr().err.splitlines()]
