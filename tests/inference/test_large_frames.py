import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from inference.sample_models import CLASSES, picture

from cgda.data.crops import as_tensor, cut, displayable
from cgda.data.pools import CropSpec
from cgda.inference import large_frames


@pytest.mark.parametrize(
    "crops", [{"channels": 3}, {"bits": 16, "context": 2}, {"bits": 16, "window": (7500, 8500), "size": 16}], ids=str
)
@settings(max_examples=10, deadline=None)
@given(x=st.integers(0, 800), y=st.integers(0, 600), side=st.integers(5, 700))
def test_bands_give_the_same_crops(crops, x, y, side):
    spec = CropSpec(**{"classes": CLASSES, "channels": 1} | crops)
    pixels = picture(0, (70, 90), spec.bits, spec.channels)
    pixels[:25] = 0  # whole bands of no-data
    boxes = torch.tensor([[0, 0, 900, 700], [x, y, min(900, x + side), min(700, y + side)]]) / 10
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(large_frames, "BAND_PIXELS", 900)
        found, shown = large_frames.cut_in_bands(pixels, boxes, spec), large_frames.displayable_in_bands(pixels, spec)
    difference = (found.int() - cut(as_tensor(pixels), boxes, spec)).abs()
    assert difference.max() <= 1 and difference.float().mean() < 0.01
    np.testing.assert_array_equal(shown, displayable(pixels, spec.window))
