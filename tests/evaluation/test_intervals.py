"""Simulated test sets, for which the true scores are known. `pytest -s` prints the shares."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest, norm

from cgda.evaluation.intervals import contrast, interval
from cgda.evaluation.metrics import METRICS, estimates, score, weighted_mean

TRIALS = 300


def simulated(rng, skills, counts, frame=1):
    """Logits, labels and units. The `frame` crops of a unit share most of their noise."""
    labels = np.repeat(np.arange(len(counts)), np.multiply(counts, frame))
    units = np.arange(len(labels)) // frame
    shared, own = rng.normal(size=(2, len(labels), len(counts)))
    return np.diag(skills)[labels] + 0.8 * shared[units] + 0.6 * own, labels, units


def coverage(skills, counts, frame=1, trials=TRIALS):
    """For each metric, the share of intervals that hold the true score."""
    rng = np.random.default_rng(0)
    truth = score(*simulated(rng, skills, np.multiply(counts, 40_000 // sum(counts)))[:2])
    hits = []
    for _ in range(trials):
        logits, labels, units = simulated(rng, skills, counts, frame)
        bounds = {name: interval([found], units) for name, found in estimates(logits, labels).items()}
        hits.append([bounds[name][0] <= truth[name] <= bounds[name][1] for name in METRICS])
    print(f"\ncoverage, skills {skills}, counts {counts}, {frame} a frame:", (shares := np.mean(hits, 0)).round(3))
    return shares


def verdicts(seeds, items, noise, gain=0.0, trials=TRIALS):
    """For each metric, the share of trials with a verdict. A run's skill varies by `noise`, and an arm has quirks."""
    rng, found = np.random.default_rng(0), []
    for _ in range(trials):
        logits, labels, units = simulated(rng, [1.2, 1.2], [items, items])
        arms = []
        for lead in (gain, 0):
            quirks = logits + rng.normal(0, 0.3, logits.shape)
            skills = rng.normal(lead, noise, seeds)
            runs = [quirks + skill * np.eye(2)[labels] + rng.normal(0, 0.3, logits.shape) for skill in skills]
            arms.append([estimates(run, labels) for run in runs])
        found.append([contrast(*([run[m] for run in arm] for arm in arms), units)["verdict"] for m in METRICS])
    shares = np.mean(np.array(found) == "helped" if gain else np.array(found) != "unclear", 0)
    print(f"\nverdicts, {seeds} seeds, {items} a class, noise {noise}, gain {gain}:", shares.round(3))
    return shares


@pytest.mark.parametrize("items", [2, 5, 50])
@pytest.mark.parametrize("skills", [[0.3, 0.3], [3, 3], [0.5, 1, 2, 3, 4]])
def test_intervals_cover_the_truth(items, skills):
    assert coverage(skills, [items] * len(skills)).min() >= 0.9


@pytest.mark.parametrize(("skills", "counts", "frame"), [([4, 0.5], [60, 1], 1), ([2.5, 2.5], [4, 4], 20)])
def test_intervals_cover_with_a_rare_class_and_with_crops_that_share_frames(skills, counts, frame):
    assert coverage(skills, counts, frame).min() >= 0.9


@pytest.mark.parametrize("seeds", [2, 3, 5])
@pytest.mark.parametrize(("items", "noise"), [(150, 0.4), (150, 0), (5, 0.2)])
def test_equal_arms_seldom_get_a_verdict(seeds, items, noise):
    assert verdicts(seeds, items, noise).max() <= 0.07


def test_a_real_gain_is_found_more_often_with_more_seeds():
    two, three = (verdicts(seeds, 150, 0.1, gain=1, trials=100).min() for seeds in (2, 3))
    assert two < 0.8 <= three


@given(st.integers(1, 200), st.floats(0, 1))
def test_a_share_of_independent_items_gets_the_exact_binomial_interval(count, share):
    right = np.arange(count) < share * count
    bounds = interval([weighted_mean(right, np.ones(count))], np.arange(count))
    assert bounds == pytest.approx(binomtest(int(right.sum()), count).proportion_ci(), abs=1e-6)


def test_on_a_large_test_set_the_interval_of_auc_is_as_wide_as_its_spread():
    rng = np.random.default_rng(0)
    draws = [estimates(*simulated(rng, [1, 1, 1], [400] * 3)[:2])["auc"] for _ in range(200)]
    width = 2 * norm.ppf(0.975) * np.std([draw.value for draw in draws])
    assert np.ptp(interval(draws[:1], np.arange(1200))) == pytest.approx(width, rel=0.15)


def test_two_faultless_frames_prove_little():
    labels = np.arange(2).repeat(30)
    for found in estimates(np.eye(2)[labels], labels).values():
        low, high = interval([found], labels)
        assert low < 0.2 and high == 1


def scored(*shares):
    return [weighted_mean(np.arange(1000) < 1000 * share, np.ones(1000)) for share in shares]


def test_one_seed_gives_a_difference_and_no_verdict():
    found = contrast(scored(0.9), scored(0.5), np.arange(1000))
    assert found == {"difference": pytest.approx(0.4), "interval": None, "verdict": None}


def test_seeds_that_disagree_widen_an_interval_and_leave_a_claim_unclear():
    steady, erratic, units = scored(0.8, 0.8, 0.8), scored(0.6, 0.8, 1), np.arange(1000)
    assert np.ptp(interval(erratic, units)) > 5 * np.ptp(interval(steady, units))
    for control in (scored(0.6, 0.6, 0.6), scored(0.6, 0.6)):
        assert [contrast(arm, control, units)["verdict"] for arm in (steady, erratic)] == ["helped", "unclear"]
