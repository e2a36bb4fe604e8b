import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from inference.sample_models import CLASSES, lively, picture, reference, write

from cgda.config import params
from cgda.data.dataset import CORNERS
from cgda.errors import CgdaError
from cgda.pipeline.dvc.stage import Stage
from cgda.pipeline.frames import Frames
from cgda.pipeline.stages.dataset import dataset
from cgda.selection.suggest import Candidates, rank_frames
from cgda.training.classifier import Classifier
from cgda.workspace.suggest import suggest


def ranked(first_class, confidence=None, frames=None, features=None, labelled=()):
    count, first_class = len(first_class), np.array(first_class)
    features = np.eye(count) if features is None else np.array(features, float)
    crops = Candidates(
        np.array(frames or range(count)),
        np.array(confidence or [0.9] * count),
        np.column_stack([first_class, 1 - first_class]),
        features,
    )
    return rank_frames(crops, features[list(labelled)], count)


def test_uncertain_frames_come_first():
    assert ranked([0.99, 0.01, 0.5])[0] == 2


def test_a_rare_class_comes_before_a_common_one():
    assert ranked([0.9] * 5 + [0.1])[0] == 5


def test_a_confident_detection_comes_before_a_few_doubtful_scraps_of_clutter():
    assert ranked([0.5] * 4 + [0.9], [0.05] * 4 + [0.8], [0] * 4 + [1])[0] == 1


def test_a_doubtful_kind_that_is_common_comes_before_an_oddity():
    assert ranked([0.5] + [0.7] * 4 + [0.3] * 4, features=np.eye(3)[[0] + [1] * 4 + [2] * 4])[:3].index(0) == 2


def test_a_crowd_of_copies_offers_no_more_than_one_of_them():
    assert ranked([0.5] * 9, frames=[0] * 6 + [1, 1, 2], features=np.eye(3)[[0] * 7 + [1, 2]]) == [1, 2, 0]


def test_a_copy_of_a_chosen_frame_goes_last():
    assert ranked([0.5, 0.5, 0.8], features=[[1, 0], [1, 0], [0, 1]])[1] == 2


def test_of_two_like_crops_the_confident_one_covers_both():
    for confidence in ([0.2, 0.9], [0.9, 0.2]):
        order = ranked([0.5] * 3, [*confidence, 0.5], features=[[1, 0], [1, 0], [0, 1]])
        assert order[0] == np.argmax(confidence)


def test_what_all_crops_share_makes_none_alike():
    assert ranked([0.5, 0.5, 0.8], features=[[9, 1], [9, 1], [9, -1]], labelled=[0])[0] == 2


def test_frames_that_add_nothing_are_not_taken_in_the_files_order():
    assert max(ranked([0.5] * 100, features=np.ones((100, 2)))[:10]) > 50


def test_what_the_labels_already_cover_goes_last():
    assert ranked([0.99, 0.01, 0.5], labelled=[2])[-1] == 2


@given(st.integers(0, 30), st.integers(1, 12), st.integers(0, 99))
def test_fewer_suggestions_are_a_prefix_of_all_the_frames(crops, count, seed):
    random = np.random.default_rng(seed)
    frames = random.integers(0, 9, crops) * 3
    seen = random.random(crops).round(1), random.dirichlet([0.1] * 3, crops), random.normal(size=(crops, 4))
    rows = Candidates(frames, *seen), random.normal(size=(seed % 3, 4))
    everything = rank_frames(*rows, 99)
    assert sorted(everything) == sorted(set(frames))
    assert rank_frames(*rows, count) == everything[:count]


