import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from toys import bars, toy_job, trained

from cgda.data.pools import Pool
from cgda.selection.brace import brace_utility
from cgda.selection.hard import lower_fence, select_hard


def logits_of(*chances):
    return np.log([[chance, 1 - chance] for chance in chances])


def test_equations_5_to_7_take_errors_and_doubtful_right_answers():
    selection = select_hard(logits_of(0.99, 0.6, 0.01, 0.45, 0.2), np.array([0, 0, 0, 0, 1]), 0.7)
    assert selection.errors.tolist() == [False, False, True, True, False]
    assert selection.hard.tolist() == [False, True, True, True, False]


def test_equation_8_is_the_lower_fence_and_is_not_clamped():
    selection = select_hard(logits_of(0.55, 0.9, 0.92, 0.94, 0.99), np.zeros(5, int), "fence")
    assert selection.gamma == pytest.approx(0.9 - 1.5 * 0.04)
    assert selection.hard.tolist() == [True, False, False, False, False]
    assert lower_fence(np.array([0.1, 0.2, 0.5, 0.9, 1.0])) == pytest.approx(-0.85)


def test_saturated_scores_select_nothing():
    assert not select_hard(np.array([[900, 0]] * 8, np.float32), np.zeros(8, int), "fence").hard.any()


def test_scores_that_saturate_in_float32_are_still_told_apart():
    logits = np.array([[30, 0]] * 7 + [[20, 0]], np.float32)
    assert select_hard(logits, np.zeros(8, int), "fence").hard.tolist() == [False] * 7 + [True]


@given(st.integers(0, 10**6), st.floats(0, 1), st.floats(0, 1))
def test_a_higher_gamma_only_adds_samples_and_errors_are_always_in(seed, one, other):
    rng = np.random.default_rng(seed)
    logits, labels = rng.normal(0, 2, (30, 4)), rng.integers(0, 4, 30)
    low, high = (select_hard(logits, labels, gamma) for gamma in sorted([one, other]))
    assert (low.errors <= low.hard).all()
    assert (low.hard <= high.hard).all()


def test_brace_prefers_samples_that_show_a_confusion_the_model_has():
    network, pool = trained(toy_job(steps=60)).classifier.network, bars(40, 5)
    labels = pool.labels
    labels[[1, 3, 5]] = 0  # lying bars called upright: the only confusion is from class 0 to class 1
    utility = brace_utility(network, Pool.of(pool.spec, pool.images(), "ground_truth", labels))
    assert set(np.argsort(-utility)[:3]) == {1, 3, 5}
    assert (utility[labels == 1] == 0).all()
