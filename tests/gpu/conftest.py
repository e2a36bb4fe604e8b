import pytest
from pretend_gpu import gpu

from cgda.training.devices import say_once


@pytest.fixture
def cuda():
    with gpu() as device:
        yield device


@pytest.fixture
def said(capsys):
    """The lines that have been printed for the user since the last call."""
    say_once.cache_clear()
    return lambda: [line.strip() for line in capsys.readouterr().err.splitlines()]