def read_data(*corrections):
    config = params.configure({"data.path": "data", "data.unlabelled": "more", "data.corrections": list(corrections)})
    Path("params.yaml").write_text(params.render(config), encoding="utf-8")
    stage = Stage("dataset", "", config)
    dataset(stage)
    return stage.out


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    """One labelled frame and four others, of which more/a.png shares its name with data/a.png."""
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(("data/known", "data/a", "data/nothing", "more/a", "more/b")):
        write(picture(seed), Path(f"{name}.png"))
    rows = "".join(f"known.png,{n},1,20,20,{name}\n" for n, name in enumerate(CLASSES))
    Path("data/boxes.csv").write_text(f"image,xmin,ymin,xmax,ymax,label\n{rows}", encoding="utf-8")
    frames = Frames.load(read_data())
    frames.save(Path("work/dataset"))
    unlabelled = frames.table[frames.table.image != "known.png"]
    replace(frames, table=unlabelled, boxes=frames.boxes[:0]).save(Path("work/partition/main/unlabelled"))
    replace(frames, table=frames.table.drop(unlabelled.index)).save(Path("work/partition/main/labelled"))
    replace(frames, table=frames.table[:0], boxes=frames.boxes[:0]).save(Path("work/partition/main/reference"))
    found = [
        (name, 4.0, 6.0, 30.0, 26.0, 0.9) for name in ("known.png", "a.png", "<unlabelled>/a.png", "<unlabelled>/b.png")
    ]
    found += [("a.png", 5.0, 6.0, 30.0, 26.0, 0.8), ("a.png", 35.0, 6.0, 50.0, 26.0, 0.05)]  # a double, and clutter
    Path("work/detections/main").mkdir(parents=True)
    pd.DataFrame(found, columns=["image", *CORNERS, "confidence"]).to_parquet("work/detections/main/detections.parquet")
    lively().save(Path("models/main"))
    return tmp_path


def test_suggestions_come_back_as_corrections(workspace):
    suggest(workspace, 9, Path("next.json"))
    names = [image["file_name"] for image in json.loads(Path("next.json").read_bytes())["images"]]
    assert sorted(names[:3]) == ["<unlabelled>/a.png", "a.png", "b.png"] and names[3:] == ["nothing.png"]

    back, classifier = Frames.load(read_data("next.json") / "corrections"), Classifier.load(Path("models/main"))
    assert len(back.table) == 4
    assert back.boxes[CORNERS].to_numpy().tolist() == [[4, 6, 30, 26]] * 3
    assert dict(zip(back.boxes.image, back.boxes.label, strict=True)) == {
        name: CLASSES[reference(classifier, picture(seed), [[4, 6, 30, 26]]).argmax()]
        for name, seed in (("a.png", 1), ("<unlabelled>/a.png", 3), ("<unlabelled>/b.png", 4))
    }
    with pytest.raises(CgdaError, match="would overwrite"):
        suggest(workspace, 2, Path("next.json"))


def test_without_detections_whole_frames_are_ranked_and_no_box_is_made_up(workspace):
    file = "work/detections/main/detections.parquet"
    pd.read_parquet(file)[:0].to_parquet(file)
    suggest(workspace, 2, Path("next.json"))
    document = json.loads(Path("next.json").read_bytes())
    assert (len(document["images"]), document["annotations"]) == (2, [])


def test_a_frame_like_a_labelled_one_is_suggested_after_the_others(workspace):
    unlabelled, folder = Frames.load(Path("work/partition/main/unlabelled")), Path("work/partition/main/labelled")
    for name in ("a.png", "<unlabelled>/a.png"):
        box = pd.DataFrame([(name, 4.0, 6.0, 30.0, 26.0)], columns=["image", *CORNERS])
        replace(unlabelled, boxes=box).save(folder)
        suggest(workspace, 3, Path("next.json"))
        assert json.loads(Path("next.json").read_bytes())["images"][2]["file_name"] == name


def test_wrong_folds_and_places_are_refused(workspace):
    with pytest.raises(CgdaError, match="have been run: main"):
        suggest(workspace, 2, Path("next.json"), "low")
    with pytest.raises(CgdaError, match="inside the dataset"):
        suggest(workspace, 2, Path("data/next.json"))
