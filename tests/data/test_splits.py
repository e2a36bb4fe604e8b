import numpy as np
import pandas as pd
import pytest
from data.footage import clips, pan, tables, traffic
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from cgda.config.profiles import HIT_UAV, RANGE_FOLDS
from cgda.config.schema import Fold, Split
from cgda.data import splits
from cgda.data.labels import assign_ranges, known_ranges, map_classes
from cgda.data.leaks import find_leaks
from cgda.data.near_copies import SKETCH, Pictures, components
from cgda.data.sequences import relate
from cgda.errors import CgdaError

MED = Fold(**RANGE_FOLDS["med"])
seeds = st.integers(0, 10**6)
few = settings(max_examples=8)


def draw_roles(frames, boxes, fold, split):
    return splits.draw_roles(frames, boxes, relate(frames, boxes, True), fold, split)[0]


def dataset(labels, **columns):
    names = [f"{number:04}.png" for number in range(len(labels))]
    frames = pd.DataFrame({"image": names, "digest": names, "split": "", "group": "", "annotated": True} | columns)
    frames["sketch"] = bytes(SKETCH.itemsize)  # blank, and so like no other
    return frames, pd.DataFrame({"image": names, "label": labels})[frames.annotated]


def ranged():
    return dataset(
        ["rare" if n % 60 < 12 else "common" for n in range(240)], group=[f"r{n % 6 + 1}" for n in range(240)]
    )


@few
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


@few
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


@few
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


@few
@given(seeds)
def test_bare_frames_of_a_held_out_sequence_are_not_trained_on(seed):
    frames, boxes = dataset(
        ["a", "b"] * 50, group=np.arange(100).astype(str).repeat(10)[:100], annotated=np.arange(100) % 10 < 3
    )
    roles = draw_roles(frames, boxes, Fold(), Split(seed=seed))
    assert set(frames.group[roles == "unlabelled"]) == set(frames.group[roles == "labelled"])


@few
@given(seeds, st.sampled_from([Fold(), MED]), st.sampled_from([None, 4]))
def test_adding_images_moves_none_and_keeps_the_budgets(seed, fold, budget):
    frames, boxes = ranged()
    rng = np.random.default_rng(seed)
    split = Split(seed=seed, labelled_frames=budget, validation_frames=budget, reference_frames=budget)
    earlier, history, order = pd.Series(), splits.NO_HISTORY, rng.permutation(240)
    for count in (180, 183, 240):
        some = frames.iloc[order[:count]].reset_index(drop=True).assign(**{} if fold.training else {"group": ""})
        labels = boxes[boxes.image.isin(some.image)]
        roles, history = splits.draw_roles(some, labels, relate(some, labels, True), fold, split, history)
        assert roles[: len(earlier)].tolist() == earlier.tolist()
        earlier = roles
    assert (roles == "validation").sum() == pytest.approx(budget or 39, abs=0 if budget else 2)
    assert (roles == "test").sum() == pytest.approx(40 if fold.training else 48, abs=1)


def test_a_new_class_reaches_every_role_and_a_new_frame_that_joins_two_roles_is_left_out():
    frames, boxes = dataset(["a", "b"] * 10 + ["c"] * 4 + ["a"])
    before, history = splits.draw_roles(frames[:20], boxes[:20], relate(frames[:20], boxes[:20], True), Fold(), Split())
    test, labelled = ((before == role).idxmax() for role in ("test", "labelled"))
    frames["video"] = np.where(frames.index.isin([labelled, 24]), "clip", "")
    frames["original"] = np.where(frames.index.isin([test, 24]), "shot", "")
    after, _ = splits.draw_roles(frames, boxes, relate(frames, boxes, True), Fold(), Split(), history)
    assert after[:20].equals(before)
    assert set(after[20:24]) == set(splits.ROLES[:4])
    assert after[24] == "unused"


