import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from report.made_up import noise, pool

from cgda.evaluation.realism import likeness
from cgda.evaluation.samples import nearest, sample_quality

HARD, UNSEEN = noise(30), noise(30, 1)


def numbers(guided, seen=HARD[:0], hard=HARD, unseen=UNSEEN):
    return sample_quality(*map(pool, (guided, noise(20, 2), hard, seen, unseen)), pixels).numbers()


def pixels(crops):
    return crops.images().reshape(len(crops), 16 * 16)


@given(st.integers(0, 99), st.integers(1, 9), st.sampled_from([1, 3]))
def test_nearest_agrees_with_trying_every_pair(seed, count, channels):
    images, others = noise(4, seed, channels), noise(count, seed + 100, channels)
    gaps = [views[:, None].astype(float) - others for views in (images, images[..., ::-1])]
    expected = np.sqrt(np.square(gaps).mean((3, 4, 5))).min(0)
    found = nearest(images, pool(others), 3)
    assert found.distances == pytest.approx(np.sort(expected)[:, :3], abs=0.01)
    assert np.take_along_axis(expected, found.positions, 1) == pytest.approx(found.distances, abs=0.01)


def test_nearest_looks_in_every_batch():
    others = noise(1100)
    assert nearest(others[[3, 1099]], pool(others)).positions.tolist() == [[3], [1099]]


def test_copies_are_found_though_mirrored_noisy_and_of_an_image_with_twins():
    guided = np.concatenate([HARD[:5] ^ 3, HARD[5:10, ..., ::-1], noise(10, 3)])
    found = numbers(guided, seen=np.concatenate([HARD, HARD ^ 1]))
    assert (found["copied_share"], found["unseen_copied_share"]) == (0.5, 0)


def test_blobs_and_collapse_show_apart():
    flat = np.broadcast_to(noise(20)[:, :, :1, :1], (20, 1, 16, 16))
    blobs, collapsed = numbers(flat), numbers(noise(1, 5).repeat(20, 0))
    assert (blobs["sharpness_ratio"], blobs["diversity_ratio"]) == (0, pytest.approx(0.9, abs=0.2))
    assert (collapsed["sharpness_ratio"], collapsed["diversity_ratio"]) == (pytest.approx(1, abs=0.1), 0)


def test_one_hard_image_and_no_unseen_ones_give_no_yardstick():
    found = numbers(HARD[:1] ^ 1, hard=HARD[:1], unseen=UNSEEN[:0])
    assert found["distance_to_hard"] == pytest.approx(1, abs=0.01)
    assert found["distance_within_hard"] is found["diversity_ratio"] is found["unseen_copied_share"] is None


def test_realism_and_coverage_tell_artefacts_from_collapse():
    hard, others, fresh = np.random.default_rng(0).normal(size=(3, 200, 4))
    # A ball is empty if the five nearest of all are real, which two images in three are.
    assert likeness(fresh, hard, others) == pytest.approx((1, 1 - (2 / 3) ** 5), abs=0.05)
    assert likeness(fresh + 20, hard, others) == (0, 0)
    realism, coverage = likeness(hard[:1].repeat(200, 0), hard, others)
    assert realism == 1 and coverage < 0.1
