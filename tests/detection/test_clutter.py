import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from inference.sample_models import add_detector, lively, picture

import cgda
from cgda.data.dataset import CORNERS
from cgda.detection.screen import Screen
from cgda.detection.sizes import sizes_for
from cgda.errors import CgdaError
from cgda.recipe.clutter import examples_of, fit_screen, held_out_frames

PLAIN = Screen(threshold=0.3, confidence_weight=1, bias=0, weights=())


def row_of_boxes(count):
    return np.array([[20.0 * place, 0, 20 * place + 10, 10] for place in range(count)])


def test_a_score_is_the_chance_of_an_object_times_that_of_its_class():
    classes = np.array([[0.98, 0.02], [0.4, 0.6]])
    scores = PLAIN.scores(row_of_boxes(2), np.array([0.1, 0.5]), np.array([0, np.log(3)]), classes)
    assert scores == pytest.approx([0.1 * 0.98, 0.75 * 0.6])


def test_a_part_of_an_object_is_discounted_and_another_class_inside_it_is_not():
    boxes, classes = np.array([[0.0, 0, 50, 50], [0, 0, 10, 10], [20, 20, 30, 30]]), np.eye(2)[[0, 0, 1]]
    assert PLAIN.scores(boxes, np.array([0.9, 0.5, 0.5]), np.zeros(3), classes) == pytest.approx([0.9, 0.3, 0.5])


def screen_for(looks_tell, accuracy=1):
    """In each of 20 frames, the detector is as sure of a bush as of the object."""
    rng, frames = np.random.default_rng(0), np.arange(20).astype(str).repeat(2)
    found = pd.DataFrame(np.tile(row_of_boxes(2), (20, 1)), columns=CORNERS)
    found = found.assign(image=frames, confidence=rng.uniform(0.5, 0.7, 40), held_out=np.arange(40) < 16)
    index = examples_of(found, found.loc[::2, ["image", *CORNERS]].assign(label="car"))
    assert (index.right == (index.xmin == 0)).all() and index.held_out.sum() == 16
    features = rng.normal(size=(len(index), 8)) + 2 * looks_tell * index.right.to_numpy(float)[:, None]
    screen = fit_screen(index, features.astype(np.float32), 8, accuracy)
    fresh = rng.normal(size=(100, 8)) + 2 * looks_tell * (np.arange(100)[:, None] % 2)
    scores = screen.scores(row_of_boxes(100), np.full(100, 0.6), fresh @ screen.weights, np.eye(2)[[0] * 100])
    return screen, scores[1::2], scores[::2]


def test_clutter_that_fools_the_detector_is_refused_by_its_looks():
    screen, objects, bushes = screen_for(looks_tell=True)
    assert (objects >= screen.threshold).mean() > 0.95 and (bushes >= screen.threshold).mean() < 0.1


def test_a_classifier_that_is_often_unsure_gets_a_lower_threshold():
    assert screen_for(looks_tell=True, accuracy=0.4)[0].threshold < screen_for(looks_tell=True)[0].threshold


def test_where_nothing_tells_clutter_apart_the_scores_say_so():
    _, objects, bushes = screen_for(looks_tell=False)
    assert np.mean([objects, bushes]) == pytest.approx(0.5, abs=0.15)


def test_a_detector_that_found_nothing_still_gets_a_screen():
    truth = pd.DataFrame(row_of_boxes(1), columns=CORNERS).assign(image="a", label="car")
    index = examples_of(truth[:0].drop(columns="label").assign(confidence=0.0, held_out=False), truth)
    assert fit_screen(index, np.ones((1, 3), np.float32), 0).weights == (0, 0, 0)


@given(st.lists(st.tuples(st.integers(0, 5), st.booleans()), min_size=1, max_size=30), st.integers(0, 9))
def test_held_out_frames_are_whole_units_and_leave_an_object_to_learn_from(rows, seed):
    frames = pd.DataFrame([(0, True), *rows], columns=["unit", "filled"]).rename_axis("image").reset_index()
    held = held_out_frames(frames, frames[frames.filled], seed)
    assert frames.filled[~held].any()
    assert frames.filled[held].any() or frames.filled.sum() == 1
    assert frames.unit[frames.filled].nunique() == 1 or not {*frames.unit[held]} & {*frames.unit[~held]}


@pytest.mark.parametrize(("side", "sizes"), [(10, (640, 160)), (80, (320, 160)), (600, (224, 160))])
def test_frames_shrink_as_far_as_their_objects_allow(side, sizes):
    boxes = pd.DataFrame([["a", 0, 0, side, side]], columns=["image", *CORNERS])
    assert sizes_for(boxes, pd.DataFrame({"image": ["a"], "width": 640, "height": 600})) == sizes


def test_the_stored_threshold_decides_and_given_boxes_are_classified_as_without_it(tmp_path, monkeypatch):
    monkeypatch.setattr("cgda.inference.model.FLOOR", 0)
    lively(frame_side=64).save(tmp_path)
    add_detector(tmp_path)
    image, box, without = picture(0, (64, 64)), [[[4, 8, 34, 28]]], cgda.load(tmp_path)
    weights = np.random.default_rng(0).normal(size=64).tolist()
    screen = Screen(threshold=0, confidence_weight=0, bias=0, weights=weights)
    screen.save(tmp_path / "detector")
    every = cgda.load(tmp_path).detect([image])
    assert every.detector_confidence.is_monotonic_decreasing
    np.testing.assert_allclose(every.filter(like="p_"), without.predict_proba([image], [every[CORNERS]]), atol=1e-4)

    screen.model_copy(update={"threshold": float(every.detector_confidence[2])}).save(tmp_path / "detector")
    model = cgda.load(tmp_path)
    assert (len(model.detect([image])), len(model.detect([image], confidence=0))) == (3, len(every))
    np.testing.assert_array_equal(model.predict_proba([image], box), without.predict_proba([image], box))

    PLAIN.save(tmp_path / "detector")
    with pytest.raises(CgdaError, match="belongs to another model"):
        cgda.load(tmp_path)
