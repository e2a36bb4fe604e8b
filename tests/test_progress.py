import queue

import pytest

from cgda import progress as module
from cgda.progress import duration, progress, working


@pytest.fixture
def log(monkeypatch):
    """The lines of a log whose clock the test sets."""
    lines = queue.Queue()
    lines.now = 0
    monkeypatch.setattr(module, "monotonic", lambda: lines.now)
    monkeypatch.setattr(module, "SECONDS_BETWEEN_LINES", 0.005)
    monkeypatch.setattr(module.console, "print", lines.put)
    monkeypatch.setattr(module.console, "_force_terminal", False)
    return lines


def next_line(log):
    log.queue.clear()
    log.get(timeout=30)  # may have been worded before the clock was set
    return log.get(timeout=30).strip()


def test_a_log_hears_the_step_and_the_time_left_even_while_one_step_lasts(log):
    with working("detector med"):
        log.now = 30
        assert next_line(log) == "detector med: 30 s so far"
        for step in progress(range(1200), "Fitting"):
            if step == 300:
                log.now = 150
                assert next_line(log) == "detector med: 2 min so far; Fitting: 300 of 1,200, about 6 min left"
    assert not module._tasks


def test_work_of_unknown_length_is_counted_and_may_be_abandoned(log):
    items = progress((letter for letter in "abc"), "Detecting")
    assert [next(items), next(items)] == ["a", "b"]
    log.now = 40
    assert next_line(log) == "Detecting: 1 done, 40 s so far"
    items.close()
    assert not module._tasks


def test_quick_work_says_nothing(capsys):
    assert list(progress([1, 2], "Reading")) == [1, 2]
    assert capsys.readouterr() == ("", "")


def test_durations_take_the_unit_that_suits_them():
    assert [duration(seconds) for seconds in (4.4, 89, 600, 9000)] == ["4 s", "89 s", "10 min", "2.5 h"]
