import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from report.made_up import noise, point, predictions, results

from cgda.evaluation.curves import roc
from cgda.evaluation.metrics import score
from cgda.report.drawing import chart, class_key, class_labels
from cgda.report.evidence import Scene
from cgda.report.model_pictures import model_pictures
from cgda.report.selection import embed
from cgda.report.sheets import COLUMNS, paired, scene_pictures
from cgda.report.sweeps import sweep_pictures

pytestmark = pytest.mark.filterwarnings("error::UserWarning")  # a missing glyph, or a layout that does not fit


def test_a_name_is_never_read_as_a_formula():
    def width(axes, found):
        found += [axes.text(0, 0, text).get_window_extent().width for text in ("$ab$", "$ab", "ab")]

    chart(width, widths := [])
    assert widths[0] > widths[1] > widths[2]


def test_names_that_cannot_be_drawn_are_numbered():
    assert class_labels(["_car", "戦車", "x" * 40]) == ["1: _car", "class 2", f"3: {'x' * 15}…"]
    assert class_key(["_car", "戦車"]) == " Class 2 is “戦車”."


@given(st.integers(2, 6), st.floats(0, 3), st.integers(0, 99))
def test_the_area_under_the_curve_is_the_reported_auc(classes, skill, seed):
    labels = np.arange(60) % classes
    logits = np.random.default_rng(seed).normal(size=(60, classes)) + skill * np.eye(classes)[labels]
    assert np.trapezoid(*roc(logits, labels)[::-1]) == pytest.approx(score(logits, labels)["auc"], abs=0.002)


def test_a_sweep_prefers_the_sound_point_that_is_best_on_validation():
    curve = [point("fence", 0.6, 0.8, value=-0.08), point(0.5, 0.9, 0.7), point(0.9, 0.7, 0.99, ["collapsed"])]
    (picture,) = sweep_pictures(results(sweeps={"gamma": {"cgda": curve}})[0])
    assert picture.caption.startswith("Validation AUC prefers γ = fence −0.08, where the test AUC is 0.600.")


def test_mistakes_come_most_confident_first_with_their_file_box_and_pixels():
    def read(images):
        return (np.full((20, 30, 1), 50 * int(name[0]), np.uint8) for name in images)

    chances = np.array([0.9, 0.6, 0.7, 0.2, 0.05, 0.1])  # of a car
    answers = predictions(("car", "bus"), np.log([chances, 1 - chances]).T, np.arange(6) % 2)
    first, second = model_pictures(answers, None, read, np.asarray)["mistakes"]
    assert (first.title, first.caption) == ("True: car\nSaid: bus, 95%", "2.png\nbox 2, 4, 10, 12")
    assert (second.title, second.caption[:5]) == ("True: bus\nSaid: car, 60%", "0.png")
    image = Image.open(io.BytesIO(first.png))  # of the frame's first 14 by 16 pixels
    assert [image.getpixel((x, 96)) for x in (24, 96)] == [(230, 159, 0), (100, 100, 100)]


@given(st.integers(1, 20))
def test_each_image_lies_above_its_partner(count):
    upper, lower = noise(count), noise(count, 1)
    places = np.arange(count) + np.arange(count) // COLUMNS * COLUMNS
    laid = paired(upper, lower)
    assert (laid[places] == upper).all() and (laid[places + COLUMNS] == lower).all()


def test_boxes_are_drawn_where_they_lie():
    corners = {"xmin": [2.0, 20.0], "ymin": 4.0, "xmax": [10.0, 30.0], "ymax": 12.0}
    boxes = pd.DataFrame(corners | {"source": ["strong", "u_low"], "confidence": 0.5})
    (picture,) = scene_pictures([Scene("a.png", np.zeros((32, 64, 1), np.uint8), boxes)])
    image = Image.open(io.BytesIO(picture.png))
    assert [image.getpixel((x, 80)) for x in (20, 60, 200)] == [(230, 159, 0), (0, 0, 0), (86, 180, 233)]


def test_two_identical_features_can_be_mapped():
    places = embed({"labelled": np.zeros((2, 4))})["labelled"]
    assert places.shape == (2, 2) and np.isfinite(places).all()
