import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from toys import CPU, toy_job, trained

from cgda.config.schema import Losses
from cgda.data.pools import CropSpec, Pool
from cgda.draws import Draws
from cgda.evaluation.metrics import score
from cgda.generators.vae import VAE, negative_elbo
from cgda.methods.base import Batch, guess
from cgda.methods.mixmatch import sharpen
from cgda.methods.mixup import mix_up
from cgda.registry import METHODS


class Scripted(Draws):
    """Pairs each sample with the next, at λ = 0.25."""

    def permutation(self, count):
        return torch.arange(count).roll(-1)

    def beta(self, alpha, count):
        return torch.full((count,), 0.25)


def pixel_is_probability(images):
    """A network whose probability of class 0 is the image's one pixel."""
    chance = images.flatten(1)
    return torch.cat([chance, 1 - chance], 1).log()


class Network(nn.Module):
    forward = staticmethod(pixel_is_probability)


def batch(labelled, unlabelled, progress=1.0, strong=lambda images: images):
    images = [torch.tensor(values).view(-1, 1, 1, 1) for values in (labelled, unlabelled)]
    targets = torch.tensor([[1.0, 0.0]] * len(labelled))
    same = nn.Identity()
    return Batch(images[0], targets, images[1], torch.tensor(progress), Scripted(0, CPU), same, same, strong)


def test_sharpening_squares_and_normalises_at_temperature_one_half():
    assert sharpen(torch.tensor([[0.6, 0.3, 0.1]]), 0.5)[0].tolist() == pytest.approx([36 / 46, 9 / 46, 1 / 46])


def test_mixup_keeps_the_larger_share_for_the_sample_itself():
    images, targets = mix_up(torch.tensor([0.0, 1.0]).view(2, 1, 1, 1), torch.eye(2), 0.5, Scripted(0, CPU))
    assert images.flatten().tolist() == [0.25, 0.75]
    assert targets.tolist() == [[0.75, 0.25], [0.25, 0.75]]


@given(st.integers(0, 10**6), st.floats(0.05, 4))
def test_mixup_blends_images_and_targets_alike(seed, alpha):
    images, targets = mix_up(torch.eye(6).view(6, 1, 2, 3), torch.eye(6), alpha, Draws(seed, CPU))
    assert torch.equal(images.flatten(1), targets)
    assert (targets.diagonal() >= 0.5).all()
    assert targets.sum(1).tolist() == pytest.approx([1] * 6)


def test_lambda_has_the_moments_of_a_beta_distribution():
    drawn = Draws(0, CPU).beta(0.5, 50_000)
    assert (drawn.mean().item(), drawn.var().item()) == pytest.approx((0.5, 0.125), abs=0.005)


@pytest.mark.parametrize(("beta", "progress", "weight"), [(10, 1.0, 10), (10, 0.1, 2.5), ("classes", 0.5, 2)])
def test_mixmatch_loss(beta, progress, weight):
    losses = METHODS["mixmatch"](Losses(beta=beta), 2)(Network(), batch([0.8], [0.6], progress))
    guessed = 0.36 / (0.36 + 0.16)
    # The mixed pixels are 0.75, 0.6 and 0.65.
    target = 0.75 + 0.25 * guessed
    labelled = -(target * math.log(0.75) + (1 - target) * math.log(0.25))
    unlabelled = ((0.6 - guessed) ** 2 + (0.65 - (0.75 * guessed + 0.25)) ** 2) / 2
    assert losses["labelled_loss"].item() == pytest.approx(labelled)
    assert losses["unlabelled_loss"].item() == pytest.approx(unlabelled, rel=1e-4)
    assert losses["loss"].item() == pytest.approx(labelled + weight * unlabelled)


def test_supervised_and_mixup_losses():
    """Mixed with its partner, the first image has the pixel 0.7 and is 0.75 of class 0; the second 0.5 and 0.25."""
    two_classes = replace(batch([0.8, 0.4], []), targets=torch.eye(2))
    supervised, mixup = (METHODS[name](Losses(), 2)(Network(), two_classes)["loss"] for name in ("supervised", "mixup"))
    assert supervised.item() == pytest.approx(-(math.log(0.8) + math.log(0.6)) / 2)
    assert mixup.item() == pytest.approx(-(0.75 * math.log(0.7) + 0.25 * math.log(0.3) + math.log(0.5)) / 2)


