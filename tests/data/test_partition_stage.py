import shutil
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest
from data.footage import clips, traffic

from cgda.config.params import configure
from cgda.data.dataset import CORNERS
from cgda.data.pools import Pool
from cgda.data.splits import ROLES
from cgda.pipeline.dvc.stage import Stage
from cgda.pipeline.remembered_roles import remember_earlier_roles
from cgda.pipeline.stages.crops import crops
from cgda.pipeline.stages.dataset import dataset
from cgda.pipeline.stages.partition import partition
from cgda.storage import read_json

OWN = {"source.name": "own", "data.path": "data", "data.range_pattern": None, "folds": {"main": {}}, "device": "cpu"}
TEST = Path("work/partition/main/test")


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data").mkdir()


def run(*steps, **changes):
    """Each image's role after these stages."""
    for step in steps:
        stage = Stage(step.__name__, "" if step is dataset else "main", configure(OWN, changes))
        step(stage)
        shutil.copytree(stage.out, Path("work", stage.name, stage.fold), dirs_exist_ok=True)
    tables = {role: pd.read_parquet(TEST.parent / role / "frames.parquet") for role in ROLES}
    return {image: role for role, table in tables.items() for image in table.image}


def write(images, rows, columns):
    for time, image in enumerate(images):
        cv2.imwrite(f"data/{time}.png", image)
    table = pd.DataFrame(rows, columns=["time", *CORNERS, "label", "thing"])
    table.assign(image=table.time.astype(str) + ".png")[["image", *columns]].to_csv("data/labels.csv", index=False)


def test_roles_outlast_new_images_another_seed_and_an_upgrade():
    images, rows = clips(np.random.default_rng(0), 30, length=2)
    budget = {"split.labelled_frames": 6}
    write(images[:40], rows[:40], ["label"])
    first = run(dataset, partition, **budget)
    write(images, rows, ["label"])
    second = run(dataset, partition, **budget)
    assert first.items() < second.items()
    assert run(partition, **budget, **{"split.seed": 1}) != second
    assert run(partition, **budget) == second
    shutil.rmtree("roles")
    assert remember_earlier_roles(Path(), configure(OWN))
    assert run(partition, **budget) == second
    shutil.rmtree("roles")
    assert run(partition, **budget) != second


def test_a_given_split_is_kept_and_its_leak_reaches_the_pools():
    write(*clips(np.random.default_rng(0), 10, length=3), ["label"])
    roles = ["test"] * 7 + ["train"] * 11 + ["val"] * 6 + ["ref"] * 6
    pd.DataFrame({"image": [f"{time}.png" for time in range(30)], "role": roles}).to_csv("split.csv", index=False)
    assert list(run(dataset, partition, crops, **{"split.file": "split.csv"}).values()).count("test") == 7
    assert read_json(TEST / "leaks.json")["leaking_frames"] == 1
    test, training = (Pool.open(Path("work/crops/main", role)).index for role in ("test", "training"))
    assert test.image[~test.clean].tolist() == ["6.png"]
    assert (test.unit.nunique(), training.unit.nunique()) == (3, 4)


def test_large_frames_are_cut_in_bands_to_the_same_crops(monkeypatch):
    write(*clips(np.random.default_rng(0), 10, length=1), ["label"])
    run(dataset, partition, crops)
    whole = np.array(Pool.open(Path("work/crops/main/test")).images(), int)
    monkeypatch.setattr("cgda.inference.large_frames.BAND_PIXELS", 1000)
    monkeypatch.delattr("cgda.pipeline.stages.crops.cut")
    run(crops)
    assert np.abs(Pool.open(Path("work/crops/main/test")).images() - whole).max() <= 1


def test_a_parked_car_is_not_tested_on():
    images, rows = traffic(np.random.default_rng(0))
    write(images, rows + [(time, 60, 0, 100, 30, "a", -1) for time in range(len(images))], [*CORNERS, "label"])
    roles = run(dataset, partition, **{"split.labelled_frames": None})
    boxes, repeated = (pd.read_parquet(TEST / f"{name}.parquet") for name in ("boxes", "repeated"))
    assert (repeated.ymax - repeated.ymin == 30).sum() == list(roles.values()).count("test")
    assert boxes.clean.all()
    assert set(boxes.ymax - boxes.ymin) == {10}
    assert list(roles.values()).count("labelled") > 60
