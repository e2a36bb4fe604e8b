"""Files as people have them: nothing is misread, and nothing is dropped in silence."""

import json
import sys
from importlib.metadata import EntryPoint

import pytest
from data.sample_datasets import coco_text, pictures, voc_text, write, yolo_text

from cgda.data import names
from cgda.data.readers import read_annotations_for, read_dataset
from cgda.data.readers.records import Annotation, Box
from cgda.errors import CgdaError
from cgda.registry import READERS

CAR, BIKE = (2, 4, 10, 12, "car"), (20, 2, 30, 8, "vélo")
OUR_CSV = (
    "image,xmin,ymin,xmax,ymax,detector_confidence,class,p_bus,p_car,true_class\nbus/a.png,0,0,40,20,,car,0,1,bus\n"
)
SCORED_COCO = coco_text({"bus/a.png": [CAR]}).replace('"bbox"', '"score": 0.8, "bbox"')
CVAT_TRACK = "<attributes><attribute><name>track_id</name><value>7</value></attribute></attributes><name>"
PREDICTIONS = {
    "our CSV": {"out.csv": OUR_CSV},
    "our CSV, trimmed in Excel": {"out.csv": "image;class;p_bus;p_car\nbus/a.png;car;0,2;0,8\n"},
    "another CSV": {"out.csv": "file,label,pred_score\nbus/a.png,car,0.8\n"},
    "a CSV with a top score": {"out.csv": "file,label,Top-1 Confidence Score\nbus/a.png,car,0.8\n"},
    "a CSV with a column a class": {"out.csv": "file,label,bus,car\nbus/a.png,car,.2,.8\n"},
    "a CSV with a suffix": {"out.csv": "file,label,bus_prob,car_prob\nbus/a.png,car,0,1\n"},
    "COCO attributes": {"out.json": SCORED_COCO.replace('"score": 0.8', '"attributes": {"Confidence": "0.8"}')},
    "VOC attributes": {"out/a.xml": voc_text([CAR]).replace("<name>", CVAT_TRACK.replace("track_id", "score"))},
    "COCO": {"out.json": SCORED_COCO},
    "VOC": {"out/a.xml": voc_text([CAR]).replace("<name>", "<score>.8</score><name>"), "out/b.xml": voc_text([])},
    "YOLO": {"out/a.txt": "0 .5 .5 .2 .2 .8\n", "out/b.txt": ""},
    "YOLO tracks": {"out/a.txt": "0 .7 .7 .1 .1 .91 1\n"},
    "YOLO poses": {"out/a.txt": "0 .5 .5 .2 .2 .5 .5 2 .8\n", "data.yaml": "names: [car]\nkpt_shape: [1, 3]"},
    "YOLO polygons": {"out/a.txt": "0 .1 .1 .5 .1 .5 .5 .8\n"},
}


def said(dataset):
    return "\n".join(map(str, dataset.problems))


@pytest.mark.parametrize("name", PREDICTIONS)
@pytest.mark.parametrize(
    "labels", [{}, {"l.csv": "image,label\nbus/a.png,bus\ncar/b.png,car\n"}], ids=["folders", "csv"]
)
def test_predictions_never_become_labels(tmp_path, name, labels):
    dataset = read_dataset(write(tmp_path, pictures("bus/a.png", "car/b.png") | labels | PREDICTIONS[name]))
    assert dataset.boxes["label"].tolist() == ["bus", "car"]
    assert "holds predictions" in said(dataset) and all(problem.mended for problem in dataset.problems)


@pytest.mark.parametrize(
    ("name", "path"), [("our CSV", "out.csv"), ("another CSV", "out.csv"), ("COCO", "out.json"), ("YOLO tracks", "")]
)
def test_predictions_alone_are_refused(tmp_path, name, path):
    with pytest.raises(CgdaError, match="holds predictions"):
        read_dataset(write(tmp_path, pictures("bus/a.png") | PREDICTIONS[name]) / path)


@pytest.mark.parametrize(("column", "cell"), [("score", ""), ("pain_score", "0.5"), ("car", "1")])
def test_columns_that_are_no_scores(tmp_path, column, cell):
    files = pictures("a.png") | {"l.csv": f"image,label,{column}\na.png,car,{cell}\n"}
    assert read_dataset(write(tmp_path, files)).boxes["label"].tolist() == ["car"]


def test_corrections_and_certain_labels_may_have_scores(tmp_path):
    dataset = read_dataset(write(tmp_path, pictures("bus/a.png") | {"l.json": SCORED_COCO.replace("0.8", "1.0")}))
    _, corrected = read_annotations_for(write(tmp_path, {"fixed.json": SCORED_COCO}) / "fixed.json", dataset.frames)
    assert dataset.boxes["label"].tolist() == corrected["label"].tolist() == ["car"]
    table = write(tmp_path, {"l.csv": "ImageID,LabelName,Confidence\na,bus,1\n"}) / "l.csv"
    assert read_dataset(table).boxes["label"].tolist() == ["bus"]


@pytest.mark.parametrize(
    "files",
    [
        {"a.txt": yolo_text([CAR]).replace("\n", " 7\n")},
        {"a.xml": voc_text([CAR]).replace("<name>", CVAT_TRACK)},
        {"l.json": coco_text({"a.png": [CAR]}).replace('"bbox"', '"attributes": {"track_id": 7}, "bbox"')},
        {"l.csv": "image,xmin,ymin,xmax,ymax,label,track id\na.png,2,4,10,12,car,7\n"},
    ],
    ids=["yolo", "voc", "coco", "csv"],
)
def test_track_ids_are_no_coordinates(tmp_path, files):
    ((_, *corners, _, track),) = read_dataset(write(tmp_path, pictures("a.png") | files)).boxes.to_numpy()
    assert corners == [2, 4, 10, 12] and track.endswith(":7")


