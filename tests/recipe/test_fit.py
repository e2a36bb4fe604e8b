"""The whole recipe, on tiny timm networks whose untrained weights stand in for pretrained ones."""

from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
import timm
import torch
from pretend_gpu import gpu
from safetensors.torch import save_file
from toys import CPU, bars

from cgda.config import params
from cgda.config.profiles import FROM_SCRATCH
from cgda.data.pools import UNLABELLED
from cgda.errors import CgdaError
from cgda.inference.export import export
from cgda.inference.model import load
from cgda.recipe.features import encode
from cgda.recipe.fit import fit_recipe
from cgda.recipe.folds import Folds
from cgda.recipe.limits import DEFAULT_FROZEN, frozen_weights
from cgda.training.encoders import EncoderSpec
from cgda.training.pretrained import REVISIONS, pretrained_encoder

TINY = {"recommended.steps": 60, "recommended.batch": 8, "recommended.size": 16}
SCRATCH = FROM_SCRATCH | TINY


@pytest.fixture(scope="module")
def pretrained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("weights")
    torch.manual_seed(0)
    files = [str(folder / f"{name}.safetensors") for name in ("test_convnext", "test_vit")]
    for name, file in zip(("test_convnext", "test_vit"), files, strict=True):
        save_file(timm.create_model(name).state_dict(), file)
    own = {
        "backbone": "test_convnext",
        "weights": files[0],
        "frozen": files,
        "frozen_size": 32,
        "size": 32,
        "steps": 12,
    }
    return TINY | {f"recommended.{name}": value for name, value in own.items()}


def unlabelled(count):
    pool = bars(count, 1)
    return replace(pool, index=pool.index.assign(label=UNLABELLED))


def in_frames(pool, side):
    return replace(pool, spec=pool.spec.model_copy(update={"frame_side": side}))


def fitted(changes, labelled=24, bare=40, device=CPU, **options):
    return fit_recipe(bars(labelled), unlabelled(bare), params.configure(changes), 0, device, **options)


def accuracy(result):
    test = bars(60, 2)
    return np.mean(result.classifier.logits(test).argmax(1) == test.labels)


@pytest.mark.parametrize("choice", ["frozen", "both"])
def test_python_the_stored_model_and_onnx_agree(pretrained, choice, tmp_path):
    result = fitted(pretrained | {"recommended.choose": choice})
    assert accuracy(result) > 0.9
    assert len(result.classifier.description.encoders) == {"frozen": 2, "both": 3}[choice]
    result.classifier.save(tmp_path / "model")
    crops = bars(3, 3).images()
    expected = result.classifier.classify(torch.from_numpy(crops)).numpy()
    np.testing.assert_allclose(load(tmp_path / "model", "cpu").predict_proba(crops[:, 0]), expected, atol=1e-5)
    if choice == "both":
        export(tmp_path / "model", tmp_path / "model.onnx")
        (answer,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"image": crops[0, 0, ..., None]})
        np.testing.assert_allclose(answer, expected[:1], atol=1e-4)


def test_the_callers_random_state_is_left_alone(pretrained):
    before = torch.get_rng_state()
    fitted(pretrained | {"recommended.choose": "both"})
    assert torch.equal(before, torch.get_rng_state())


def test_it_runs_on_a_gpu(pretrained):
    with gpu() as device:
        result = fitted(pretrained | {"recommended.choose": "both"}, device=device)
    assert accuracy(result) > 0.9


def test_the_unlabelled_crops_are_not_read_past_the_limit(pretrained):
    seen = []

    def noting(encoder, pool):
        seen.append(int((pool.labels == UNLABELLED).sum()))
        return encode(encoder, pool)

    result = fitted(pretrained | {"recommended.unlabelled": 32}, encode=noting)
    assert max(seen) == 32
    assert result.facts["choice"] != "tuned"


@pytest.mark.parametrize(
    ("frame_side", "verdicts", "steps", "reads_features"),
    [(0, ["tuned"], 16, True), (64, ["tuned", "tuned"], 16, False), (64, ["frozen", "tuned"], 28, False)],
)
def test_boxes_get_a_longer_trial_and_whole_images_a_teacher(
    pretrained, monkeypatch, frame_side, verdicts, steps, reads_features
):
    said, seen = iter(verdicts), []

    def choosing(tuned, frozen, folds, boxes):
        assert boxes == bool(frame_side)
        return next(said)

    monkeypatch.setattr("cgda.recipe.fit.choose", choosing)

    def noting(encoder, pool):
        seen.extend(pool.labels)
        return encode(encoder, pool)

    pools = (in_frames(pool, frame_side) for pool in (bars(100), unlabelled(32)))
    result = fit_recipe(*pools, params.configure(pretrained), 0, CPU, encode=noting)
    assert (result.history[-1][0], UNLABELLED in seen) == (steps, reads_features)
    assert len(result.classifier.description.encoders) == 1
    assert reads_features or result.facts["unlabelled_images"] == 16  # four steps draw four each


