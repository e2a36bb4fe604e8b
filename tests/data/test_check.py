import json

import cv2
import numpy as np
from data.sample_datasets import picture, pictures, sample, write

from cgda.data.check import check, describe
from cgda.data.readers import read_dataset

SOUND = [f"{split}/{label}/{i}.png" for label in ("bus", "car") for i, split in enumerate(["train"] * 3 + ["test"])]


def test_a_sound_dataset_has_no_problems(tmp_path):
    report = check(read_dataset(write(tmp_path, pictures(*SOUND, "unlabelled/1.png"))))
    assert json.loads(json.dumps(report)) == {
        "format": "folders",
        "images": 9,
        "classes": {"bus": 4, "car": 4},
        "problems": [],
    }


def test_problems_across_files(tmp_path):
    files = pictures(*SOUND, "train/Car/1.png", "stray.png") | {"test/bus/copy.png": picture(0)}
    problems = [f"{p['file']}: {p['message']}" for p in check(read_dataset(write(tmp_path, files)))["problems"]]
    starts = [
        "train/Car/1.png: class 'Car' is too small to split: it is in 1 of the 3 images needed",
        ".: class 'Car' is not in the test split",
        "test/car/3.png: classes 'Car' and 'car' are spelled almost alike",
        "train/bus/0.png: is the same image as 'test/bus/copy.png', in two splits",
        "test/bus/copy.png: shows the same as 'train/bus/0.png': 1 of 3 test images leak",
        "stray.png: has no annotations",
    ]
    assert [problem[: len(start)] for problem, start in zip(problems, starts, strict=True)] == starts


def test_like_problems_are_grouped_and_names_stay_text(tmp_path):
    boxes = {f"{i}\x1b[2J.png": [(1, 1, 50, 9, "car")] for i in range(5)}
    text = describe(check(read_dataset(write(tmp_path, sample("yolo", boxes)))))
    assert "only the class 'car'" in text
    assert "Notices: 5\n  0\\x1b[2J.txt: line 1: box reaches outside the frame; clipped." in text
    assert text.count("clipped") == 3
    assert "and 2 more" in text


def messages(folder, files):
    return {problem["message"]: problem["mended"] for problem in check(read_dataset(write(folder, files)))["problems"]}


def test_a_rare_class_is_told_how_many_images_it_needs(tmp_path):
    (message,) = messages(tmp_path, pictures(*(f"common/{i}.png" for i in range(4)), "rare/0.png", "rare/1.png"))
    assert message.endswith("2 of the 4 images needed. Label at least 2 more.")


def test_what_becomes_of_a_validation_split_is_said(tmp_path):
    as_test = messages(tmp_path / "two", pictures(*(name.replace("test", "val") for name in SOUND)))
    assert as_test == {"the validation split (2 images) is the test set, as there is no other.": True}
    (message,) = messages(tmp_path / "three", pictures(*SOUND, "val/bus/9.png"))
    assert "joins the training split" in message


def test_mixed_depths_and_bare_images_are_one_entry_each(tmp_path):
    deep = cv2.imencode(".png", np.random.default_rng(0).integers(0, 9000, (20, 40), np.uint16))[1].tobytes()
    depths, bare = messages(tmp_path, pictures(*SOUND, "a.png", "b.png") | {"train/bus/deep.png": deep}).items()
    assert "10 of 8 bits, such as 'a.png'; 1 of 16 bits" in depths[0]
    assert "nor have 1 more" in bare[0]
    assert (depths[1], bare[1]) == (False, True)