TWO = {"a.png": [CAR], "b.png": [BIKE]}
TWICE = json.loads(coco_text(TWO | {"c.png": [CAR]}).replace("c.png", "a.png"))
REPORTED = {
    "2 classes named 'car'": {"l.json": coco_text(TWO).replace("v\\u00e9lo", "car ")},
    "2 classes named 'bus'": {"a.txt": yolo_text([CAR]), "classes.txt": "bus\nbus\n"},
    "several image ids": {"l.json": json.dumps(TWICE)},
    "read as a track id": {"a.txt": "0 .5 .5 .2 .2 3\n"},
    "left out, with 1 more .seq files": {"a.seq": "", "b.seq": ""},
    "Save labels as CSV": {"labels.xlsx": ""},
    "car/2.png: is listed as another class": pictures("bus/1.png", "car/2.png", "car/3.png")
    | {"l.csv": "image,label\n1.png,bus\n2.png,bus\n3.png,car\n"},
    "more.zip: is not a PNG": {"more.zip": ""},
    "b.json: has no labels": {"a.xml": voc_text([CAR]), "b.json": '{"shapes": []}'},
    "picture of predictions": pictures("a.png.predicted.jpg"),
    "'x', 'y' are merged": pictures("bus/x/1.png", "bus/y/1.png", "car/1.png"),
}


@pytest.mark.parametrize("words", REPORTED)
def test_whatever_is_left_out_or_merged_is_reported(tmp_path, words):
    assert words in said(read_dataset(write(tmp_path, pictures(*TWO) | REPORTED[words])))


@pytest.mark.parametrize(
    ("file", "encoding", "label"),
    [
        *(("l.csv", encoding, "véhicule léger") for encoding in ("cp1252", "utf-16", "utf-8-sig")),
        *(
            ("a.xml", *pair)
            for pair in (("gbk", "汽车"), ("shift_jis", "自転車"), ("cp1251", "грузовик"), ("utf-16", "é"))
        ),
    ],
)
def test_encodings(tmp_path, file, encoding, label):
    xml = f'<?xml version="1.0" encoding="{encoding}"?>' + voc_text([(*CAR[:4], label)])
    text = xml if file == "a.xml" else f"image\tlabel\r\na.png\t{label}\r\n"
    dataset = read_dataset(write(tmp_path, pictures("a.png") | {file: text.encode(encoding)}))
    assert dataset.boxes["label"].tolist() == [label]


@pytest.mark.parametrize("path", ["set.tar.gz", ""])
def test_an_archive_is_to_be_unpacked(tmp_path, path):
    with pytest.raises(CgdaError, match="unpack it"):
        read_dataset(write(tmp_path, {"set.tar.gz": ""}) / path)


def test_video_frames_are_matched_by_number_only_where_that_is_safe(tmp_path):
    labels = {"frame_000000.txt": yolo_text([CAR]), "frame_000001.txt": "", "frame_000002.txt": yolo_text([BIKE])}
    dataset = read_dataset(write(tmp_path / "from 0", pictures("0.jpg", "1.jpg", "2.jpg") | labels))
    assert dataset.boxes[["image", "xmin"]].to_numpy().tolist() == [["0.jpg", 2], ["2.jpg", 20]]
    assert dataset.frames["annotated"].all() and "by number" in said(dataset)
    with pytest.raises(CgdaError, match=r"name 'frame_000000', and the files have names like '1\.jpg'"):
        read_dataset(write(tmp_path / "from 1", pictures("1.jpg", "2.jpg", "3.jpg") | labels))
    videos = pictures("a/0.jpg", "b/1.jpg", "b/2.jpg") | {"a/frame_0.txt": "", "b/frame_1.txt": yolo_text([CAR])}
    with pytest.raises(CgdaError, match="Rename"):
        read_dataset(write(tmp_path / "one from 1", videos))


def test_a_name_that_every_video_has_is_looked_up_without_going_through_them_all(monkeypatch):
    looked, traits = [], names._traits
    monkeypatch.setattr(names, "_traits", lambda image: looked.append(image) or traits(image))
    images = [f"v{video}/frames/0.png" for video in range(50)]
    index = names.ImageIndex(images)
    assert [index.find("0", f"v{video}/yolo/0.txt") for video in range(50)] == [[image] for image in images]
    assert len(looked) == 50


def read_tags(listing):
    return [Annotation(f, ["a.png"], [Box((listing.root / f).read_text())]) for f in listing.ending(".tag")]


@pytest.mark.parametrize("path", ["", "l.tag"])
def test_another_packages_reader(tmp_path, monkeypatch, path):
    monkeypatch.setitem(sys.modules, "tags", sys.modules[__name__])
    monkeypatch.setattr(READERS, "installed", {"tags": EntryPoint("tags", "tags:read_tags", READERS.group)})
    dataset = read_dataset(write(tmp_path, pictures("a.png") | {"l.tag": "car"}) / path)
    assert (dataset.format, dataset.boxes["label"].tolist(), dataset.problems) == ("tags", ["car"], [])
