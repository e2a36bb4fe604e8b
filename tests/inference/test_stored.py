"""What format version 1 wrote keeps opening. Never write these files again: add a folder for a new version."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import cgda
from cgda.data.pools import Pool
from cgda.errors import CgdaError
from cgda.generators.sampling import synthesise
from cgda.pipeline.guidance import load_generator
from cgda.storage import FORMAT, read_json, write_json

STORED = Path(__file__).parents[1] / "stored" / "format1"


@pytest.fixture
def stored(tmp_path):
    shutil.unpack_archive(STORED / "model.zip", tmp_path / "model")
    shutil.copytree(STORED / "pool", tmp_path / "pool")
    return tmp_path


def test_the_stored_model_gives_its_old_answers(stored):
    rows, columns = np.indices((40, 56))
    image, model = (7000 + (3 * rows**2 + 37 * columns) % 2000).astype(np.uint16), cgda.load(stored / "model")
    assert model.classes_.tolist() == ["=car", "vélo", "truck"]
    found = model.predict_proba([image], [[[0, 0, 56, 40], [10, 5, 30, 25]]])
    np.testing.assert_allclose(found, [[0.2984, 0.4803, 0.2212], [0.3581, 0.4105, 0.2314]], atol=1e-3)


def test_the_stored_pool_holds_its_old_crops(stored):
    pool = Pool.open(stored / "pool")
    assert (pool.spec.classes, pool.labels.tolist()) == (("car", "vélo"), [1, 0, -1])
    np.testing.assert_array_equal(pool.images(), (np.arange(768) % 251).reshape(3, 1, 16, 16))


@pytest.mark.parametrize(("name", "read"), [("model", cgda.load), ("pool", Pool.open)])
def test_a_newer_version_is_refused_by_name(stored, name, read):
    file = stored / name / f"{name}.json"
    write_json(file, read_json(file) | {"format": FORMAT + 1})
    with pytest.raises(CgdaError, match=f"{name}.json has format version {FORMAT + 1}"):
        read(stored / name)


@pytest.mark.parametrize("kind", ["dcgan", "vae"])
def test_a_stored_generator_draws_its_old_images(kind, tmp_path):
    shutil.unpack_archive(STORED / "generators.zip", tmp_path)
    drawn = synthesise(load_generator(tmp_path / kind), 4, 0, torch.device("cpu")).images()
    np.testing.assert_allclose(drawn, np.load(tmp_path / kind / "samples.npy"), atol=1)
