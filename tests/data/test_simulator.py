import re
from xml.etree.ElementTree import parse

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from cgda.data.simulator import simulate


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenes")
    simulate(folder, frames_per_range=8, seed=0)
    return folder


@pytest.fixture(scope="module")
def boxes(folder):
    rows = [
        (root.findtext("filename"), vehicle.findtext("name"), *(int(corner.text) for corner in vehicle.find("bndbox")))
        for root in (parse(file).getroot() for file in folder.glob("Annotations/*.xml"))
        for vehicle in root.iter("object")
    ]
    return pd.DataFrame(rows, columns=["image", "label", "xmin", "ymin", "xmax", "ymax"])


def contents(folder):
    return {file.relative_to(folder): file.read_bytes() for file in folder.glob("*/*")}


def test_frames_are_grey_and_named_by_range(folder, boxes):
    names = {file.name for file in folder.glob("JPEGImages/*")}
    assert len(names) == 48
    assert names == set(boxes["image"])
    assert all(re.fullmatch(r"r[1-6]_(day|night)_000[0-7]\.png", name) for name in names)
    with Image.open(folder / "JPEGImages" / min(names)) as image:
        assert (image.format, image.mode, image.size) == ("PNG", "L", (128, 128))


def test_each_range_has_both_classes_and_farther_is_smaller(boxes):
    ranges = boxes["image"].str[:2]
    assert boxes.groupby(ranges)["label"].agg(set).tolist() == [{"tracked", "wheeled"}] * 6
    widths = (boxes["xmax"] - boxes["xmin"]).groupby(ranges).mean()
    assert widths["r1"] > widths["r3"] > widths["r6"]


def test_boxes_lie_on_vehicles_which_are_warm_at_night(folder, boxes):
    for image, _, xmin, ymin, xmax, ymax in boxes[boxes["image"].str.contains("night")].itertuples(index=False):
        pixels = np.asarray(Image.open(folder / "JPEGImages" / image))
        assert 0 <= xmin < xmax <= 128 and 0 <= ymin < ymax <= 128
        assert pixels[ymin:ymax, xmin:xmax].mean() > np.median(pixels) + 10


def test_the_seed_decides_and_more_frames_keep_the_earlier_ones(folder, tmp_path):
    for seed in (0, 1):
        simulate(tmp_path / str(seed), frames_per_range=2, seed=seed)
    assert contents(tmp_path / "0").items() < contents(folder).items()
    assert not contents(tmp_path / "1").items() & contents(folder).items()
