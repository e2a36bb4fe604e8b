import numpy as np
import pytest
import torch
from toys import CPU, bars, same_weights, toy_job, toy_learner, trained

from cgda.draws import Draws
from cgda.errors import CgdaError
from cgda.evaluation.metrics import score
from cgda.registry import METHODS
from cgda.training import feed, loop
from cgda.training.augment import POLICIES
from cgda.training.devices import out_of_memory_as
from cgda.training.jobs import train
from cgda.training.updates import cosine


@pytest.mark.parametrize("method", METHODS)
def test_every_method_learns_an_easy_problem(method):
    test = bars(60, 3)
    assert score(trained(toy_job(method, steps=60)).classifier.logits(test), test.labels)["auc"] > 0.95


@pytest.mark.parametrize(("method", "resident"), [("freematch", 2**20), ("mixmatch", 10 * 16 * 16)])
def test_an_interrupted_run_resumes_exactly(method, resident, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(feed, "resident_bytes", lambda device: resident)

    def interrupt(step, figures):
        if step == 14:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        trained(toy_job(method), tmp_path, interrupt)
    steps = []
    resumed, whole = trained(toy_job(method), tmp_path, lambda step, _: steps.append(step)), trained(toy_job(method))
    assert steps == [14, 16, 18, 20]
    assert resumed.history == whole.history
    assert same_weights(resumed.classifier, whole.classifier)


def test_a_checkpoint_of_other_settings_is_not_used(tmp_path):
    trained(toy_job(), tmp_path)
    assert same_weights(trained(toy_job(lr=0.01), tmp_path).classifier, trained(toy_job(lr=0.01)).classifier)


def test_company_does_not_change_a_job_but_its_seed_does():
    jobs = [toy_job("mixmatch", 0), toy_job("mixmatch", 1, steps=12)]
    first, second = train(jobs, CPU, None, [None, None], "test")
    assert same_weights(first.classifier, trained(jobs[0]).classifier)
    assert same_weights(second.classifier, trained(jobs[1]).classifier)
    assert not same_weights(first.classifier, trained(toy_job("mixmatch", 1)).classifier)


def test_arms_start_from_the_same_weights():
    assert same_weights(toy_learner("supervised", CPU).live, toy_learner("mixmatch", CPU).live)


def test_a_nan_loss_ends_the_run_and_leaves_finite_outputs():
    result = trained(toy_job(lr=1e30))
    assert result.diverged
    assert np.isfinite(result.validation_logits).all()


def test_running_out_of_memory_names_what_to_lower():
    with pytest.raises(CgdaError, match=r"Lower train\.batch"), out_of_memory_as("train.batch"):
        torch.empty(2**60, dtype=torch.uint8)


def test_the_learning_rate_falls_to_a_hundredth():
    assert cosine(torch.tensor([0, 0.5, 1])).tolist() == pytest.approx([1, 0.505, 0.01])


@pytest.mark.parametrize("resident", [2**20, 20 * 16 * 16])
@pytest.mark.parametrize(("balance", "share"), [(False, 0.1), (True, 0.5)])
def test_feeds_draw_the_whole_pool_in_the_right_shares(resident, balance, share, monkeypatch):
    monkeypatch.setattr(feed, "resident_bytes", lambda device: resident)
    pool = bars(90)[np.r_[0:90:2, 1:10:2]]
    source, drawn = feed.Feed(pool, Draws(0, CPU), balance), []
    for step in range(100):
        source.refill(step, 40)
        drawn.append(source.draw(40))
    images, labels = (torch.cat(part) for part in zip(*drawn, strict=True))
    assert labels.float().mean().item() == pytest.approx(share, abs=0.04)
    seen = {(image * 255).round().byte().numpy().tobytes(): label for image, label in zip(images, labels, strict=True)}
    assert seen == {image.tobytes(): label for image, label in zip(pool.images(), pool.labels, strict=True)}


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("channels", [1, 3])
def test_policies_give_each_image_its_own_view_in_range(policy, channels):
    images = torch.from_numpy(bars(1, channels=channels).images()).expand(12, -1, -1, -1) / 255
    views = POLICIES[policy](images, Draws(0, CPU))
    assert views.shape == images.shape
    assert 0 <= views.min() <= views.max() <= 1
    assert len(views.flatten(1).unique(dim=0)) > 8
