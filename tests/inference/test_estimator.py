import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import cross_val_score

import cgda
from cgda import CGDAClassifier, trainer
from cgda.config.schema import Config
from cgda.errors import CgdaError
from cgda.inference import estimator

QUICK = CGDAClassifier(
    weights=None, steps=45, size=16, device="cpu", settings={"recommended.batch": 16, "train.batch": 16}
)


def stripes(count=60, seed=0):
    """Level stripes are class 0, and upright ones class 1."""
    random, labels = np.random.default_rng(seed), np.arange(count) % 2
    places = np.indices((16, 16))[labels] + random.uniform(0, 6, (count, 1, 1))
    return (128 + 60 * np.sin(places) + random.normal(0, 15, places.shape)).astype(np.uint8), labels


@pytest.fixture
def jobs(monkeypatch):
    """The jobs that get trained."""
    seen, train = [], trainer.train
    monkeypatch.setattr(trainer, "train", lambda jobs, *rest: seen.extend(jobs) or train(jobs, *rest))
    return seen


def test_strings_unlabelled_images_pickle_and_save(tmp_path):
    (images, labels), (new, truth), names = stripes(), stripes(seed=1), np.array(["level", "upright"])
    model = clone(QUICK).fit(images, [*names[labels[:30]].tolist(), *[-1] * 30])
    assert (model.facts_["labelled_images"], model.facts_["unlabelled_images"]) == (30, 30)
    assert model.classes_.tolist() == ["level", "upright"]
    assert model.score(new, names[truth]) > 0.9
    model.save(tmp_path / "model")
    for other in (pickle.loads(pickle.dumps(model)), cgda.load(tmp_path / "model")):
        np.testing.assert_allclose(other.predict_proba(new), model.predict_proba(new), atol=1e-5)


def test_cross_validation_scores_only_labelled_images():
    images, labels = stripes()
    assert cross_val_score(QUICK, images[..., None], np.where(np.arange(60) < 48, labels * 5, -1), cv=2).min() > 0.9


@pytest.mark.parametrize(
    ("convert", "bits"),
    [
        (lambda images: images / 255, 32),
        (lambda images: [image[n % 3 :].astype(np.uint16) + 7000 for n, image in enumerate(images)], 16),
        (lambda images: np.stack([images, images // 2, 255 - images], 3), 8),
    ],
)
def test_floats_deep_images_of_mixed_sizes_and_colour(convert, bits):
    (images, labels), (new, truth) = stripes(), stripes(seed=1)
    model = clone(QUICK).fit(convert(images), labels)
    assert model.classifier_.description.crops.bits == bits
    assert model.score(convert(new), truth) > 0.9


def test_the_guided_arm_trains_on_generated_images(jobs):
    small = {"hard.gamma": 1.0, "synthetic.k": 20, "generator.pretrain_steps": 2, "generator.finetune_steps": 2}
    model = clone(QUICK).set_params(arm="cgda", settings=QUICK.settings | small).fit(*stripes())
    assert [job.method for job in jobs] == ["supervised", "mixmatch"]
    assert (len(jobs[1].labelled), len(jobs[1].unlabelled.only("synthetic"))) == (36, 20)
    assert model.score(*stripes(seed=1)) > 0.9


def test_failed_fits_are_not_handed_over_silently(tmp_path):
    images, labels = stripes()
    with pytest.warns(ConvergenceWarning, match="collapsed"):
        model = clone(QUICK).set_params(steps=2).fit(images * 0, labels)
    with pytest.raises(CgdaError, match="collapsed"):
        model.save(tmp_path)
    with pytest.raises(CgdaError, match="NaN"):
        clone(QUICK).set_params(settings={"recommended.lr": 1e30}).fit(images, labels)


def test_mistakes_are_named():
    images, labels = stripes()
    with pytest.raises(NotFittedError):
        QUICK.predict(images)
    for changes, y, message in [
        ({}, labels * 2 - 1, "1 class besides"),
        ({}, labels[1:], "60 images and y has 59"),
        ({"arm": "baseline"}, [0, 1, *[-1] * 58], "too few labels"),
        ({"arm": "brace"}, labels, "arm must be"),
        ({"settings": {"train.step": 1}}, labels, "Did you mean train.steps"),
    ]:
        with pytest.raises(CgdaError, match=message):
            clone(QUICK).set_params(**changes).fit(images, y)


def test_the_default_is_the_commands_and_falls_back_on_training_from_scratch(monkeypatch):
    def refuse(weights):
        raise CgdaError("offline")

    monkeypatch.setattr(estimator, "locate_weights", lambda weights: None)
    assert CGDAClassifier()._config().recommended == Config().recommended
    monkeypatch.setattr(estimator, "locate_weights", refuse)
    with pytest.warns(UserWarning, match="from scratch"):
        assert CGDAClassifier()._config().recommended.weights is None
    assert CGDAClassifier(backbone="small", steps=7)._config().recommended.weights is None