def drawn(frames, boxes, whole_images, seed=0):
    """The boxes with their roles, and the leaks that are reported."""
    relations = relate(frames, boxes, whole_images)
    roles, _ = splits.draw_roles(frames, boxes, relations, Fold(), Split(seed=seed))
    test, seen = (roles == "test").to_numpy(), roles.isin(splits.ROLES[1:]).to_numpy()
    leaks = find_leaks(frames, boxes, relations, test, seen)[1]
    boxes = boxes.merge(frames[["image"]].assign(role=roles)).query("role != 'unused'")
    assert len(boxes.groupby(["role", "label"])) == 8
    return boxes, leaks


def test_on_clips_with_arbitrary_classes_and_names_the_nearest_training_frame_guesses_at_chance():
    rng = np.random.default_rng(0)
    images, rows = clips(rng, 60, length=4)
    pixels, right = np.array(images, float).reshape(len(images), -1), []
    for seed in range(4):
        boxes, leaks = drawn(*tables(images, rows, rng), True, seed)
        assert (boxes.groupby("thing").role.nunique().max(), leaks["leaking_frames"]) == (1, 0)
        test, training = (boxes[boxes.role == role] for role in ("test", "labelled"))
        nearest = np.corrcoef(pixels[test.time], pixels[training.time])[: len(test), len(test) :].argmax(1)
        right += list(training.label.to_numpy()[nearest] == test.label.to_numpy())
    assert 0.3 < np.mean(right) < 0.7


@pytest.mark.parametrize("shuffled", [False, True])
def test_no_car_of_a_fixed_camera_is_both_tested_and_trained_on(shuffled):
    rng = np.random.default_rng(0)
    boxes, leaks = drawn(*tables(*traffic(rng), rng if shuffled else None), False)
    test = boxes.role == "test"
    assert set(boxes.thing[test]).isdisjoint(boxes.thing[~test])
    assert leaks["leaking_frames"] == 0
    assert boxes.time[boxes.role == "labelled"].nunique() > 60
    assert bool(leaks["unordered"]) == shuffled


def test_traffic_so_dense_that_no_two_frames_match_is_still_one_sequence():
    frames, boxes = tables(*traffic(np.random.default_rng(0), speed=14, every=1.2, height=14))
    assert components(len(frames), Pictures(frames.sketch).links()).max() > 20
    boxes, leaks = drawn(frames, boxes, False)
    test = boxes.role == "test"
    assert set(boxes.thing[test]).isdisjoint(boxes.thing[~test]) and not leaks["unordered"]


def test_shuffled_frames_of_fast_traffic_are_doubted_unless_tracks_part_them():
    rng = np.random.default_rng(0)
    frames, boxes = tables(*traffic(rng, speed=30, every=2), rng)
    found, leaks = drawn(frames, boxes, False)
    test = found.role == "test"
    assert found.thing[test].isin(found.thing[~test]).mean() > 0.5
    assert leaks["unordered"] > test.sum() / 2
    assert drawn(frames, boxes.assign(track=boxes.thing.astype(str)), False)[1]["unordered"] == 0


def test_cameras_that_follow_each_other_by_name_stay_apart():
    rng = np.random.default_rng(0)
    images = [frame for count in (24, 40, 33, 47) for frame in traffic(rng, count, 14, 2, 14)[0]]
    frames, boxes = tables(images, [(time, 0, 0, 9, 9, "a", 0) for time in range(len(images))])
    cameras = pd.Series(np.repeat(range(4), (24, 40, 33, 47))[frames.time])
    scenes = relate(frames, boxes, False).scenes
    assert len(set(scenes)) == len(set(zip(scenes, cameras, strict=True))) == 4


