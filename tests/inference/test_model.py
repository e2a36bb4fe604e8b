import shutil
import subprocess
import sys
import warnings

import numpy as np
import pytest
from inference.sample_models import CLASSES, add_detector, lively, picture, pictures, reference, write

import cgda
from cgda.errors import CgdaError
from cgda.inference import frames
from cgda.inference.model import Model


@pytest.fixture(scope="module")
def classifier():
    return lively()


def test_importing_cgda_loads_nothing_heavy():
    code = "import sys, cgda, cgda.cli; print({'torch', 'sklearn', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_a_moved_folder_answers_for_paths_bytes_and_arrays(classifier, tmp_path):
    classifier.save(tmp_path / "first")
    model, images = cgda.load(shutil.move(tmp_path / "first", tmp_path / "modèle 2")), pictures()
    files = [write(pixels, tmp_path / f"{number}.png") for number, pixels in enumerate(images)]
    expected = np.concatenate([reference(classifier, pixels) for pixels in images])
    assert np.ptp(expected, axis=0).min() > 0.1
    flat, floats = [pixels[..., 0] for pixels in images], [pixels.astype(float) for pixels in images]
    for given_as in (images, flat, floats, files, map(str, files), [file.read_bytes() for file in files]):
        np.testing.assert_allclose(model.predict_proba(given_as), expected, atol=1e-4)
    assert model.predict(images).tolist() == [CLASSES[label] for label in expected.argmax(1)]
    assert model.predict_proba([]).shape == (0, 3)


@pytest.mark.parametrize(
    ("backbone", "message"), [("wrn28_20", "far larger network"), ("x" * 2**23, "over the limit")], ids=["net", "file"]
)
def test_an_oversized_description_is_refused(classifier, tmp_path, backbone, message):
    classifier.save(tmp_path)
    file = tmp_path / "model.json"
    file.write_bytes(file.read_bytes().replace(b"small", backbone.encode()))
    with pytest.raises(CgdaError, match=message):
        cgda.load(tmp_path)


@pytest.mark.parametrize("held", [1, 5000, 2**27])
def test_boxes_keep_their_order_however_frames_are_grouped(classifier, monkeypatch, held):
    monkeypatch.setattr(frames, "HELD_BYTES", held)
    images, boxes = pictures()[:3], [[[1, 2, 30, 20], [20, 10, 50, 40]], [], [[3, 3, 20, 60]]]
    expected = np.concatenate([reference(classifier, images[index], boxes[index]) for index in (0, 2)])
    np.testing.assert_allclose(Model(classifier).predict_proba(images, boxes), expected, atol=1e-4)


def test_large_files_are_read_on_threads_in_order(classifier, tmp_path):
    images = [picture(seed, (200, 200)) for seed in range(20)]
    files, model = [write(pixels, tmp_path / f"{n}.bmp") for n, pixels in enumerate(images)], Model(classifier)
    np.testing.assert_array_equal(model.predict_proba(files), model.predict_proba(images))


@pytest.mark.parametrize(
    ("images", "boxes", "message"),
    [
        ([picture(0) / 255], None, "scale is unknown"),
        ([picture(0).astype(int) * 4], None, "scale is unknown"),
        ([np.full((9, 9), np.nan)], None, "NaN"),
        (picture(0, channels=3), None, "not a batch"),
        ([picture(0, channels=3).transpose(2, 0, 1)], None, "channels last"),
        ([picture(0)], [[[30, 5, 10, 20]]], "no area"),
        ([picture(0)], [[[1, 2, 3]]], "four finite"),
        ([picture(0)], [], "1 images and 0 lists"),
    ],
)
def test_doubtful_input_is_refused(classifier, images, boxes, message):
    with pytest.raises(CgdaError, match=message):
        Model(classifier).predict_proba(images, boxes)


def test_levels_that_the_model_cannot_see_give_a_warning():
    model = Model(lively(bits=16, window=(7000, 9000)))
    with pytest.warns(UserWarning, match="from 7000 to 9000"):
        model.predict([picture(0, bits=16) + 20000])
    warm, bordered = picture(0, bits=16), picture(0, bits=16)
    warm[5:] += 3000
    with pytest.warns(UserWarning, match="mostly above"):
        model.predict([warm])
    bordered[10:] = 0
    with warnings.catch_warnings(action="error"):
        model.predict([bordered])
    with pytest.warns(UserWarning, match="trained on 16-bit"):
        model.predict([picture(0)])


def test_detections_are_classified_like_given_boxes(classifier, tmp_path):
    classifier.save(tmp_path)
    images = [picture(0, (64, 64)), picture(1, (48, 80))]
    with pytest.raises(CgdaError, match="no detector"):
        cgda.load(tmp_path).detect(images)
    add_detector(tmp_path)
    model = cgda.load(tmp_path)
    table = model.detect(images, confidence=0)
    boxes = [rows[["xmin", "ymin", "xmax", "ymax"]].to_numpy() for _, rows in table.groupby("image")]
    np.testing.assert_allclose(table.filter(like="p_"), model.predict_proba(images, boxes), atol=1e-5)
    assert model.detect(images, confidence=1).empty
