"""One rule tells splits from classes in every format."""

import pytest
from data.sample_datasets import BOX_WRITERS, coco_text, picture, pictures, voc_text, write
from PIL import Image

from cgda.data.readers import read_dataset
from cgda.errors import CgdaError

BOXES = {"1.png": [(2, 4, 10, 12, "car")], "2.png": [(20, 2, 30, 8, "vélo")]}
KINDS = [*BOX_WRITERS, "folders"]


def parts(root, kind, *names):
    own = pictures("car/1.png", "vélo/2.png") if kind == "folders" else pictures(*BOXES) | BOX_WRITERS[kind](BOXES)
    own.pop("data.yaml", None)
    return write(root, {f"{name}/{file}": content for name in names for file, content in own.items()})


def splits(dataset, level=0):
    return {(image.split("/")[level], split) for image, split in dataset.frames[["image", "split"]].to_numpy()}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "roles",
    [
        {"Training": "train", "Holdout": "test"},
        {"train": "train", "dev": "val", "test": "test"},
        {"learn": "train", "test": "test"},
        {"ir_images_train": "train", "ir_images_val": "val", "ir_video_test": "test"},
    ],
    ids=" ".join,
)
def test_siblings_are_splits_whatever_they_are_called(tmp_path, kind, roles):
    dataset = read_dataset(parts(tmp_path, kind, *roles))
    assert splits(dataset) == set(roles.items())
    assert dataset.boxes["label"].value_counts().tolist() == [len(roles)] * 2


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("names", [("north", "South"), ("train", "dev", "South")], ids=" ".join)
def test_an_unclear_test_split_is_asked_for(tmp_path, kind, names):
    parts(tmp_path, kind, *names)
    with pytest.raises(CgdaError, match=r"data\.test_split"):
        read_dataset(tmp_path)
    assert {name for name, split in splits(read_dataset(tmp_path, "south")) if split == "test"} == {"South"}
    pooled = read_dataset(tmp_path, "none")
    assert "test" not in set(pooled.frames["split"]) and pooled.boxes["label"].nunique() == 2
    with pytest.raises(CgdaError, match="no annotated split 'west'"):
        read_dataset(tmp_path, "west")


@pytest.mark.parametrize("names", [("60m", "90m"), ("road", "park", "yard", "quay")], ids=" ".join)
def test_ranges_and_videos_are_one_dataset_and_that_is_said(tmp_path, names):
    dataset = read_dataset(parts(tmp_path, "voc", *names))
    assert set(dataset.frames["split"]) == {""}
    assert ["read as one dataset" in problem.message for problem in dataset.problems] == [True]


@pytest.mark.parametrize(
    "files",
    [
        {"train.json": coco_text({"1.png": BOXES["1.png"]}), "eval.json": coco_text({"2.png": BOXES["2.png"]})},
        {"labels.csv": "image,label,split\n1.png,car,train\n2.png,bus,Eval\n"},
        {"a.json": coco_text(BOXES), "train.txt": "1.png\n", "eval.txt": "2.png\n", "all.txt": "1.png\n2.png\n"},
        {"labels.csv": "filepaths,labels,data set\n1.png,car,train\n2.png,bus,test\n"},
        {"a.json": coco_text(BOXES), "train_list.txt": "1.png 0\n", "test_list.txt": "2.png 1\n", "val_1.txt": "1.png"},
    ],
    ids=["files", "column", "lists", "column of another name", "lists of other names"],
)
def test_files_columns_and_lists_name_splits_too(tmp_path, files):
    assert read_dataset(write(tmp_path, pictures(*BOXES) | files)).frames["split"].tolist() == ["train", "test"]


