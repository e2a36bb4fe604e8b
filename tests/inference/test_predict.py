import json
import shutil

import numpy as np
import pandas as pd
import pytest
from inference.sample_models import add_detector, lively, picture, reference, write
from PIL import Image

from cgda.data import prefetch
from cgda.errors import CgdaError
from cgda.inference.predict import predict
from cgda.training.classifier import Classifier


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    lively().save(folder / "plain")
    lively(frame_side=64).save(folder / "boxed")
    add_detector(shutil.copytree(folder / "boxed", folder / "detecting"))
    return folder


@pytest.fixture
def dataset(tmp_path):
    """One frame with a box, one annotated as empty, one unannotated and one unreadable."""
    for seed, name in enumerate(("boxed", "empty", "bare")):
        write(picture(seed, (64, 64)), tmp_path / "data" / f"{name}.png")
    (tmp_path / "data" / "broken.png").write_bytes(b"no image")
    coco = {
        "images": [{"id": 1, "file_name": "boxed.png"}, {"id": 2, "file_name": "empty.png"}],
        "categories": [{"id": 1, "name": "car"}],
        "annotations": [{"id": 1, "image_id": 1, "category_id": 1, "bbox": [4, 8, 30, 20]}],
    }
    (tmp_path / "data" / "labels.json").write_text(json.dumps(coco))
    return tmp_path / "data"


def test_annotated_boxes_are_used_and_every_other_frame_is_named(models, dataset, tmp_path, capsys):
    predict(models / "plain", dataset, tmp_path / "out.csv")
    table, said = pd.read_csv(tmp_path / "out.csv"), capsys.readouterr().err
    assert table.iloc[:, :5].to_numpy().tolist() == [["boxed.png", 4, 8, 34, 28]]
    assert table.true_class.tolist() == ["car"]
    expected = reference(Classifier.load(models / "plain"), picture(0, (64, 64)), [[4, 8, 34, 28]])
    np.testing.assert_allclose(table.filter(like="p_"), expected, atol=1e-4)
    assert all(text in said for text in ("Mode boxes", "empty (1): empty.png", "detector (1): bare.png", "broken.png"))


def test_unannotated_frames_go_to_the_detector(models, dataset, tmp_path):
    predict(models / "detecting", dataset, tmp_path / "out.csv", confidence=0)
    detected = pd.read_csv(tmp_path / "out.csv").groupby("image").detector_confidence.count()
    assert detected.index.tolist() == ["bare.png", "boxed.png"]
    assert detected["bare.png"] > 0 and detected["boxed.png"] == 0


def test_frames_without_a_detection_are_named(models, dataset, tmp_path, capsys):
    predict(models / "detecting", dataset, tmp_path / "out.csv", "detect", confidence=1)
    said = capsys.readouterr().err
    assert pd.read_csv(tmp_path / "out.csv").empty
    assert "(3): bare.png, boxed.png, empty.png" in said and "(1): broken.png" in said


@pytest.mark.parametrize(
    ("model", "sides", "mode"),
    [("plain", (20, 300), "crops"), ("detecting", (16, 24), "crops"), ("detecting", (64, 90), "detect")],
)
def test_sizes_tell_crops_from_frames(models, tmp_path, capsys, model, sides, mode):
    for side in sides:
        write(picture(0, (side, side)), tmp_path / "data" / f"{side}.png")
    predict(models / model, tmp_path / "data", tmp_path / "out.csv")
    assert f"Mode {mode}" in capsys.readouterr().err


def test_frames_are_not_classified_whole_for_lack_of_a_detector(models, tmp_path):
    with pytest.raises(CgdaError, match="has no detector"):
        predict(models / "boxed", write(picture(0, (64, 64)), tmp_path / "frame.png"), tmp_path / "out.csv")


def test_sizes_that_leave_doubt_need_a_mode(models, tmp_path):
    for side in (20, 90):
        write(picture(0, (side, side)), tmp_path / "data" / f"={side}.png")
    with pytest.raises(CgdaError, match="20 to 90 pixels may be crops or frames"):
        predict(models / "detecting", tmp_path / "data", tmp_path / "out.csv")
    predict(models / "detecting", tmp_path / "data", tmp_path / "out.csv", "crops")
    assert pd.read_csv(tmp_path / "out.csv").image.tolist() == ["'=20.png", "'=90.png"]


def test_pictures_show_the_boxes(models, dataset, tmp_path):
    predict(models / "plain", dataset, tmp_path / "out.csv", pictures=tmp_path / "pictures")
    drawn = np.array(Image.open(tmp_path / "pictures" / "boxed.png.predicted.jpg"))
    coloured = np.ptp(drawn, axis=2) > 40  # the frame is grey, and enlarged six times
    assert coloured[100, 4 * 6] and coloured[28 * 6, 100] and not coloured[100, 100]


def test_inputs_are_never_overwritten(models, tmp_path):
    data, labels = write(picture(0), tmp_path / "data" / "a.png").parent, tmp_path / "labels.csv"
    labels.write_text("image,label\na.png,car\n")
    (data / "linked.csv").symlink_to(labels)
    for out in (labels, data / "linked.csv", data / "a.png"):
        with pytest.raises(CgdaError, match="--out"):
            predict(models / "plain", data, out)
    with pytest.raises(CgdaError, match="inside the input"):
        predict(models / "plain", data, tmp_path / "out.csv", pictures=data)
    assert labels.read_text() == "image,label\na.png,car\n"


def test_an_output_replaces_only_its_own_kind(models, tmp_path):
    image, out, drawn = write(picture(0), tmp_path / "a.png"), tmp_path / "out.csv", tmp_path / "drawn"
    for _ in range(2):
        predict(models / "plain", image, out, pictures=drawn)
    reviewed = pd.read_csv(out).assign(checked="yes").to_csv(index=False)
    for text in ("image,label\na.png,car\n", reviewed):
        out.write_text(text)
        with pytest.raises(CgdaError, match="--out would overwrite"):
            predict(models / "plain", image, out)
        assert out.read_text() == text
    write(picture(1), drawn / "a.png.predicted.jpg")
    with pytest.raises(CgdaError, match="--pictures would overwrite"):
        predict(models / "plain", image, tmp_path / "new.csv", pictures=drawn)


def test_nothing_readable_is_an_error(models, dataset, tmp_path):
    with pytest.raises(CgdaError, match="No image"):
        predict(models / "plain", dataset / "broken.png", tmp_path / "out.csv")
    assert not (tmp_path / "out.csv").exists()


def test_crops_read_in_processes_give_the_same_file_and_notes(models, tmp_path, capsys, monkeypatch):
    for seed in range(150):
        write(picture(seed, (20 + seed % 7, 30)), tmp_path / "crops" / f"{seed}.png")
    (tmp_path / "crops" / "70.png").write_bytes(b"no image")
    predict(models / "plain", tmp_path / "crops", tmp_path / "alone.csv")
    said = capsys.readouterr().err
    monkeypatch.setattr(prefetch, "PROCESSES_PAY_FROM_FILES", 1)
    predict(models / "plain", tmp_path / "crops", tmp_path / "forked.csv")
    assert (tmp_path / "forked.csv").read_bytes() == (tmp_path / "alone.csv").read_bytes()
    assert len(pd.read_csv(tmp_path / "forked.csv")) == 149
    assert capsys.readouterr().err == said
    assert "(1): 70.png" in said
