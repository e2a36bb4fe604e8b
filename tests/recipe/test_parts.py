import numpy as np
import pandas as pd
import pytest
import torch
from toys import bars

from cgda.data.crops import cut
from cgda.data.dataset import CORNERS
from cgda.data.pools import CropSpec, Pool
from cgda.recipe.choosing import Candidate, averaged, choose
from cgda.recipe.crops import bare_copies, changed_copies, likeliest_objects
from cgda.recipe.folds import Folds, deal, groups_of
from cgda.recipe.probe import Examples, fit_scaling
from cgda.recipe.ridge import held_out, ridge, targets_of, weights_of
from cgda.recipe.spreading import Spreader
from cgda.recipe.symmetries import choose_symmetries
from cgda.training.encoders import Encoder, EncoderSpec, Ensemble
from cgda.training.inference import pool_logits


@pytest.mark.parametrize("seed", range(5))
def test_a_group_stays_in_one_fold_and_a_class_is_spread(seed):
    random = np.random.default_rng(seed)
    groups = random.integers(0, 40, 200)
    labels = np.where(groups < 3, 2, groups % 2)
    folds = deal(labels, groups, 3, seed)
    assert (pd.Series(folds).groupby(groups).nunique() == 1).all()
    assert (pd.Series(folds).groupby(labels).nunique() == 3).all()


def test_groups_give_way_only_where_they_are_the_classes():
    index = pd.DataFrame({"label": [0, 0, 1, 1], "image": list("abcd")})
    assert groups_of(index.assign(unit=[5, 6, 5, 6])).tolist() == [0, 1, 0, 1]
    assert groups_of(index.assign(unit=[5, 5, 6, 6])).tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("width", [5, 50])
def test_the_closed_form_equals_fitting_without_each_fold(width):
    random = np.random.default_rng(width)
    features, labels = torch.tensor(random.normal(size=(30, width))).float(), random.integers(0, 3, 30)
    targets, weights, numbers = targets_of(labels, 3), weights_of(labels), random.integers(0, 4, 30)
    refitted = Folds(labels, numbers, numbers).held_out(
        lambda held: (features[held] @ ridge(features[~held], targets[~held], weights[~held], 0.5)).numpy()
    )
    np.testing.assert_allclose(held_out(features @ features.T, targets, weights, 0.5, numbers), refitted, atol=1e-3)


