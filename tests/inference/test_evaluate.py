import json

import numpy as np
import pandas as pd
import pytest
from inference.labelled_frames import CLASSES, frames
from inference.sample_models import add_detector, lively, picture, write
from report.made_up import words
from sklearn import metrics

from cgda.data.readers import read_dataset
from cgda.errors import CgdaError
from cgda.inference import whole_frames
from cgda.inference.evaluate import evaluate
from cgda.inference.predict import predict
from cgda.inference.provenance import Provenance


@pytest.fixture
def model(tmp_path):
    lively(classes=CLASSES).save(tmp_path / "model")
    return tmp_path / "model"


def scored(model, data, **options):
    return json.loads(evaluate(model, data, as_json=True, device="cpu", **options))


def test_it_agrees_with_scikit_learn_on_the_table_of_predict(model, tmp_path):
    data = frames(tmp_path / "data", (*CLASSES, "car"))
    predict(model, data, tmp_path / "out.csv", device="cpu")
    table, scores = pd.read_csv(tmp_path / "out.csv"), scored(model, data)
    true, said, chances = table.true_class, table["class"], table[[f"p_{name}" for name in CLASSES]]
    assert said.nunique() == 3 and scores["detection"] is None
    assert scores["accuracy"] == pytest.approx(metrics.accuracy_score(true, said))
    assert scores["balanced_accuracy"] == pytest.approx(metrics.balanced_accuracy_score(true, said))
    assert scores["auc"] == pytest.approx(metrics.roc_auc_score(true, chances, multi_class="ovr"))
    ours = [[scores["classes"][name][key] for name in CLASSES] for key in ("precision", "recall", "count")]
    assert np.allclose(ours, np.delete(metrics.precision_recall_fscore_support(true, said), 2, 0))


def test_unknown_labels_are_counted_and_can_be_mapped(model, tmp_path):
    data = frames(tmp_path / "data", ("CAR", "van", "person", "vélo"))
    assert scored(model, data)["unknown_labels"] == {"van": 6, "person": 6}
    assert "leave out 12 objects labelled" in " ".join(evaluate(model, data).split())
    mapped = scored(model, data, renames=["Van=car"])
    assert (mapped["classes"]["car"]["count"], mapped["unknown_labels"]) == (12, {"person": 6})
    Provenance(classes={"car": ["Car", "Van"], "vélo": ["vélo"]}, exclude=["Person"]).save(model)
    assert scored(model, data) == mapped | {"unknown_labels": {}}


def test_classes_that_differ_only_by_case_stay_apart(tmp_path):
    lively(classes=("a", "A")).save(tmp_path / "model")
    classes = scored(tmp_path / "model", frames(tmp_path / "data", "aaA"))["classes"]
    assert (classes["a"]["count"], classes["A"]["count"]) == (16, 8)


def test_a_class_that_is_one_object_is_named_as_the_model_names_it(model, tmp_path):
    assert scored(model, frames(tmp_path / "data", ["CAR", *["vélo"] * 23]))["single_objects"] == ["car"]


def test_images_that_training_saw_are_told_and_the_rest_scored_apart(model, tmp_path):
    data = frames(tmp_path / "data")
    table = read_dataset(data).frames
    Provenance(digests=table.digest[table.split == "train"].tolist()).save(model)
    every, test = scored(model, data), scored(model, data, split="test")
    assert (every["count"], every["leaked"], test["leaked"], test["clean"]) == (24, 8, 0, None)
    assert [every["clean"][key] for key in ("count", "auc")] == pytest.approx([16, test["auc"]])
    assert "training saw 8 of the 24 objects" in " ".join(evaluate(model, data).split())


def test_one_class_in_folders_has_an_accuracy_and_no_auc(model, tmp_path):
    for number in range(3):
        write(picture(number), tmp_path / "data/car" / f"{number}.png")
        write(picture(number + 5), tmp_path / "data/other" / f"{number}.png")
    scores = scored(model, tmp_path / "data", report=tmp_path / "page.html")
    assert (scores["count"], scores["auc"], scores["classes"]["vélo"]["recall"]) == (3, None, None)
    assert "Not tested at all: “<b>bus” and “vélo”" in words((tmp_path / "page.html").read_text(encoding="utf-8"))


def test_the_whole_path_is_scored_on_the_boxes_of_predict_and_says_when_it_samples(model, tmp_path, monkeypatch):
    add_detector(model)
    data, page = frames(tmp_path / "data", count=4), tmp_path / "page.html"
    predict(model, data, tmp_path / "out.csv", "detect", 0, device="cpu")
    confidence = pd.read_csv(tmp_path / "out.csv").detector_confidence
    threshold = confidence.median() * 0.999
    monkeypatch.setattr(whole_frames, "FLOOR", 0)
    monkeypatch.setattr("cgda.inference.model.DETECTOR_CONFIDENCE", threshold)
    monkeypatch.setattr("cgda.inference.evaluate.SAMPLED_FRAMES", 2)
    every, some = (scored(model, data, all_frames=each, report=page)["detection"] for each in (True, False))
    assert every["found"] + every["false_alarms"] == (confidence >= threshold).sum() > 0
    assert [(each["frames"], each["objects"]) for each in (every, some)] == [(4, 8), (2, 4)]
    html = page.read_text(encoding="utf-8")
    assert "2 whole frames (a sample of 4)" in words(html) and 'id="searched_2"' in html and "<b>" not in html


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        (("cat", "dog"), {}, "No label is a class.*“cat” and “dog”.*--map"),
        (CLASSES, {"renames": ["car=lorry"]}, "give LABEL=CLASS"),
        (CLASSES, {"split": "val"}, "no labelled val split. Its splits: test, train"),
    ],
)
def test_what_cannot_be_scored_is_refused(model, tmp_path, labels, options, message):
    with pytest.raises(CgdaError, match=message):
        evaluate(model, frames(tmp_path / "data", labels), **options)


def test_the_report_replaces_no_file_of_the_users(model, tmp_path):
    (mine := tmp_path / "index.html").write_text("mine")
    with pytest.raises(CgdaError, match="would overwrite"):
        evaluate(model, frames(tmp_path / "data"), report=mine)
    assert mine.read_text() == "mine"
