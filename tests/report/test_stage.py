"""The stage, on the smallest workspace that holds what it reads."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from report.made_up import noise, pool, results, words

from cgda.config.schema import Config
from cgda.data.pools import Pool
from cgda.errors import CgdaError
from cgda.generators import new_generator
from cgda.pipeline.dvc.stage import Stage
from cgda.pipeline.frames import Frames
from cgda.pipeline.guidance import save_generator
from cgda.pipeline.layout import REPORTS, SOURCE
from cgda.pipeline.records import RunRecord
from cgda.pipeline.stages.report import report, summary
from cgda.storage import read_json, write_json
from cgda.training.backbones import Network
from cgda.training.classifier import Classifier, Description

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
ALWAYS = {"roc", "confidence", "tsne_a", "tsne_b"}


@pytest.fixture
def stage(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = {"source": {"name": "demo"}, "generator": {"width": 4}, "folds": {"low": {}, "med": {}}}
    return Stage("report", "med", Config(device="cpu", **settings))


def fill(stage, channels, hard, **changes):
    details, logits, labels = results(classes=(r"$\car$", "戦車"), **changes)
    write_json(stage.input("evaluate") / "details.json", details)
    np.savez(stage.input("evaluate") / "test_logits.npz", **logits)
    crops = pool(noise(len(labels), channels=channels))
    places = crops.index.assign(image="$a$.png", xmin=1.0, ymin=1.0, xmax=9.0, ymax=9.0, unit=0, clean=True)
    boxes = places[:4].assign(confidence=1.0)
    for role, part in {
        "training": Pool(crops.spec, crops.arrays, boxes),
        "reference": crops[4:8],
        "test": Pool(crops.spec, crops.arrays, places),
    }.items():
        part.save(stage.input("crops") / role)
    for role in ("labelled", "test"):
        Frames(boxes[["image"]], boxes, False).save(stage.input("partition", role))
    SOURCE.mkdir(parents=True)
    Image.fromarray(np.linspace(7000, 9000, 400).astype(np.uint16).reshape(20, 20)).save(SOURCE / "$a$.png")

    crops[4 : 4 + hard].save(stage.input("hard_set") / "hard")
    chosen = {"top_probability": 1.0, "error": np.arange(4) < hard, "hard": np.arange(4) < hard}
    pd.DataFrame(chosen).to_parquet(stage.input("hard_set") / "reference.parquet")
    write_json(stage.input("hard_set") / "selection.json", {"gamma": -0.08})
    record = RunRecord("detector_labels", "supervised", 0, "key", {}, {})
    record.save(stage.input("supervised"))
    model = Classifier(
        Description(backbone="small", crops=crops.spec, views=1, temperature=2), Network("small", crops.spec)
    )
    model.save(stage.input("supervised") / record.folder)
    for name in ("pretrain", "finetune") if hard else ():
        save_generator(new_generator(stage.config.generator, crops.spec), stage.config.generator, stage.input(name))


def written(stage):
    report(stage)
    folder = stage.staged(REPORTS / "med")
    return folder, {file.stem for file in (folder / "figures").iterdir()}


def test_deep_frames_and_one_hard_crop_give_the_same_page_twice(stage):
    fill(stage, channels=1, hard=1)
    folder, figures = written(stage)
    first = (folder / "report.html").read_bytes()
    sheets = {"sheet_hard", "sheet_guided", "sheet_unguided", "sheet_nearest"}
    samples = {"samples_resemblance", "samples_sharpness", "samples_copying", "samples_features"}
    assert figures == ALWAYS | sheets | samples | {"confusion_delivered", "reliability", "frame_1"}
    assert first.count(b"<img") == len(figures) and "Simulated data" in words(first.decode())
    assert read_json(folder / "samples.json")["copied_share"] == 0
    assert Image.open(folder / "figures/frame_1.png").getpixel((600, 330))[0] == pytest.approx(140, abs=15)
    report(stage)
    assert (folder / "report.html").read_bytes() == first


def test_whole_colour_images_with_no_hard_set_and_no_model(stage):
    pools = results()[0]["pools"] | {"hard": 0}
    fill(stage, channels=3, hard=0, whole_images=True, delivered=None, delivered_model=None, model=None, pools=pools)
    folder, figures = written(stage)
    assert figures == ALWAYS and read_json(folder / "samples.json") == {}
    assert "No model was delivered" in words((folder / "report.html").read_text(encoding="utf-8"))


def test_the_summary_shows_only_the_folds_of_params(stage):
    write_json(Path("work/evaluate/low/details.json"), {"fold": "low", "delivered": "as an earlier cgda wrote it"})
    write_json(Path("work/evaluate/removed/details.json"), results(fold="removed")[0])
    with pytest.raises(CgdaError, match="No fold"):
        summary(stage)
    write_json(stage.input("evaluate") / "details.json", results()[0])
    summary(stage)
    text = words((stage.staged(REPORTS) / "index.html").read_text(encoding="utf-8"))
    assert "Fold med What it is" in text and "left out: low" in text and "removed" not in text
