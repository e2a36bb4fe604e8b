import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cgda.config.profiles import HIT_UAV, RANGE_FOLDS
from cgda.config.schema import Fold, Split
from cgda.data.labels import assign_ranges, known_ranges, map_classes
from cgda.data.splits import check_classes, draw_roles
from cgda.errors import CgdaError

MED = Fold(**RANGE_FOLDS["med"])
seeds = st.integers(0, 10**6)


def dataset(labels, **columns):
    names = [f"{number:04}.png" for number in range(len(labels))]
    frames = pd.DataFrame({"image": names, "digest": names, "split": "", "group": "", "annotated": True} | columns)
    return frames, pd.DataFrame({"image": names, "label": labels})[frames.annotated]


def ranged():
    return dataset(
        ["rare" if n % 60 < 12 else "common" for n in range(240)], group=[f"r{n % 6 + 1}" for n in range(240)]
    )


@given(seeds)
def test_ranges_budgets_and_every_class_in_each_labelled_role(seed):
    frames, boxes = ranged()
    roles = draw_roles(frames, boxes, MED, Split(seed=seed, labelled_frames=2, validation_frames=3, reference_frames=4))
    counts = roles[roles != "unused"].groupby(frames.group).value_counts().to_dict()
    training = {(name, role): n for name in ("r1", "r2", "r6") for role, n in (("labelled", 2), ("unlabelled", 38))}
    assert counts == training | {("r3", "validation"): 3, ("r5", "reference"): 4, ("r4", "test"): 40}
    assert all(boxes.label[roles == role].nunique() == 2 for role in ("labelled", "validation", "reference"))


def test_the_seed_decides_the_draw():
    first, again, other = (draw_roles(*ranged(), MED, Split(seed=seed, labelled_frames=4)) for seed in (1, 1, 2))
    assert first.equals(again)
    assert not first.equals(other)


@given(seeds)
def test_an_own_test_set_is_kept_and_the_rest_is_60_20_20_in_each_class(seed):
    frames, boxes = dataset(["a"] * 100 + ["b"] * 10 + ["a", "b"], split=["train"] * 110 + ["test"] * 2)
    roles = draw_roles(frames, boxes, Fold(), Split(seed=seed))
    assert pd.crosstab(roles, boxes.label).to_dict("index") == {
        "labelled": {"a": 60, "b": 6},
        "validation": {"a": 20, "b": 2},
        "reference": {"a": 20, "b": 2},
        "test": {"a": 1, "b": 1},
    }


@given(seeds)
def test_copies_variants_and_groups_stay_on_one_side(seed):
    rng = np.random.default_rng(seed)
    sides = rng.integers(0, 30, 80)
    names = [f"{('train', 'valid')[n % 2]}/shot{side}_jpg.rf.{n:032x}.jpg" for n, side in enumerate(sides)]
    for columns in ({"digest": sides.astype(str)}, {"group": sides.astype(str)}, {"image": names}):
        frames, _ = dataset(["a"] * 80, **columns)
        roles = draw_roles(frames, frames.assign(label=np.where(sides % 2, "a", "b")), Fold(), Split(seed=seed))
        assert (roles.groupby(sides).nunique() == 1).all()
        assert set(roles) == {"labelled", "validation", "reference", "test"}


def test_a_copy_of_a_test_image_is_not_trained_on_and_a_bare_image_is_unlabelled():
    frames, boxes = dataset(["a", "b"] * 10, split=["test"] * 2 + ["train"] * 18, annotated=[True] * 18 + [False] * 2)
    frames.loc[[5, 19], "digest"] = frames.digest[0]
    assert draw_roles(frames, boxes, Fold(), Split())[[0, 5, 18, 19]].tolist() == [
        "test",
        "unused",
        "unlabelled",
        "unused",
    ]


@given(seeds)
def test_bare_frames_of_a_held_out_sequence_are_not_trained_on(seed):
    frames, boxes = dataset(
        ["a", "b"] * 50, group=np.arange(100).astype(str).repeat(10)[:100], annotated=np.arange(100) % 10 < 3
    )
    roles = draw_roles(frames, boxes, Fold(), Split(seed=seed))
    assert set(frames.group[roles == "unlabelled"]) == set(frames.group[roles == "labelled"])


def test_further_images_get_a_range_where_their_name_gives_one():
    images = pd.Series(["more/R4_001.png", "r9_1.png", "plain.png"])
    assert known_ranges(images, r"(r\d)_", {}, pd.Series(["r1", "r4"])).tolist() == ["r4", "", ""]
    assert known_ranges(images, None, {}, pd.Series([""])).tolist() == ["", "", ""]


def test_unusable_classes_are_named():
    frames, boxes = dataset(["a"] * 20)
    with pytest.raises(CgdaError, match="needs two classes"):
        check_classes(draw_roles(frames, boxes, Fold(), Split()), boxes, frames)
    frames, boxes = dataset(["a", "b"] * 10 + ["c"], split=[""] * 18 + ["test"] * 3)
    with pytest.raises(CgdaError, match="labelled frames hold no 'c'"):
        check_classes(draw_roles(frames, boxes, Fold(), Split()), boxes, frames)
    with pytest.raises(CgdaError, match="No frame is in the range r1"):
        draw_roles(frames, boxes, MED, Split())


def test_hit_uav_labels_and_altitudes():
    boxes = pd.DataFrame({"label": ["Car", "person", "OtherVehicle", "BICYCLE"]})
    mapped = map_classes(boxes, HIT_UAV["data.classes"], HIT_UAV["data.exclude"])
    assert mapped.label.tolist() == ["car", "car", "bicycle"]
    with pytest.raises(CgdaError, match="'person' belong to no class"):
        map_classes(boxes, HIT_UAV["data.classes"], [])
    frames = pd.DataFrame({"image": ["JPEGImages/1_90_60_0_08892.jpg", "0_130_50_0_09753.jpg"]})
    assert assign_ranges(frames, HIT_UAV["data.range_pattern"], {"r3": ["90"], "r6": ["130"]}).tolist() == ["r3", "r6"]
    with pytest.raises(CgdaError, match=r"'130', which data\.ranges does not list"):
        assign_ranges(frames, HIT_UAV["data.range_pattern"], {"r3": ["90"]})
