import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from toys import bars

from cgda.data.crops import as_tensor, cut, shared_window
from cgda.data.pools import CropSpec, Pool

SPEC = CropSpec(classes=("a", "b"), channels=1, size=16)


def whole(image, spec=SPEC):
    return cut(as_tensor(image), torch.tensor([[0.0, 0, image.shape[1], image.shape[0]]]), spec)[0, 0].numpy()


@given(st.lists(st.integers(0, 5)), st.lists(st.integers(0, 8)))
def test_unions_of_subsets_hold_the_right_crops(left, right):
    first, second = bars(6), bars(9, 1)
    joined = first[np.array(left, int)] + second[np.array(right, int)] + first
    assert np.array_equal(
        joined.images(), np.concatenate([first.images()[left], second.images()[right], first.images()])
    )
    assert joined.labels.tolist() == [*first.labels[left], *second.labels[right], *first.labels]


@pytest.mark.parametrize("rows", [[], [4, 1]])
def test_a_saved_pool_opens_the_same(rows, tmp_path):
    pool = bars(6)[np.array(rows, int)]
    pool.save(tmp_path)
    assert Pool.open(tmp_path).digest() == pool.digest()


@given(st.integers(0, 24), st.integers(0, 14))
def test_a_box_of_the_crop_size_is_cut_exactly(x, y):
    image = np.random.default_rng(0).integers(0, 256, (30, 40, 1), np.uint8)
    crop = cut(as_tensor(image), torch.tensor([[x, y, x + 16.0, y + 16]]), SPEC)
    assert np.array_equal(crop[0, 0], image[y : y + 16, x : x + 16, 0])


def test_context_keeps_the_shape_of_an_object():
    image = np.zeros((64, 64, 1), np.uint8)
    image[30:34, 28:36] = 200
    crop = cut(as_tensor(image), torch.tensor([[28.0, 30, 36, 34]]), SPEC.model_copy(update={"context": 2}))[0, 0]
    assert np.array_equal(crop, image[24:40, 24:40, 0])


def test_16_bit_frames_keep_their_contrast_despite_dead_and_hot_pixels():
    image = np.full((16, 16, 1), 7000, np.uint16)
    image[4:8, 4:8], image[10:12], image[0, 0], image[15, 15] = 9000, 7500, 0, 65535
    assert whole(image)[[2, 10, 5], [2, 2, 5]].tolist() == [0, 64, 255]


def test_one_window_keeps_hotter_brighter_unless_the_frames_drift_apart():
    ramp = np.arange(7000, 7256, dtype=np.uint16).reshape(16, 16, 1)
    spec = SPEC.model_copy(update={"window": shared_window([ramp, ramp + 200])})
    assert whole(ramp + 200, spec).mean() > whole(ramp, spec).mean() + 80
    assert shared_window([ramp, ramp + 20000]) is None


def test_a_constant_deep_frame_is_constant():
    assert whole(np.full((16, 16, 1), 8000, np.uint16)).max() == 0