@pytest.mark.parametrize("shuffled", [False, True])
def test_a_pan_too_slow_to_leave_its_view_is_reported_as_a_leak(shuffled):
    rng = np.random.default_rng(0)
    rows = [(time, 0, 0, 96, 96, "ab"[time // 3 % 2], 0) for time in range(120)]
    _, leaks = drawn(*tables(pan(rng, 120, 1), rows, rng if shuffled else None), True)
    assert leaks["leaking_frames"] > leaks["test_frames"] / 2


@pytest.mark.parametrize("shuffled", [False, True])
def test_a_long_pan_is_cut_with_a_gap_wider_than_the_frame(shuffled):
    rng = np.random.default_rng(0)
    rows = [(time, 0, 0, 96, 96, "ab"[time // 5 % 2], 0) for time in range(300)]
    boxes, _ = drawn(*tables(pan(rng, 300, 4), rows, rng if shuffled else None), True)
    test = boxes.role == "test"
    assert np.abs(np.subtract.outer(boxes.time[test].to_numpy(), boxes.time[~test].to_numpy())).min() * 4 >= 96


@pytest.mark.parametrize(("count", "single"), [(2, ["a", "b"]), (4, [])])
def test_few_clips_still_fill_every_role_and_leak_only_when_a_class_has_one(count, single):
    _, leaks = drawn(*tables(*clips(np.random.default_rng(0), count)), True)
    assert (leaks["single_objects"], leaks["leaking_frames"] > 0) == (single, bool(single))


@settings(max_examples=12, phases=[Phase.generate])
@given(seeds, st.booleans())
def test_any_mixture_of_clips_copies_and_ids_gets_roles_that_a_second_draw_repeats(seed, whole_images):
    rng = np.random.default_rng(seed)
    images = [frame for _ in range(rng.integers(1, 5)) for frame in pan(rng, rng.integers(1, 12), rng.choice([0, 9]))]
    images += images[: rng.integers(3)]
    annotated = rng.random(len(images)) < 0.8
    frames, boxes = tables(images, [(time, 0, 0, 9, 9, rng.choice([*"abc"]), 0) for time in np.flatnonzero(annotated)])
    frames = frames.assign(annotated=annotated[frames.time], video=rng.choice(["", "", "", "v", "w"], len(frames)))
    relations = relate(frames, boxes, whole_images)
    roles, history = splits.draw_roles(frames, boxes, relations, Fold(), Split(seed=seed))
    assert set(roles) <= {*splits.ROLES, splits.UNUSED}
    assert frames.digest[roles == "test"].isin(frames.digest[roles.isin(splits.ROLES[1:])]).sum() == 0
    assert splits.draw_roles(frames, boxes, relations, Fold(), Split(seed=seed), history)[0].tolist() == roles.tolist()


@pytest.mark.parametrize("column", ["video", "track"])
def test_videos_and_tracks_stay_on_one_side(column):
    frames, boxes = dataset(["a", "b"] * 40)
    ids = (np.arange(80) % 20).astype(str)
    (frames if column == "video" else boxes)[column] = ids
    assert draw_roles(frames, boxes, Fold(), Split()).groupby(ids).nunique().max() == 1


def test_a_validation_split_is_the_test_set_where_there_is_no_other():
    frames, boxes = dataset(["a", "b"] * 10, split=["val"] * 4 + ["train"] * 16, annotated=np.arange(20) > 0)
    roles = draw_roles(frames, boxes, Fold(), Split())
    assert (roles[0], roles.index[roles == "test"].tolist()) == ("unused", [1, 2, 3])


def test_a_rare_class_is_told_how_many_images_it_needs():
    frames, boxes = dataset(["common"] * 4 + ["rare"] * 2)
    with pytest.raises(CgdaError, match=r"'rare' is in 2 of the 4 different images .* at least 2 more\.$"):
        splits.check_classes(draw_roles(frames, boxes, Fold(), Split()), boxes, frames)


def test_further_images_get_a_range_where_their_name_gives_one():
    images = pd.Series(["more/R4_001.png", "r9_1.png", "plain.png"])
    assert known_ranges(images, r"(r\d)_", {}, pd.Series(["r1", "r4"])).tolist() == ["r4", "", ""]
    assert known_ranges(images, None, {}, pd.Series([""])).tolist() == ["", "", ""]


def test_unusable_classes_are_named():
    frames, boxes = dataset(["a"] * 20)
    with pytest.raises(CgdaError, match="needs two classes"):
        splits.check_classes(draw_roles(frames, boxes, Fold(), Split()), boxes, frames)
    frames, boxes = dataset(["a", "b"] * 10 + ["c"], split=[""] * 18 + ["test"] * 3)
    with pytest.raises(CgdaError, match="labelled frames hold no 'c'"):
        splits.check_classes(draw_roles(frames, boxes, Fold(), Split()), boxes, frames)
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