def test_going_on_from_both_trains_as_long_as_the_fit_that_was_judged(pretrained, monkeypatch):
    monkeypatch.setattr("cgda.recipe.fit.choose", lambda *_: "both")
    labelled, config = in_frames(bars(100), 64), params.configure(pretrained)
    earlier = fit_recipe(labelled, labelled[:0], config, 0, CPU)
    later = fit_recipe(labelled, in_frames(unlabelled(8), 64), config, 0, CPU, earlier=earlier)
    assert (earlier.history[-1][0], later.history[-1][0], later.facts["choice"]) == (24, 28, "both")


def test_a_head_that_knows_nothing_does_not_mislead_the_network(pretrained):
    def noise(encoder, pool):
        return np.random.default_rng(len(pool)).normal(size=(len(pool), sum(encoder.widths))).astype(np.float16)

    changes = SCRATCH | {f"recommended.{key}": pretrained[f"recommended.{key}"] for key in ("frozen", "frozen_size")}
    result = fitted(changes, 100, 100, encode=noise)
    assert result.facts["unlabelled_images"] == 100
    assert accuracy(result) > 0.95


def test_none_overrules_the_symmetries_that_the_data_allows():
    found = [fitted(SCRATCH | {"recommended.augment": name}, bare=0).symmetries for name in ("auto", "none")]
    assert found == [("mirror",), ()]


@pytest.mark.parametrize(("labelled", "bare"), [(2, 0), (2, 40), (3, 1), (4, 0)])
def test_a_label_or_two_of_each_class(pretrained, labelled, bare):
    for changes in (pretrained, SCRATCH | {"recommended.steps": 6}):
        result = fitted(changes, labelled, bare)
        assert np.isfinite(result.classifier.logits(bars(4))).all()
        assert len(result.labels) == (labelled if labelled >= 4 else 0)


def test_a_few_held_out_crops_that_go_one_way_do_not_condemn_a_sound_model(pretrained, monkeypatch):
    def all_one_way(folds, predict, held_out=Folds.held_out):
        logits = held_out(folds, predict)
        logits[:, 0] += 10
        return logits

    monkeypatch.setattr(Folds, "held_out", all_one_way)
    result = fitted(pretrained | {"recommended.choose": "frozen"}, 6, 0)
    assert len(set(result.held_out.argmax(1))) == 1
    assert not result.collapsed


@pytest.mark.parametrize("method", ["supervised", "fixmatch"])
def test_from_scratch_it_learns_from_every_label_and_the_unlabelled_crops(method):
    result = fitted(SCRATCH | {"recommended.method": method})
    assert accuracy(result) > 0.9
    assert (result.facts["labelled_images"], result.facts["unlabelled_images"]) == (24, 40)
    assert result.history[-1][0] == {"supervised": 80, "fixmatch": 60}[method]


def test_going_on_from_the_labels_alone_gives_the_same_model_and_leaves_that_one_alone():
    earlier, test = fitted(SCRATCH | {"recommended.augment": "shift"}, bare=0), bars(4)
    before = earlier.classifier.logits(test)
    later, at_once = (fitted(SCRATCH | {"recommended.augment": "shift"}, earlier=start) for start in (earlier, None))
    np.testing.assert_array_equal(later.classifier.logits(test), at_once.classifier.logits(test))
    np.testing.assert_array_equal(earlier.classifier.logits(test), before)
    assert not np.allclose(later.classifier.logits(test), before)


def test_left_and_right_are_learnt():
    def sides(count, seed):
        pool = bars(count, seed)
        images = np.random.default_rng(seed).integers(60, 100, pool.images().shape, np.uint8)
        images[..., 4:12, 2:6] += 120
        images[pool.labels == 1] = images[pool.labels == 1][..., ::-1]
        return replace(pool, arrays=(images,))

    result = fit_recipe(sides(24, 0), unlabelled(0), params.configure(SCRATCH), 0, CPU)
    assert (result.facts["symmetries"], result.classifier.description.views) == ("none", 1)
    assert np.mean(result.classifier.logits(sides(40, 1)).argmax(1) == sides(40, 1).labels) > 0.9


def test_a_fit_carries_on_from_its_checkpoints(tmp_path, monkeypatch):
    first = fitted(SCRATCH, checkpoints=tmp_path)
    monkeypatch.setattr("cgda.recipe.student.StudentLearner.learn", None)
    again = fitted(SCRATCH, checkpoints=tmp_path)
    np.testing.assert_array_equal(*(result.classifier.logits(bars(4)) for result in (first, again)))


def test_only_a_hub_name_downloads_and_the_defaults_are_pinned(pretrained):
    def weights(**changes):
        return frozen_weights(params.configure({f"recommended.{k}": v for k, v in changes.items()}).recommended)

    assert weights() == DEFAULT_FROZEN
    assert {*DEFAULT_FROZEN, params.configure({}).recommended.weights} == set(REVISIONS)
    assert weights(weights=None) == weights(weights=pretrained["recommended.weights"]) == weights(choose="tuned") == ()
    with pytest.raises(CgdaError, match="needs weights"):
        weights(weights=None, choose="frozen")


def test_a_backbone_gets_its_own_mean_and_deviation(pretrained):
    encoder = pretrained_encoder(EncoderSpec(backbone="test_vit", size=32), pretrained["recommended.frozen"][1])
    assert encoder.mean.flatten().tolist() == encoder.deviation.flatten().tolist() == [0.5] * 3
