from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn import metrics

from cgda.evaluation.calibration import calibration_error, fit_bias, fit_temperature
from cgda.evaluation.metrics import has_collapsed, relative_auc, score
from cgda.evaluation.results import Outcome, arm_figures, best_on_validation, best_seed, compare
from cgda.pipeline.model_results import description


@given(st.integers(0, 10**6), st.integers(2, 5))
def test_scores_agree_with_scikit_learn_ties_included(seed, classes):
    rng = np.random.default_rng(seed)
    labels = np.r_[np.arange(classes), rng.integers(0, classes, 35)]
    logits = rng.normal(size=(8, classes))[rng.integers(0, 8, len(labels))]
    chances, predicted = softmax(logits, 1), logits.argmax(1)
    assert score(logits, labels) == pytest.approx(
        {
            "auc": np.mean([metrics.roc_auc_score(labels == c, chances[:, c]) for c in range(classes)]),
            "accuracy": metrics.accuracy_score(labels, predicted),
            "balanced_accuracy": metrics.balanced_accuracy_score(labels, predicted),
            "log_loss": metrics.log_loss(labels, chances),
        }
    )


def test_relative_auc_is_a_ratio_in_percent():
    assert relative_auc(0.9, 0.75) == pytest.approx(20)


def test_calibration_finds_the_temperature_that_made_the_labels():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (5000, 3))
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(1)
    assert fit_temperature(4 * logits, labels) == pytest.approx(4, rel=0.05)
    assert calibration_error(logits, labels) < 0.03 < 0.1 < calibration_error(4 * logits, labels)


def test_the_bias_undoes_a_leaning_whatever_the_class_shares():
    rng = np.random.default_rng(0)
    labels = (rng.random(4000) < 0.1).astype(int)
    logits = 2 * np.eye(2)[labels] + rng.normal(size=(4000, 2)) + [3, 0]
    assert np.diff(fit_bias(logits, labels))[0] == pytest.approx(3, abs=0.15)


def test_a_few_right_answers_do_not_calibrate_to_certainty():
    logits, labels = np.eye(2)[[0, 1] * 4], np.array([0, 1] * 4)
    assert softmax(logits / fit_temperature(logits, labels), 1).max() == pytest.approx(0.95, abs=0.005)


def test_collapse_allows_for_imbalance():
    labels = np.array([0] * 97 + [1] * 3)
    assert not has_collapsed(np.eye(2)[labels], labels)
    assert has_collapsed(np.eye(2)[np.zeros(100, int)], labels)


def outcome(signal, seed=0, validation=0.5, fault=None, copies=1):
    labels = np.arange(120) % 2
    logits = signal * np.eye(2)[labels] + np.random.default_rng(seed).normal(size=(120, 2))
    return Outcome({"auc": validation, "log_loss": 1.0}, fault, logits.repeat(copies, 0), labels.repeat(copies))


def test_claims_are_judged_by_their_intervals():
    arms = {
        "baseline": [outcome(0.5)] * 2,
        "detector_labels": [outcome(2)] * 2,
        "mixup": [outcome(2, 1)] * 2,
        "ref_all": [outcome(0)] * 2,
    }
    claims = compare(arms, np.arange(120), np.ones(120, bool))["claims"]
    verdicts = {claim["arm"]: claim["auc"]["verdict"] for claim in claims}
    assert verdicts == {"detector_labels": "helped", "mixup": "unclear", "ref_all": "hurt"}


def test_memorising_leaked_crops_earns_no_verdict():
    honest, clean = outcome(0.5), np.arange(120) >= 80
    memorised = Outcome({}, None, honest.logits + 9 * np.eye(2)[honest.labels] * ~clean[:, None], honest.labels)
    arms = {"baseline": [honest] * 3, "detector_labels": [memorised] * 3}
    found = [compare(arms, np.arange(120), marks) for marks in (clean | True, clean, clean & False)]
    assert [(each["compared_on"], each["claims"][0]["auc"]["verdict"]) for each in found] == [
        ("all", "helped"),
        ("clean", "unclear"),
        ("leaked", None),
    ]


def test_more_crops_of_the_same_frames_do_not_narrow_an_interval():
    once = arm_figures({"baseline": [outcome(1)]}, np.arange(120))
    often = arm_figures({"baseline": [outcome(1, copies=9)]}, np.arange(120).repeat(9))
    assert often["baseline"]["intervals"]["auc"] == pytest.approx(once["baseline"]["intervals"]["auc"])


def test_delivery_looks_at_validation_only_and_never_takes_a_faulty_run():
    sound = outcome(0, validation=0.8)
    arms = {
        "good_on_test": [outcome(9, validation=0.7)],
        "good_on_validation": [outcome(0, validation=1.0, fault="diverged"), sound],
        "collapsed": [outcome(9, validation=0.99, fault="collapsed")],
    }
    assert best_on_validation(arms) == "good_on_validation"
    assert best_seed(arms["good_on_validation"]) is sound
    assert best_on_validation({"collapsed": arms["collapsed"]}) is None


def test_a_later_iteration_can_be_delivered():
    params = {"arm": "cgda_iter3", "weights": None, "labelled": 4, "unlabelled": 13}
    pools = dict.fromkeys(("ground_truth", "strong", "u_low", "u_high", "unlabelled"), 2)
    found = description(SimpleNamespace(params=params, seed=0), pools)
    assert (found["labelled"], found["unlabelled"], found["synthetic"]) == (4, 6, 7)
