import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cgda.data.crops import displayable, shared_window
from cgda.data.images import finite


def scene(seed, low=10, high=30):
    return np.random.default_rng(seed).uniform(low, high, (24, 24, 1)).astype("float32")


def bordered(pixels, marks):
    for mark in marks:
        pixels = np.pad(pixels, ((3, 3), (3, 3), (0, 0)), constant_values=mark)
    return finite(pixels)


@pytest.mark.parametrize(
    "marks",
    [[-9999], [0], [-273.15], [65535], [99999], [1e20], [np.nan], [3.4e38], [0, -9999], [0, 65535], [32767, -9999]],
    ids=str,
)
@pytest.mark.parametrize("levels", [(10, 30), (7000, 9000)])
def test_no_data_sets_neither_the_window_nor_a_frames_own_range(marks, levels):
    clean = [scene(seed, *levels) for seed in range(4)]
    marked = [bordered(pixels, marks) for pixels in clean] + [finite(np.full((9, 9, 1), marks[0]))]
    assert shared_window(marked) == shared_window(clean) is not None
    inside = slice(3 * len(marks), -3 * len(marks))
    np.testing.assert_array_equal(displayable(marked[0], None)[inside, inside], displayable(clean[0], None))


@given(st.integers(-60, 60), st.integers(1, 100))
def test_a_scene_without_no_data_keeps_its_whole_range(low, span):
    ramp = np.linspace(low, low + span, 20, dtype="float32").repeat(2)[:, None, None].repeat(4, 1)
    assert shared_window([ramp]) == pytest.approx((low - span / 10, low + 1.1 * span))


def test_a_flat_hot_object_is_not_no_data():
    pixels = scene(0)
    pixels[5:9, 5:9] = 400
    assert shared_window([pixels])[1] > 400
