import json
import os

import pytest
from data.sample_datasets import (
    BOX_WRITERS,
    BOXES,
    CLASSES,
    coco_text,
    picture,
    pictures,
    sample,
    voc_text,
    write,
    yolo_text,
)
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from cgda.data import limits
from cgda.data.readers import READERS, read_annotations_for, read_dataset, read_unlabelled
from cgda.errors import CgdaError

CAR, BIKE = (2, 4, 10, 12, "car"), (20, 2, 30, 8, "vélo")
NAMES = {"classes.txt": "car\nvélo\n"}


def rows(boxes):
    return list(boxes.drop(columns="track").itertuples(index=False, name=None))


def expected(boxes):
    return sorted((name, *box) for name, found in boxes.items() for box in found)


def column(dataset, name):
    return dict(zip(dataset.frames["image"], dataset.frames[name], strict=True))


@pytest.mark.parametrize("kind", READERS)
def test_each_format_is_recognised_and_left_unchanged(tmp_path, kind):
    root = write(tmp_path / "mes données", sample(kind))
    dataset = read_dataset(root)
    assert (dataset.format, dataset.problems, dataset.whole_images) == (kind, [], kind in ("folders", "solar"))
    assert dataset.frames["split"].tolist() == ["test", "train", "train"]
    assert dataset.frames["annotated"].all()
    assert {path for path in root.rglob("*") if path.is_file()} == {root / name for name in sample(kind)}


@st.composite
def boxes(draw):
    x, right = sorted(draw(st.sets(st.integers(0, 4000), min_size=2, max_size=2)))
    y, bottom = sorted(draw(st.sets(st.integers(150, 2000), min_size=2, max_size=2)))
    return x / 100, y / 100, right / 100, bottom / 100, draw(st.sampled_from(CLASSES))


@given(st.lists(boxes(), min_size=1, max_size=4, unique=True))
def test_the_same_boxes_read_the_same_in_every_format(tmp_path_factory, found):
    drawn = BOXES | {"train/a é.png": found}
    for kind in BOX_WRITERS:
        assert rows(read_dataset(write(tmp_path_factory.mktemp(kind), sample(kind, drawn))).boxes) == expected(drawn)


@pytest.mark.parametrize("kind", BOX_WRITERS)
def test_files_saved_on_windows(tmp_path, kind):
    saved = {name: "\ufeff" + text.replace("\n", "\r\n") for name, text in BOX_WRITERS[kind](BOXES).items()}
    assert rows(read_dataset(write(tmp_path, sample(kind) | saved)).boxes) == expected(BOXES)


@pytest.mark.parametrize("kind", BOX_WRITERS)
def test_flaws_are_mended_or_reported(tmp_path, kind):
    flawed = {
        "a.png": [CAR, CAR, (30, -2, 44, 8, "car"), (5, 5, 5, 9, "car"), (50, 2, 60, 8, "car")],
        "all_lost.png": [(5, 5, 5, 9, "car")],
        "broken.png": [CAR],
        "gone.png": [CAR],
    }
    write(tmp_path, sample(kind, flawed) | {"broken.png": picture()[:200], "new.png": picture()})
    (tmp_path / "gone.png").unlink()
    dataset = read_dataset(tmp_path)
    assert rows(dataset.boxes) == [("a.png", *CAR), ("a.png", 30, 0, 40, 8, "car")]
    assert column(dataset, "annotated") == {"a.png": True, "all_lost.png": False, "new.png": False}
    for words, mended in {"twice": True, "clipped": True, "no area": False, "lies outside": False}.items():
        assert {problem.mended for problem in dataset.problems if words in problem.message} == {mended}
    assert [problem.file for problem in dataset.problems if "damaged" in problem.message] == ["broken.png"]
    assert any("'gone" in problem.message for problem in dataset.problems)
    clipped = next(problem for problem in dataset.problems if "clipped" in problem.message)
    assert clipped.line == {"coco": None, "voc": 5, "yolo": 3, "csv": 4}[kind]