def test_the_layer_that_tells_the_classes_gets_the_largest_share():
    labels, features = np.arange(80) % 2, np.random.default_rng(0).normal(3, 1, (80, 30)).astype(np.float32)
    features[:, 10:20] += labels[:, None]
    scaling = fit_scaling(features, [10, 10, 10], labels, np.arange(80) // 2 % 5)
    assert scaling(features).square().mean(0).reshape(3, 10).sum(1)[1] > 0.5
    weight, bias = scaling.undone(head := torch.ones(30, 2))
    torch.testing.assert_close(torch.from_numpy(features) @ weight.T + bias, scaling(features) @ head)


def test_a_large_class_does_not_move_the_boundary():
    def draw(labels, seed):
        return (np.random.default_rng(seed).normal(size=(len(labels), 20)) + labels[:, None]).astype(np.float32)

    labels = np.repeat([0, 1], [190, 10])
    scaling = fit_scaling(features := draw(labels, 0), [20], labels, np.arange(200) % 5)
    head = Examples(scaling(features), labels, 2, scaling.penalty, True).head()
    assert ((scaling(draw(np.zeros(200), 1)) @ head).argmax(1) == 0).float().mean() > 0.9


def test_a_few_arrows_at_random_places_are_not_mirrored():
    kept = []
    for seed in range(10):
        random, labels = np.random.default_rng(seed), np.arange(20) % 2
        images = random.integers(60, 90, (20, 1, 32, 32), np.uint8)
        for image, label, (top, left) in zip(images, labels, random.integers(4, 16, (20, 2)), strict=True):
            arrow = np.abs(np.arange(11)[:, None] - 5) == np.arange(6)
            image[0, top : top + 11, left : left + 6][arrow[:, ::-1] if label else arrow] = 250
        pool = Pool.of(CropSpec(classes=("<", ">"), channels=1), images, "ground_truth", labels)
        kept += choose_symmetries(pool, pool[:0], None, seed)
    assert len(kept) <= 1


def test_spreading_helps_uneven_classes_among_clutter():
    random = np.random.default_rng(0)
    centres = random.normal(size=(3, 64)) * 0.5
    centres -= centres.mean(0)

    def draw(labels):
        return torch.tensor(centres[labels] + random.normal(size=(len(labels), 64))).float() / 9

    few, test = np.arange(3), np.arange(600) % 3
    clutter = torch.tensor(random.normal(size=(300, 64))).float() / 9
    examples, crops = Examples(draw(few), few, 3, 0.3, True), draw(test)
    spread = Spreader(torch.cat([draw(np.repeat(few, [200, 70, 30])), clutter]), 3).head(examples, examples.head())
    before, after = (np.mean((crops @ head).argmax(1).numpy() == test) for head in (examples.head(), spread))
    assert after > before + 0.03


@pytest.mark.parametrize(
    ("count", "tuned", "frozen", "choice"),
    [(400, 2, 2, "tuned"), (400, 0.2, 3, "frozen"), (20, 2, 2, "both"), (20, 0.2, 3, "frozen")],
)
def test_the_fastest_wins_unless_it_is_told_from_the_best(count, tuned, frozen, choice):
    labels, noise = np.arange(count) % 2, np.random.default_rng(0).normal(size=(count, 2))
    folds = Folds(labels, np.arange(count), np.arange(count) // 2 % 2)
    assert choose(*(noise + skill * np.eye(2)[labels] for skill in (tuned, frozen)), folds) == choice


def test_two_that_err_on_different_crops_are_averaged():
    labels, noises = np.arange(400) % 2, np.random.default_rng(0).normal(size=(2, 400, 2))
    assert choose(*(noises + 2 * np.eye(2)[labels]), Folds(labels, np.arange(400), np.arange(400) // 2 % 2)) == "both"


@pytest.mark.parametrize(("wrong", "fast"), [(12, True), (100, False)])
def test_for_boxes_a_deficit_in_one_group_is_excused_only_if_small(wrong, fast):
    labels, groups = np.arange(400) % 2, np.arange(400) // 100
    frozen = np.random.default_rng(0).normal(size=(400, 2)) + 3 * np.eye(2)[labels]
    tuned = np.where(np.arange(400)[:, None] < wrong, -frozen, frozen)
    folds = Folds(labels, groups, groups % 2)
    assert folds.first_of_the_best({"tuned": tuned, "frozen": frozen}, 0.99) == "tuned"
    assert (folds.losses(tuned) - folds.losses(frozen)).sum() > 0.1
    assert (choose(tuned, frozen, folds, boxes=True) == "tuned") == fast


def test_the_mean_is_tempered_by_how_much_surer_the_network_is_than_its_scouts():
    pool, network = bars(20), Ensemble([Encoder(EncoderSpec(backbone="small", size=16))], 2).eval()
    logits = pool_logits(network, pool)
    same, timid = Candidate(network, logits, 0), Candidate(network, logits / 3, 0)
    assert [averaged(each, same, pool).boldness for each in (same, timid)] == pytest.approx([1, 1.5])


def test_for_boxes_a_small_sure_deficit_does_not_cost_the_speed():
    labels, noise = np.arange(400) % 2, np.random.default_rng(0).normal(size=(400, 2))
    tuned, frozen = (noise + skill * np.eye(2)[labels] for skill in (2, 2.2))
    folds = Folds(labels, np.arange(400), np.arange(400) // 2 % 2)
    assert (choose(tuned, frozen, folds), choose(tuned, frozen, folds, boxes=True)) == ("frozen", "tuned")


class Pixels(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.ones(()))

    def forward(self, images):
        return self.gain * images.flatten(1)


def test_turning_is_refused_where_it_changes_the_class_and_inverting_where_it_never_occurs():
    pool = bars(80)
    assert choose_symmetries(pool, pool[:0], Pixels(), 0) == ("mirror", "flip")
    images = pool.images()
    images[40:] = 255 - images[40:]
    either = Pool.of(pool.spec, images, "ground_truth", pool.labels)
    assert choose_symmetries(either, pool[:0], Pixels(), 0) == ("mirror", "flip", "invert")
    hot_or_cold = Pool.of(pool.spec, images, "ground_truth", np.arange(80) // 40)
    assert choose_symmetries(hot_or_cold, pool[:0], Pixels(), 0) == ("mirror", "flip", "turn")


def test_copies_keep_their_originals_label():
    pool = bars(6)
    copies, rows = changed_copies(pool, ["mirror"], 4, 0)
    np.testing.assert_array_equal(copies.images(), pool.images(rows)[..., ::-1])
    assert copies.labels.tolist() == pool.labels[rows].tolist()
    assert len(changed_copies(pool, [], 4, 0)[0]) == 0


def test_a_bare_copy_is_what_the_box_alone_gives():
    frame = torch.from_numpy(np.random.default_rng(0).integers(0, 256, (64, 64, 1), np.uint8))
    spec, box = CropSpec(classes=("a", "b"), channels=1, size=32, context=2), [20.0, 30, 36, 38]
    index = pd.DataFrame([box], columns=CORNERS).assign(label=0, row=0)
    framed = Pool(spec, (cut(frame, torch.tensor([box]), spec).numpy(),), index)
    alone = cut(frame[30:38, 20:36], torch.tensor([[0.0, 0, 16, 8]]), spec).numpy()
    assert np.mean(bare_copies(framed).images() == alone) > 0.9 > 0.2 > np.mean(framed.images() == alone)


def test_overlapping_and_faint_detections_are_left_out():
    corners = [[0, 0, 9, 9], [0, 0, 9, 10], [20, 0, 29, 9], [40, 0, 49, 9], [60, 0, 69, 9]]
    found = pd.DataFrame(corners, columns=CORNERS).assign(image="a", confidence=[0.8, 0.9, 0.7, 0.02, 0.01])
    assert likeliest_objects(found, 9).index.tolist() == [1, 2]
    assert len(likeliest_objects(found, 1)) == 1
    assert likeliest_objects(found[:0], 9).empty
