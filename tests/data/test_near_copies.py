import cv2
import numpy as np
import pytest
from data.footage import clips, filmed, ground, pan, tables, traffic

from cgda.data import near_copies
from cgda.data.leaks import find_leaks
from cgda.data.near_copies import scenes_of
from cgda.data.sequences import relate


def with_no_data(image):
    deep = image.astype(np.float32) / 10 + 280
    deep[:8, :8] = -3.4e38
    return deep


@pytest.mark.parametrize(
    "change",
    [
        lambda image: cv2.imdecode(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 30])[1], cv2.IMREAD_COLOR),
        lambda image: cv2.resize(image, (40, 30), interpolation=cv2.INTER_AREA),
        lambda image: cv2.resize(image, (300, 200)),
        lambda image: image.astype(np.uint16) * 4 + 7000,
        lambda image: image[4:-4, 6:],
        with_no_data,
    ],
)
def test_a_changed_copy_joins_its_original_and_no_other(change):
    rng = np.random.default_rng(0)
    images = [filmed(rng, ground(rng)) for _ in range(20)]
    assert scenes_of([*images, *map(change, images)]).tolist() == [*range(20)] * 2


@pytest.mark.parametrize("step", [0, 1, 12])
def test_shuffled_clips_are_found_by_a_search_that_does_not_compare_all_pairs(step, monkeypatch):
    monkeypatch.setattr(near_copies, "LEAF", 100)
    rng = np.random.default_rng(step)
    images = [frame for _ in range(12) for frame in pan(rng, 12, step)]
    order = rng.permutation(len(images))
    found = scenes_of(images[row] for row in order)
    assert len(set(found)) == len(set(zip(found, order // 12, strict=True))) == 12


def test_small_similar_images_and_flat_ones_are_not_chained():
    rng = np.random.default_rng(0)
    module = cv2.GaussianBlur(np.pad(np.full((36, 20), 150.0), 2, constant_values=60), (0, 0), 1)
    images = [filmed(rng, module + ground(rng, 24, 40) / 8) for _ in range(2500)]
    assert np.bincount(scenes_of(images + [np.full((9, 9), level) for level in range(5)])).max() <= 3


def leaks_of(frames, boxes, test, whole_images):
    frames = frames.assign(split=np.where(test, "test", "train"))
    return find_leaks(frames, boxes, relate(frames, boxes, whole_images), test.to_numpy(), ~test.to_numpy())


def test_a_given_split_is_clean_but_for_the_clip_that_it_divides():
    rng = np.random.default_rng(0)
    frames, boxes = tables(*clips(rng, 12), rng)
    clean, leaks = leaks_of(frames, boxes, frames.time < 15, True)
    assert clean[:15].tolist() == [True] * 12 + [False] * 3
    assert (leaks["leaking_frames"], leaks["test_frames"], leaks["single_objects"]) == (3, 15, [])
    assert set(frames.set_index("image").time[leaks["examples"][0]] // 6) == {2}


def test_every_fifth_frame_of_a_video_leaks_and_its_end_hardly_does():
    frames, boxes = tables(*traffic(np.random.default_rng(0)))
    assert leaks_of(frames, boxes, frames.time % 5 == 0, False)[1]["leaking_frames"] == 48
    assert 0 < leaks_of(frames, boxes, frames.time >= 140, False)[1]["leaking_frames"] < 30


def test_a_class_that_is_one_clip_or_one_track_is_named():
    frames, boxes = tables(*clips(np.random.default_rng(0), 3))
    assert relate(frames, boxes, True).single_objects == ["b"]
    tracked = boxes.assign(track=np.where(boxes.label == "a", "7", ""))
    assert relate(frames, tracked, False).single_objects == ["a", "b"]
    assert relate(frames.assign(video=(frames.time // 6).astype(str)), tracked, False).single_objects == ["b"]
