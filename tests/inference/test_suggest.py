import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import timm
import torch
from hypothesis import given
from hypothesis import strategies as st
from inference.sample_models import CLASSES, lively, picture, reference, write
from safetensors.torch import save_file
from toys import CPU, bars

from cgda.config import params
from cgda.data.dataset import CORNERS
from cgda.errors import CgdaError
from cgda.pipeline.dvc.stage import Stage
from cgda.pipeline.frames import Frames
from cgda.pipeline.stages.dataset import dataset
from cgda.recipe.features import features_file, frozen_encoders
from cgda.selection.suggest import most_informative
from cgda.training.classifier import Classifier
from cgda.workspace.suggest import suggest


def informative(features, doubt, labelled, count):
    return most_informative(*(torch.tensor(each).float() for each in (features, doubt, labelled)), 0.1, count)


def ranked(doubt, features=None, labelled=()):
    features = np.eye(len(doubt)) if features is None else np.array(features, float)
    return informative(features, np.array(doubt), features[list(labelled)], len(doubt))


def test_a_doubtful_image_comes_first():
    assert ranked([0.1, 0.1, 0.9])[0] == 2


def test_a_doubtful_kind_that_is_common_comes_before_an_oddity():
    assert ranked([0.9] + [0.5] * 8, features=np.eye(3)[[0] + [1] * 4 + [2] * 4]).index(0) == 2


def test_a_copy_of_a_chosen_image_goes_last():
    assert ranked([0.9, 0.9, 0.2], features=[[1, 0], [1, 0], [0, 1]])[1] == 2


def test_images_that_add_nothing_are_not_taken_in_the_files_order():
    assert max(ranked([0.5] * 100, features=np.ones((100, 2)))[:10]) > 50


@given(st.integers(0, 99))
def test_each_choice_leaves_the_least_variance(seed):
    rng = np.random.default_rng(seed)
    points, doubt, known = rng.normal(size=(8, 3)), rng.random(8), rng.normal(size=(2, 3))

    def variance(rows):
        labelled = np.vstack([known, points[rows]])
        return doubt @ np.diag(points @ np.linalg.inv(labelled.T @ labelled + 0.1 * np.eye(3)) @ points.T)

    chosen = informative(points, doubt, known, 3)
    for place in range(3):
        least = min(variance([*chosen[:place], row]) for row in range(8) if row not in chosen[:place])
        assert variance(chosen[: place + 1]) == pytest.approx(least, rel=1e-3)


def test_what_the_labels_already_cover_goes_last():
    assert ranked([0.1, 0.1, 0.9], labelled=[2])[-1] == 2


@given(st.integers(0, 30), st.integers(1, 12), st.integers(0, 99))
def test_fewer_suggestions_are_a_prefix_of_all_the_images(images, count, seed):
    random = np.random.default_rng(seed)
    rows = random.normal(size=(images, 4)), random.random(images), random.normal(size=(seed % 3, 4))
    everything = informative(*rows, 99)
    assert sorted(everything) == list(range(images))
    assert informative(*rows, count) == everything[:count]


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
    assert "drawn at random" in suggest(workspace, 9, Path("next.json"))
    names = [image["file_name"] for image in json.loads(Path("next.json").read_bytes())["images"]]
    assert sorted(names) == ["<unlabelled>/a.png", "a.png", "b.png", "nothing.png"]

    back, classifier = Frames.load(read_data("next.json") / "corrections"), Classifier.load(Path("models/main"))
    assert len(back.table) == 4
    assert back.boxes[CORNERS].to_numpy().tolist() == [[4, 6, 30, 26]] * 3
    assert dict(zip(back.boxes.image, back.boxes.label, strict=True)) == {
        name: CLASSES[reference(classifier, picture(seed), [[4, 6, 30, 26]]).argmax()]
        for name, seed in (("a.png", 1), ("<unlabelled>/a.png", 3), ("<unlabelled>/b.png", 4))
    }
    with pytest.raises(CgdaError, match="would overwrite"):
        suggest(workspace, 2, Path("next.json"))


def test_without_detections_no_box_is_made_up(workspace):
    file = "work/detections/main/detections.parquet"
    pd.read_parquet(file)[:0].to_parquet(file)
    suggest(workspace, 2, Path("next.json"))
    document = json.loads(Path("next.json").read_bytes())
    assert (len(document["images"]), document["annotations"]) == (2, [])


def test_whole_images_are_ranked_on_the_stored_features(workspace):
    save_file(timm.create_model("test_vit").state_dict(), "test_vit.safetensors")
    params.update(Path("params.yaml"), {"recommended.frozen": "test_vit.safetensors", "recommended.frozen_size": 32})
    (encoder,) = frozen_encoders(params.load(Path("params.yaml")).recommended, CPU)
    # The labels cover two kinds of image. Of the 40 unlabelled ones, the last ten are of a third.
    kinds, names = np.r_[np.arange(36) % 2, [2] * 10], [f"{number}.png" for number in range(46)]
    for name in names:
        write(picture(0), Path("data", name))
    pool = bars(46)
    index = pool.index.assign(image=names, label=np.where(np.arange(46) < 6, kinds, -1))
    replace(pool, index=index).save(Path("work/recommended_crops/main/training"))
    random, width = np.random.default_rng(0), sum(encoder.widths)
    Path("work/features/main").mkdir(parents=True)
    features = random.normal(size=(3, width))[kinds] + random.normal(0, 0.1, (46, width))
    np.save(Path("work/features/main", features_file(encoder)), features.astype(np.float16))
    frames, table = Frames.load(Path("work/dataset")), pd.DataFrame({"image": names[6:], "width": 40, "height": 30})
    replace(frames, table=table, whole_images=True).save(Path("work/partition/main/unlabelled"))

    assert "would teach" in suggest(workspace, 1, Path("next.json"))
    assert json.loads(Path("next.json").read_bytes())["images"][0]["file_name"] in names[36:]


def test_wrong_folds_and_places_are_refused(workspace):
    with pytest.raises(CgdaError, match="have been run: main"):
        suggest(workspace, 2, Path("next.json"), "low")
    with pytest.raises(CgdaError, match="inside the dataset"):
        suggest(workspace, 2, Path("data/next.json"))