LAYOUTS = {
    "roboflow coco": (
        ["train/1.jpg", "valid/1.jpg"],
        {f"{s}/_annotations.coco.json": coco_text({"1.jpg": [b]}) for s, b in (("train", CAR), ("valid", BIKE))},
    ),
    "cvat coco": (
        ["images/Train/1.jpg", "images/Validation/1.jpg"],
        {
            "annotations/instances_Train.json": coco_text({"1.jpg": [CAR]}),
            "annotations/instances_Validation.json": coco_text({"1.jpg": [BIKE]}),
            "annotations/captions_Train.json": '{"images": [], "annotations": [{"caption": "a car"}]}',
        },
    ),
    "ultralytics": (
        ["images/day/1.jpg", "images/night/1.JPG"],
        {
            "labels/day/1.txt": yolo_text([CAR]),
            "labels/night/1.txt": yolo_text([BIKE]),
            "own.yaml": "path: /elsewhere\ntrain: images/day\nval: images/night\nnames: [car, vélo]\ndownload: exit 1",
        },
    ),
    "darknet": (
        ["obj/1.jpg", "obj/2.jpg"],
        {
            "obj/1.txt": yolo_text([CAR]),
            "obj/2.txt": yolo_text([BIKE]),
            "obj.names": "car\nvélo\n",
            "train.txt": "data/obj/1.jpg\n",
            "valid.txt": "C:\\darknet\\data\\obj\\2.jpg\n",
        },
    ),
    "voc": (
        ["JPEGImages/1.jpg", "JPEGImages/2.jpg"],
        {
            "Annotations/1.xml": voc_text([CAR]),
            "Annotations/2.xml": voc_text([BIKE]),
            "ImageSets/Main/train.txt": "1\n",
            "ImageSets/Main/val.txt": "2\n",
            "ImageSets/Main/car_train.txt": "1 1\n2 -1\n",
            "SegmentationClass/1.png": picture(),
        },
    ),
    "sizes in a spreadsheet": (
        ["1.jpg", "2.jpg"],
        {"b.csv": "My boxes\n\nFile name;Class;X;Y;W;H;Split\n1.jpg;car;2,0;4;8;8;Train\n2;vélo;20;2;10;6;valid\n"},
    ),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_layouts_that_tools_export(tmp_path, name):
    (first, second), files = LAYOUTS[name]
    dataset = read_dataset(write(tmp_path, pictures(first, second) | files))
    assert rows(dataset.boxes) == [(first, *CAR), (second, *BIKE)]
    assert column(dataset, "split") == {first: "train", second: "val"}
    assert all(problem.mended for problem in dataset.problems)


def test_labels_of_a_missing_image_do_not_go_to_its_namesake(tmp_path):
    labels = {"r1/labels/1.txt": yolo_text([CAR]), "r2/labels/1.txt": yolo_text([BIKE])}
    dataset = read_dataset(write(tmp_path / "yolo", pictures("r2/images/1.png") | labels | NAMES))
    assert rows(dataset.boxes) == [("r2/images/1.png", *BIKE)]
    assert [problem.file for problem in dataset.problems] == ["r1/labels/1.txt"]
    table = {"labels.csv": "image,label\ncat/1.png,cat\ncat/2.png,cat\n"}
    dataset = read_dataset(write(tmp_path / "csv", pictures("cat/2.png", "dog/1.png") | table))
    assert dataset.boxes["image"].tolist() == ["cat/2.png"]


def test_yolo_lines(tmp_path):
    text = "0 0,15 0,4 0,2 0,4\n1 .5 .1 .75 .1 .6 .4\n7 .5 .5 .1 .1\n0 20 10 4 4\ncar .5 .5 .1 .1\n"
    dataset = read_dataset(write(tmp_path, pictures("a.png") | {"a.txt": text} | NAMES))
    assert rows(dataset.boxes) == [("a.png", *CAR), ("a.png", *BIKE)]
    assert [(problem.line, problem.mended) for problem in dataset.problems] == [
        (2, True),
        (3, False),
        (4, False),
        (5, False),
    ]
    assert "unknown class id 7" in dataset.problems[1].message


@pytest.mark.parametrize(
    ("images", "labels", "splits"),
    [
        (["bus/1.png", "train/1.png"], ["bus", "train"], ["", ""]),
        (["test/train/1.png", "train/bus/1.png"], ["train", "bus"], ["test", "train"]),
        (["bus/val/1.png", "car/train/1.png"], ["bus", "car"], ["val", "train"]),
        (["all/bus/1.png", "all/car/r1/1.png", "logo.png", "unlabeled/1.png"], ["bus", "car"], [""] * 4),
        (["test/1.png", "train/bus/1.png", "train/unlabelled/1.png"], ["bus"], ["test", "train", "train"]),
        (["test/images/1.png", "train/images/1.png"], [], ["test", "train"]),
        (
            ["test/test/1.png", "train/train/bus/1.png", "train/train/car/1.png"],
            ["bus", "car"],
            ["test", *["train"] * 2],
        ),
        (["train/bus/1.png", "train/train/1.png"], ["bus", "train"], ["train", "train"]),
        (
            ["seg_pred/seg_pred/1.png", "seg_test/seg_test/bus/1.png", "seg_train/seg_train/car/1.png"],
            ["bus", "car"],
            ["", "test", "train"],
        ),
        (["My Test/1.png", "My Train/bus/1.png"], ["bus"], ["test", "train"]),
        (["blood_test/1.png", "freight_train/1.png"], ["blood_test", "freight_train"], ["", ""]),
        (["blood_test/val/1.png", "freight_train/train/1.png"], ["blood_test", "freight_train"], ["val", "train"]),
        (["crash_test/1.png", "freight_train/day/1.png"], ["crash_test", "freight_train"], ["", ""]),
        (["seg_test/test/bus/1.png", "seg_train/train/car/1.png"], ["bus", "car"], ["test", "train"]),
        (["frames/1.png"], [], [""]),
    ],
)
def test_class_folders(tmp_path, images, labels, splits):
    dataset = read_dataset(write(tmp_path, pictures(*images)))
    assert dataset.format == ("folders" if labels else "images")
    assert [row[1:] for row in rows(dataset.boxes)] == [(0, 0, 40, 20, label) for label in labels]
    assert dataset.frames["split"].tolist() == splits
    assert dataset.frames["annotated"].sum() == len(labels)


def test_image_labels_and_groups_from_a_csv(tmp_path):
    table = "id,label,range\na,007,r1\nb,NA,r2\nc,,r2\nd,x,r1\nd,y,r1\n"
    files = pictures("a.png", "b.png", "c.png", "d.png") | {
        "l.csv": table,
        "out.csv": "image,label,confidence\na,b,1\n",
    }
    dataset = read_dataset(write(tmp_path, files))
    assert dataset.whole_images
    assert dataset.boxes["label"].tolist() == ["007", "NA"]
    assert dataset.frames["group"].tolist() == ["r1", "r2", "r2", "r1"]
    assert dataset.frames["annotated"].tolist() == [True, True, False, False]
    assert [problem.file for problem in dataset.problems] == ["l.csv", "out.csv"]


def test_roboflow_one_hot_classes(tmp_path):
    files = pictures("a.png", "b.png") | {"_classes.csv": "filename, left, group\na.png, 0, 1\nb.png, 1, 0\n"}
    dataset = read_dataset(write(tmp_path, files))
    assert dataset.boxes["label"].tolist() == ["group", "left"]
    assert dataset.frames["group"].tolist() == ["", ""]


def test_class_folders_keep_a_listed_split(tmp_path):
    lists = {"meta/train.txt": "cat/1\n", "meta/test.txt": "dog/1\n"}
    dataset = read_dataset(write(tmp_path, pictures("images/cat/1.png", "images/dog/1.png") | lists))
    assert dataset.boxes["label"].tolist() == ["cat", "dog"]
    assert dataset.frames["split"].tolist() == ["train", "test"]


def test_label_studio_names_of_local_files(tmp_path):
    files = pictures("a b.png") | {"result.json": coco_text({"/data/local-files/?d=a%20b.png": [CAR]})}
    assert rows(read_dataset(write(tmp_path, files)).boxes) == [("a b.png", *CAR)]


def test_a_coco_file_without_annotations_does_not_make_frames_empty(tmp_path):
    dataset = read_dataset(write(tmp_path, sample("coco", {"a.png": []})))
    assert column(dataset, "annotated") == {"a.png": False}


def test_boxes_drawn_before_exif_rotation_are_left_out(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    images = {name: picture(kind="JPEG", exif=exif) for name in ("a.jpg", "b.jpg")}
    dataset = read_dataset(write(tmp_path, images | {"a.xml": voc_text([CAR], (20, 40)), "b.xml": voc_text([CAR])}))
    assert column(dataset, "annotated") == {"a.jpg": True, "b.jpg": False}
    assert "EXIF" in dataset.problems[0].message


def test_formats_side_by_side_must_agree(tmp_path):
    write(tmp_path, sample("voc") | sample("yolo") | sample("coco"))
    assert rows(read_dataset(tmp_path).boxes) == expected(BOXES)
    write(tmp_path, {"train/empty.txt": yolo_text([CAR])})
    with pytest.raises(CgdaError, match="coco and yolo annotations that disagree"):
        read_dataset(tmp_path)
    assert len(read_dataset(tmp_path / "annotations.json").boxes) == 3
    assert len(read_dataset(tmp_path / "data.yaml").boxes) == 4


def test_a_stray_file_of_numbers_does_not_hide_the_dataset(tmp_path):
    dataset = read_dataset(write(tmp_path, sample("voc") | {"camera.txt": "1 0 0 0 1\n"}))
    assert rows(dataset.boxes) == expected(BOXES)
    assert "camera.txt" in dataset.problems[0].message


def coco_with(**annotation):
    return {"a.json": json.dumps({"images": [{"id": 1, "file_name": "a.png"}], "annotations": [annotation]})}


ALIAS_BOMB = "a0: &a0 [x]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i},' * 9}]\n" for i in range(30)) + "names: *a30"
LABEL = {"a.txt": yolo_text([CAR])}
REFUSED = [
    ("OBB", {"a.txt": "0 .5 .1 .9 .5 .5 .9 .1 .5\n"}),
    ("DOTA", {"labelTxt/a.txt": "0 0 0 2 2 2 2 0 car 0\n"}),
    ("OBB", {"a.xml": "<annotation><object><robndbox/></object></annotation>"}),
    ("captions", coco_with(caption="a car")),
    ("keypoints", coco_with(keypoints=[1, 2, 2])),
    ("masks", coco_with(segmentation={"counts": [1]})),
    ("masks", pictures("images/b.png", "masks/b.png")),
    ("LabelMe", {"a.json": '{"shapes": []}'}),
    ("CVAT's own XML", {"annotations.xml": "<annotations><image/></annotations>"}),
    ("several datasets", {f"{home}/{name}": data for home in "xy" for name, data in sample("voc").items()}),
    ("disagree about a.png", {"1.json": coco_text({"a.png": [CAR]}), "2.json": coco_text({"a.png": [BIKE]})}),
    ("name different classes", LABEL | NAMES | {"obj.names": "vélo\ncar\n"}),
    ("boxes need the columns", {"a.csv": "image,label,xmin,ymin\na.png,car,1,2\n"}),
    ("'bbox_xmin' seems", {"a.csv": "image,label,bbox_xmin,bbox_ymin,bbox_xmax,bbox_ymax\na.png,car,2,4,9,9\n"}),
    ("'x0' seems", {"a.csv": "image,label,width,height,x0,y0,x1,y1\na.png,car,40,20,2,4,9,9\n"}),
    ("'x3' seems", {"a.csv": "image,label,x1,y1,x2,y2,x3,y3,x4,y4\na.png,car,2,4,9,6,8,9,1,7\n"}),
    ("Label Studio's own", {"a.csv": 'image,choice\na.png,"{""choices"": [""car"", ""bus""]}"\n'}),
    ("not in pixels", {"a.json": coco_text({"a.png": [(0.1, 0.2, 0.5, 0.6, "car")]})}),
    ("not in fractions", {"a.txt": "0 .5 .5 .2 .2 .45 .45 2 .55 .55 2\n"}),
    ("YOLO Keras", {"_annotations.txt": "a.png 2,4,10,12,0\n"}),
    ("not valid UTF-8 JSON", {"a.json": coco_text(BOXES)[:-9]}),
    ("nested too deeply", {"a.json": '{"images":' + "[" * 200_000}),
    ("aliases", LABEL | {"data.yaml": ALIAS_BOMB}),
    ("levels", LABEL | {"data.yaml": "names: " + "[" * 1000}),
    ("over the limit", LABEL | {"data.yaml": "names: [car]" + " " * limits.YAML_BYTES}),
]


@pytest.mark.parametrize(("words", "files"), REFUSED, ids=[words for words, _ in REFUSED])
def test_refusals_name_the_cause(tmp_path, words, files):
    with pytest.raises(CgdaError) as refusal:
        read_dataset(write(tmp_path, pictures("a.png") | files))
    assert words in str(refusal.value).replace(str(tmp_path), "")


def test_a_coco_file_too_large_for_memory_is_named(tmp_path, monkeypatch):
    write(tmp_path, sample("coco"))
    monkeypatch.setattr(json, "loads", lambda data: bytes(2**60))
    with pytest.raises(CgdaError, match=r"annotations\.json: does not fit in memory"):
        read_dataset(tmp_path)


def test_an_empty_export_is_reported(tmp_path):
    dataset = read_dataset(write(tmp_path, pictures("a.png") | {"result.json": "", "l.csv": "image,label\n"}))
    assert [problem.file for problem in dataset.problems] == ["l.csv", "result.json"]


def test_annotations_cannot_reach_outside_the_dataset(tmp_path):
    write(tmp_path, pictures("outside.png") | {"secret.txt": "secret"})
    names = ["a.png", "../outside.png", str(tmp_path / "outside.png")]
    dataset = read_dataset(
        write(tmp_path / "coco", pictures("a.png") | {"a.json": coco_text({n: [CAR] for n in names})})
    )
    assert dataset.frames["image"].tolist() == ["a.png"]
    assert ["missing" in problem.message for problem in dataset.problems] == [True, True]
    entity = f'<!DOCTYPE a [<!ENTITY e SYSTEM "{tmp_path}/secret.txt">]>' + voc_text([(*CAR[:4], "&e;")])
    dataset = read_dataset(write(tmp_path / "voc", pictures("a.png") | {"a.xml": entity}))
    assert dataset.boxes.empty
    assert "entities" in dataset.problems[0].message


def test_links_are_followed_and_odd_files_reported(tmp_path):
    write(tmp_path, pictures("store/a.png", "other.png") | {"set/labels/a.txt": yolo_text([CAR]), "set/b.webp": ""})
    root = write(tmp_path / "set", NAMES | {os.fsdecode(b"caf\xe9.png"): picture()})
    for name, target in {"images": "../store", "up": "..", "loop": ".", "dead.png": "nowhere"}.items():
        (root / name).symlink_to(target)
    dataset = read_dataset(root)
    assert column(dataset, "annotated") == {"images/a.png": True}
    assert [problem.file for problem in dataset.problems] == ["b.webp", "caf?.png", "dead.png"]


def test_unlabelled_images_ignore_annotations(tmp_path):
    dataset = read_unlabelled(write(tmp_path, sample("voc")))
    assert (len(dataset.frames), len(dataset.boxes), dataset.frames["annotated"].any()) == (3, 0, False)


def test_corrected_annotations_find_their_frames(tmp_path):
    frames = read_unlabelled(write(tmp_path / "set", pictures("r1/a b.png", "r1/c.png", "r2/c.png", "d.png"))).frames
    exported = {"images\\7/0a1b2c3d-a%20b.png": [CAR], "r2/c.png": []}
    write(tmp_path, {"result.json": coco_text(exported), "vague.json": coco_text({"c.png": [CAR]})})
    covered, found = read_annotations_for(tmp_path / "result.json", frames)
    assert (covered, rows(found)) == (["r1/a b.png", "r2/c.png"], [("r1/a b.png", *CAR)])
    with pytest.raises(CgdaError, match="could be"):
        read_annotations_for(tmp_path / "vague.json", frames)


def test_the_solar_modules_own_list_labels_whole_images(tmp_path):
    (folder := tmp_path / "InfraredSolarModules/images").mkdir(parents=True)
    for number in range(3):
        Image.new("L", (24, 40), 50 * number).save(folder / f"{number}.jpg")
    listed = {
        n: {"image_filepath": f"images/{n}.jpg", "anomaly_class": name} for n, name in enumerate(["Cell", "Diode"])
    }
    (file := folder.with_name("module_metadata.json")).write_text(json.dumps(listed))
    for path in (tmp_path, folder.parent):
        dataset = read_dataset(path)
        assert dataset.whole_images and dataset.boxes.label.tolist() == ["Cell", "Diode"]
        assert dataset.frames.annotated.tolist() == [True, True, False]
    file.write_text(json.dumps(listed)[:-9])
    with pytest.raises(CgdaError, match="Unpack the zip again"):
        read_dataset(tmp_path)
