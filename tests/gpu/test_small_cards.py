import pytest
from pretend_gpu import CUDA, pretend
from toys import toy_job

from cgda.config import params
from cgda.config.profiles import PROFILES
from cgda.training.jobs import ClassifierLearner
from cgda.workspace.card import fitted_to_card
from cgda.workspace.create import create
from cgda.workspace.footprints import papers_arms, recommended


def fitted(profile, gigabytes, chosen=None, **card):
    config = params.configure(PROFILES[profile], chosen or {})
    with pretend(memory=gigabytes * 10**9, **card):
        return fitted_to_card(config, chosen or ())


@pytest.mark.parametrize(("profile", "batch"), [("cifar100", 32), ("stl10", 16)])
def test_init_shrinks_the_papers_settings_to_8_gb_and_sees_as_many_images(profile, batch, tmp_path, capsys):
    with pretend(memory=8 * 10**9):
        create(tmp_path, profile, None, {"arms": ["cgda"]})
    train, printed = params.load(tmp_path / "params.yaml").train, capsys.readouterr().out
    assert (train.batch, train.steps, train.lr) == (batch, 20_000 * 128 // batch, 0.03 * batch / 128)
    assert f"train.batch={batch}, train.steps={train.steps}, train.lr={train.lr}" in printed


def test_the_detector_s_batch_shrinks_too():
    changes, _ = fitted("hit-uav", 8, {"detector.size": 2048, "arms": ["baseline"]})
    assert changes.keys() == {"detector.batch", "detector.steps", "detector.lr"}
    assert changes["detector.batch"] * changes["detector.steps"] == 16 * 1200


def test_what_the_user_set_stays_with_a_warning():
    changes, (sentence,) = fitted("demo", 8, {"arms": ["cgda"], "detector.model": None, "train.batch": 2**16})
    assert not changes and "would fit" in sentence


def test_nothing_changes_where_it_fits_or_without_a_card():
    assert fitted("cifar100", 24, {"arms": ["cgda"]}, capability=(8, 6)) == ({}, [])
    assert fitted("stl10", 8, driver=None) == fitted("stl10", 8, {"device": "cpu"}) == ({}, [])


def test_every_arm_that_runs_is_counted_with_the_method_that_it_uses():
    def need(footprint, changes):
        small = {"train.backbone": "small", "recommended.backbone": "small", "recommended.frozen": []}
        found = footprint(params.configure(small | {"arms": ["baseline"]} | changes), False)
        return found and found(64)

    mixmatch = need(papers_arms, {"arms": ["cgda"]})
    assert need(papers_arms, {"deliver": "cgda"}) == need(papers_arms, {"sweeps.choose": True}) == mixmatch
    assert need(papers_arms, {}) < need(papers_arms, {"arms": ["cgda"], "losses.method": "fixmatch"}) < mixmatch
    alone = need(recommended, {"deliver": "recommended"})
    assert need(recommended, {}) is None and need(recommended, {"arms": ["recommended_labels_only"]}) == alone
    with_frozen = need(recommended, {"deliver": "recommended", "recommended.frozen": "auto"})
    assert with_frozen - alone == pytest.approx(4 * 70e6, rel=0.05)  # the three default networks' parameters


def test_the_estimate_is_a_little_over_a_step_s_peak():
    training = {"backbone": "wrn28_1", "batch": 8}
    config = params.configure({f"train.{key}": value for key, value in training.items()})
    with pretend() as card:
        ClassifierLearner(toy_job("mixmatch", size=32, **training), CUDA).step()
    assert card.reserved < papers_arms(config, False)(8) < 1.25 * card.reserved
