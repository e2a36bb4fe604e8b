import json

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
        "stray.png: has no annotations",
    ]
    assert [problem[: len(start)] for problem, start in zip(problems, starts, strict=True)] == starts


def test_like_problems_are_grouped_and_names_stay_text(tmp_path):
    boxes = {f"{i}\x1b[2J.png": [(1, 1, 50, 9, "car")] for i in range(5)}
    text = describe(check(read_dataset(write(tmp_path, sample("yolo", boxes)))))
    assert "only the class 'car'" in text
    assert "Mended: 5\n  0\\x1b[2J.txt: line 1: box reaches outside the frame; clipped." in text
    assert text.count("clipped") == 3
    assert "and 2 more" in text