@pytest.mark.parametrize(
    "expected",
    [
        {"invalid/1.png": ("invalid", ""), "valid/1.png": ("valid", "")},
        {
            "Eval/valid/1.png": ("valid", "test"),
            "Train/fake/1.png": ("fake", "train"),
            "Train/valid/2.png": ("valid", "train"),
        },
        {"bus/Eval/1.png": ("bus", "test"), "bus/train/1.png": ("bus", "train"), "car/train/1.png": ("car", "train")},
        {"eval/a/1.png": ("a", "test")} | {f"train/{name}/1.png": (name, "train") for name in "abc"},
        {"bus/1.png": ("bus", ""), "car/1.png": ("car", ""), "test/bus/1.png": ("bus", "test")},
        {"bus/1.png": ("bus", ""), "car/1.png": ("car", ""), "train/steam/1.png": ("train", "")},
        {"bus/city/1.png": ("bus", ""), "train/diesel/1.png": ("train", ""), "train/steam/1.png": ("train", "")},
    ],
)
def test_classes_called_like_splits(tmp_path, expected):
    dataset = read_dataset(write(tmp_path, pictures(*expected)))
    assert list(zip(dataset.boxes["label"], dataset.frames["split"], strict=True)) == list(expected.values())


def test_sibling_files_and_image_folders_are_never_pooled_in_silence(tmp_path):
    files = {"learn.csv": "image,label\n1.png,car\n", "holdout.csv": "image,label\n2.png,car\n"}
    root = write(tmp_path / "files", pictures(*BOXES) | files)
    with pytest.raises(CgdaError, match="'holdout', 'learn' seem to be splits"):
        read_dataset(root)
    assert read_dataset(root, "holdout").frames["split"].tolist() == ["", "test"]
    root = write(tmp_path / "folders", pictures("learn/1.png", "holdout/2.png"))
    (problem,) = read_dataset(write(root, {"l.csv": "image,label\n1.png,car\n2.png,car\n"})).problems
    assert "'holdout', 'learn': read as one dataset" in problem.message


def test_annotated_class_folders_are_no_splits(tmp_path):
    files = {f"{name}/1.xml": voc_text([(2, 4, 10, 12, name)]) for name in ("valid", "forged")}
    dataset = read_dataset(write(tmp_path, pictures("valid/1.png", "forged/1.png") | files))
    assert (set(dataset.frames["split"]), dataset.problems) == ({""}, [])


def test_a_test_folder_beside_class_folders_in_a_table(tmp_path):
    table = {"l.csv": "image,label\nbus/1.png,bus\ntest/1.png,bus\nvalid/1.png,valid\n"}
    dataset = read_dataset(write(tmp_path, pictures("bus/1.png", "test/1.png", "valid/1.png") | table))
    assert dataset.frames["split"].tolist() == ["", "test", ""]


def test_a_class_called_none_is_no_answer(tmp_path):
    write(tmp_path, pictures("a/none/1.png", "a/rust/1.png", "b/none/1.png", "b/rust/1.png"))
    assert set(read_dataset(tmp_path, "none").frames["split"]) == {""}


def test_the_outer_folders_can_be_named_as_the_classes(tmp_path):
    dataset = read_dataset(parts(tmp_path, "folders", "day", "night"), "classes")
    assert dataset.boxes["label"].tolist() == ["day", "day", "night", "night"]
    assert ["are merged" in problem.message for problem in dataset.problems] == [True, True]


def test_twins_stay_with_their_frames(tmp_path):
    twins = {f"{part}/raw/1.tif": picture(kind="TIFF") for part in ("train", "val")}
    frames = read_dataset(write(parts(tmp_path, "coco", "train", "val"), twins)).frames.set_index("image")
    assert frames.loc["val/raw/1.tif", ["split", "original"]].tolist() == ["val", "val/1.png"]
    assert frames.loc[["val/1.png", "val/2.png"], "original"].tolist() == ["val/1.png", ""]


def test_none_pools_a_datasets_own_split(tmp_path):
    for number, name in enumerate(f"{split}/{label}" for split in ("train", "test") for label in "ab"):
        (tmp_path / name).mkdir(parents=True)
        Image.new("L", (8, 8), 40 * number).save(tmp_path / name / "0.png")
    assert set(read_dataset(tmp_path).frames["split"]) == {"train", "test"}
    pooled = read_dataset(tmp_path, "none")
    assert (set(pooled.frames["split"]), set(pooled.boxes["label"])) == ({""}, {"a", "b"})
