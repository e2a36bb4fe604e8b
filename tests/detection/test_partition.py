import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cgda.detection.partition import CORNERS, pairwise_iou, partition_detections


def partition(detections, boxes, min_confidence=0.1, min_iou=0.2):
    return partition_detections(
        pd.DataFrame(detections, columns=["image", *CORNERS, "confidence"]),
        pd.DataFrame(boxes, columns=["image", *CORNERS, "label"]),
        min_confidence,
        min_iou,
    )


def test_eq_2_worked_values():
    others = np.array([[0, 0, 10, 10], [5, 5, 15, 15], [0, 0, 10, 2], [10, 0, 20, 10], [20, 20, 30, 30]])
    assert pairwise_iou(others[:1], others).tolist() == [[1, 25 / 175, 0.2, 0, 0]]
    assert pairwise_iou(np.ones((1, 4)), np.ones((1, 4))).tolist() == [[0]]


@pytest.mark.parametrize(
    ("detection", "expected"),
    [
        (("a", 0, 0, 10, 5, 0.9), [0.5, "strong", "car"]),
        (("a", 0, 0, 10, 5, 0.1), [0.5, "strong", "car"]),  # confidence = τc
        (("a", 0, 0, 10, 10, 0.09), [1, "u_low", ""]),
        (("a", 20, 20, 30, 30, 0.09), [0, "u_low", ""]),
        (("a", 0, 0, 10, 1, 0.9), [0.1, "u_high", ""]),
        (("a", 0, 0, 10, 2, 0.9), [0.2, "u_high", ""]),  # IoU = τ
        (("unannotated", 0, 0, 10, 10, 0.9), [0, "u_high", ""]),
    ],
)
def test_eq_1_3_and_4_worked_values(detection, expected):
    result = partition([detection], [("a", 0, 0, 10, 10, "car")])
    assert result.loc[0, ["iou", "source", "label"]].tolist() == expected


@pytest.mark.parametrize("order", [1, -1])
def test_a_tie_goes_to_the_smallest_box(order):
    boxes = [("a", 0, 0, 10, 20, "large"), ("a", 0, 0, 10, 5, "small")][::order]
    assert partition([("a", 0, 0, 10, 10, 0.5)], boxes)["label"].tolist() == ["small"]


def test_an_enclosing_box_does_not_steal_the_label():
    boxes = [("a", 0, 0, 20, 20, "enclosing"), ("a", 0, 0, 10, 8, "close")]
    assert partition([("a", 0, 0, 10, 10, 0.5)], boxes)["label"].tolist() == ["close"]


def squares(last):
    corner, side = st.integers(0, 4), st.integers(1, 4)
    rows = st.tuples(st.sampled_from("ab"), corner, corner, side, last)
    return st.lists(rows.map(lambda r: (r[0], r[1], r[2], r[1] + r[3], r[2] + r[3], r[4])), max_size=8)


def cells(row):
    return {(row[0], x, y) for x in range(row[1], row[3]) for y in range(row[2], row[4])}


@settings(max_examples=60, deadline=None, derandomize=True)
@given(squares(st.sampled_from([0.05, 0.1, 0.9])), squares(st.sampled_from(["car", "bicycle"])))
def test_each_detection_lands_in_exactly_the_set_that_counting_pixels_gives(detections, boxes):
    result = partition(detections, boxes, min_iou=0.25)
    for detection, row in zip(detections, result.itertuples(index=False), strict=True):
        iou = max((len(cells(detection) & cells(b)) / len(cells(detection) | cells(b)) for b in boxes), default=0)
        confident = detection[5] >= 0.1
        sets = {"strong": confident and iou > 0.25, "u_low": not confident, "u_high": confident and iou <= 0.25}
        assert (row[:6], row.iou) == (detection, iou)
        assert [name for name, member in sets.items() if member] == [row.source]
        assert bool(row.label) == sets["strong"]
