import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cgda.evaluation.detection import clear_of, score_detections

CLASSES = ("car", "bicycle", "bus")


def boxes(*rows):
    """From (image, left edge, label) and, for a detection, its score. Each is 10 pixels square."""
    table = pd.DataFrame([(*row, 1.0)[:4] for row in rows], columns=["image", "xmin", "label", "score"])
    return table.assign(ymin=0, xmax=table.xmin + 10, ymax=10, unit=table.image, kept=table.score >= 0.25)


def test_a_worked_example():
    truth = boxes(("a", 0, 0), ("a", 20, 0), ("b", 0, 1), ("b", 20, 1))
    found = boxes(
        ("a", 3, 0, 0.9),  # right: the overlap is 7/13
        ("empty", 0, 0, 0.8),  # on nothing
        ("a", 20, 0, 0.1),  # right, but under the threshold
        ("b", 0, 2, 0.7),  # the wrong name
        ("b", 24, 1, 0.6),  # the overlap is only 6/14
    )
    scores, outcomes = score_detections(truth, found, CLASSES)
    assert [scores[name] for name in ("precision", "recall", "detector_recall")] == [0.25, 0.25, 0.5]
    cars = (51 * 1 + 50 * 2 / 3) / 101  # precision at 101 levels of recall
    assert [each["ap50"] for each in scores["classes"].values()] == [pytest.approx(cars), 0, None]
    assert scores["map50"] == pytest.approx(cars / 2)
    assert scores["classes"]["bicycle"]["detector_recall"] == 0.5 and scores["classes"]["bus"]["recall"] is None
    assert outcomes.groupby("outcome").xmin.agg(list).to_dict() == {
        "right": [3],
        "missed": [20, 0, 20],
        "false_alarm": [0, 0, 24],
    }


def test_no_detections_find_nothing():
    scores, _ = score_detections(boxes(("a", 0, 0)), boxes(("a", 0, 0))[:0], CLASSES)
    assert (scores["precision"], scores["recall"], scores["map50"]) == (None, 0, 0)


def test_detections_on_ignored_boxes_are_set_aside():
    found = boxes(("a", 1, 0), ("a", 20, 0), ("b", 2, 0))
    assert clear_of(found, boxes(("a", 0, 1))).xmin.tolist() == [20, 2]
    assert len(clear_of(found, found[:0])) == 3


@settings(max_examples=10)
@given(st.integers(1, 130), st.integers(0, 99))
def test_each_object_is_found_once_however_many_share_a_frame(count, seed):
    rng = np.random.default_rng(seed)
    truth = boxes(*(("a", 20 * place, rng.integers(3)) for place in range(count)))
    twice = pd.concat([truth, truth.assign(score=0.5)]).sample(frac=1, random_state=seed)
    scores, _ = score_detections(truth, twice, CLASSES)
    assert (scores["precision"], scores["recall"], scores["map50"]) == (0.5, 1, pytest.approx(1))