def test_fixmatch_learns_from_confident_guesses_only():
    losses = METHODS["fixmatch"](Losses(), 2)(Network(), batch([0.8], [0.98, 0.7], strong=lambda images: images / 2))
    assert losses["loss"].item() == pytest.approx(-math.log(0.8) - math.log(0.49) / 2)


def test_freematch_thresholds_follow_confidence_and_are_lower_for_the_rarer_class():
    method = METHODS["freematch"](Losses(), 2)
    for _ in range(1500):
        thresholds = method.thresholds(torch.tensor([[0.9, 0.1], [0.7, 0.3]]))
    assert thresholds.tolist() == pytest.approx([0.8, 0.2], abs=1e-3)


def test_freematch_loss():
    losses = METHODS["freematch"](Losses(), 2)(Network(), batch([0.8], [0.9, 0.7, 0.2, 0.501]))
    # A hundredth of the way from a half, the confidence is 0.50225 and class 0's threshold too. So 0.501 is left out.
    unlabelled = -(math.log(0.9) + math.log(0.7) + math.log(0.8)) / 4
    long_run = np.array([0.5007525 / 0.5025, 0.4992475 / 0.4975])  # mean probability over share of the guesses
    in_batch = np.array([1.8 / 2, 1.2 / 1])
    fairness = -(long_run / long_run.sum() * np.log(in_batch / in_batch.sum())).sum()
    assert losses["trusted"].item() == 0.75
    assert losses["loss"].item() == pytest.approx(-math.log(0.8) + unlabelled + 0.01 * fairness)


def test_freematch_s_fairness_is_least_when_the_batch_is_like_the_long_run_and_zero_with_no_trusted_guess():
    def fairness(pixels, trusted):
        return METHODS["freematch"](Losses(), 2).regulariser(pixel_is_probability(torch.tensor(pixels)), trusted)

    assert fairness([[0.8], [0.2]], torch.ones(2)).item() == pytest.approx(0.01 * math.log(2))
    assert fairness([[0.9], [0.4]], torch.ones(2)) > 0.0101 * math.log(2)
    assert fairness([[0.9], [0.4]], torch.zeros(2)) == 0


def test_the_vae_s_divergence_and_loss():
    model = VAE(CropSpec(classes=("a", "b"), channels=1, size=16), 4)
    model.encoder = nn.Identity()  # so that the input is two means, then two logarithms of variances
    _, divergence = model.posterior(torch.tensor([[1.0, 0.0, 0.0, math.log(4)]]), Draws(0, CPU))
    assert divergence.item() == pytest.approx(1 / 2 + (4 - math.log(4) - 1) / 2)
    loss = negative_elbo(torch.full((3, 1, 2, 2), 0.5), torch.zeros(3, 1, 2, 2), torch.tensor(2.0))["loss"]
    assert loss.item() == pytest.approx(math.log(0.5) + 2 / 4, abs=1e-5)


def test_guessing_leaves_batch_norm_alone_and_has_no_gradient():
    network = nn.Sequential(nn.BatchNorm2d(2), nn.Flatten())
    assert not guess(network, torch.randn(4, 2, 1, 1) + 5).requires_grad
    assert network[0].running_mean.tolist() == [0, 0]
    network(torch.randn(4, 2, 1, 1) + 5)
    assert (network[0].running_mean > 0).all()


def patches(red, green):
    """Flat colours in two clusters: the class is whether red is high, and green runs along each cluster."""
    colours = np.stack([red, green, np.full(len(red), 128)], 1).astype(np.uint8)
    images = np.tile(colours[:, :, None, None], (1, 1, 16, 16))
    return Pool.of(CropSpec(classes=("a", "b"), channels=3, size=16), images, "ground_truth", 1 * (colours[:, 0] > 128))


def test_mixmatch_beats_supervised_training_where_unlabelled_images_show_the_clusters():
    """The two labelled images differ in green too, so a boundary halfway between them cuts through both clusters."""
    rng = np.random.default_rng(0)
    labelled = patches([98, 158], [93, 163])
    unlabelled, test = (patches(np.tile([98, 158], 100), rng.uniform(8, 248, 200)) for _ in range(2))
    accuracy = {}
    for method in ("supervised", "mixmatch"):
        pools = {"labelled": labelled, "unlabelled": unlabelled, "validation": labelled}
        jobs = [replace(toy_job(method, steps=150, batch=16), seed=seed, **pools) for seed in range(3)]
        logits = [trained(job).classifier.logits(test) for job in jobs]
        accuracy[method] = np.mean([score(each, test.labels)["accuracy"] for each in logits])
    assert accuracy["mixmatch"] > accuracy["supervised"] + 0.1
