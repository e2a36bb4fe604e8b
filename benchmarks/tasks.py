"""The few-label tasks, drawn from public datasets.

A task's test images and its pool are fixed, and each draw takes other labels, so that draws share frozen features.
"""

import gzip
import json
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

from cgda.config import params
from cgda.config.profiles import HIT_UAV
from cgda.data.crops import as_tensor, cut
from cgda.data.dataset import CORNERS
from cgda.data.images import decode
from cgda.data.labels import assign_ranges, map_classes
from cgda.data.lists import match_images
from cgda.data.pools import UNLABELLED, CropSpec, Pool
from cgda.data.readers import read_dataset
from cgda.data.sequences import relate
from cgda.inference.arrays import as_pool
from cgda.recipe.crops import likeliest_objects, stored_side
from cgda.recipe.limits import unlabelled_limit


class Task(NamedTuple):
    """`hidden` has the unlabelled crops' true labels, where known. `bare` has the test boxes without their frames."""

    labelled: Pool
    unlabelled: Pool
    test: Pool
    hidden: np.ndarray | None = None
    bare: Pool | None = None


def solar(folder, draw, settings):
    """InfraredSolarModules: 20 labels and 100 test images a class, and 3,000 unlabelled in natural shares."""
    table = pd.DataFrame(json.loads((folder / "module_metadata.json").read_bytes())).T.sort_values("image_filepath")
    files, (labels, classes) = table.image_filepath.map(folder.joinpath), pd.factorize(table.anomaly_class, sort=True)
    fixed = np.random.default_rng(0)
    test, rest = _first_of_each(fixed.permutation(len(labels)), labels, 100)
    unlabelled, rest = np.split(fixed.permutation(rest), [3000])
    labelled, _ = _first_of_each(np.random.default_rng(draw).permutation(rest), labels, 20)
    return _whole(files.to_numpy(), labels, classes, (labelled, unlabelled, test), settings)


def cifar(folder, draw, settings):
    """CIFAR-100 in class folders: 4 labels, 76 unlabelled and 20 test images a class."""
    classes = sorted(path.name for path in (folder / "train").iterdir())
    parts = [(split, count, name) for split, count in (("train", 80), ("test", 20)) for name in classes]
    files = [file for split, count, name in parts for file in sorted((folder / split / name).iterdir())[:count]]
    labels = np.array([classes.index(file.parent.name) for file in files])
    labelled, unlabelled = _first_of_each(np.random.default_rng(draw).permutation(8000), labels, 4)
    return _whole(np.array(files), labels, classes, (labelled, unlabelled, np.arange(8000, 10000)), settings)


def fashion(folder, draw, settings):
    """Fashion-MNIST's test file: 5 labels, 75 unlabelled and 50 test images a class."""
    images = np.frombuffer(gzip.decompress((folder / "t10k-images-idx3-ubyte.gz").read_bytes()), np.uint8, offset=16)
    labels = np.frombuffer(gzip.decompress((folder / "t10k-labels-idx1-ubyte.gz").read_bytes()), np.uint8, offset=8)
    return _even(images.reshape(-1, 28, 28), labels.astype(int), range(10), (5, 75, 50), draw, settings)


def steel(folder, draw, settings):
    """NEU's surface defects of steel, named CLASS_NUMBER.jpg: 3 labels, 57 unlabelled and 50 test images a class."""
    files = np.array(sorted(folder.glob("*.jpg")))
    labels, classes = pd.factorize(pd.Series([file.stem.rpartition("_")[0] for file in files]), sort=True)
    return _even(files, labels, classes, (3, 57, 50), draw, settings)


def hit_uav(folder, draw, settings, fold, detections):
    """Car or bicycle at an unseen altitude, with the hit-uav profile's ranges and its 72 labelled frames."""
    config, dataset, random = params.configure(HIT_UAV), _read(folder), np.random.default_rng(draw)
    roles, data, split = config.folds[fold], config.data, config.split
    boxes = map_classes(dataset.boxes, data.classes, data.exclude)
    ranges = assign_ranges(dataset.frames, data.range_pattern, data.ranges).set_axis(dataset.frames.image)
    ranges = ranges[ranges.index.isin(boxes.image)]
    budgets = dict.fromkeys(roles.training, split.labelled_frames)
    budgets |= {roles.validation[0]: split.validation_frames, roles.reference[0]: split.reference_frames}
    frames = [
        name for band, count in budgets.items() for name in random.choice(ranges.index[ranges == band], count, False)
    ]
    scenes = pd.Series(relate(dataset.frames, boxes, whole_images=False).pieces, dataset.frames.image)
    boxes = boxes.assign(label=pd.factorize(boxes.label, sort=True)[0], unit=boxes.image.map(scenes))
    labelled, test = boxes[boxes.image.isin(frames)], boxes[boxes.image.map(ranges).isin(roles.test)]
    file = Path(detections.format(fold=fold))
    found = pd.read_parquet(file) if file.suffix == ".parquet" else pd.read_csv(file)
    found["image"] = match_images(found.image, dataset.frames.image.tolist(), file)
    found = found[found.image.map(ranges).isin(roles.training) & ~found.image.isin(frames)]
    unlabelled = likeliest_objects(found, unlabelled_limit(settings, 2)).assign(label=UNLABELLED)
    side = stored_side(labelled, settings.context, settings)
    spec = CropSpec(
        classes=tuple(sorted(data.classes)), channels=1, size=side, context=settings.context, frame_side=640
    )
    pools = (cut_boxes(dataset.root, rows, spec, cut) for rows in (labelled, unlabelled, test))
    return Task(*pools, bare=cut_boxes(dataset.root, test, spec, cut_alone))


@cache
def _read(folder):
    return read_dataset(folder, "none")


def cut_alone(image, boxes, spec):
    """Each box as if it came in a file of its own."""
    alone = [image[top:bottom, left:right] for left, top, right, bottom in boxes.round().int().tolist()]
    return torch.cat([cut(each, torch.tensor([[0.0, 0, each.shape[1], len(each)]]), spec) for each in alone])


def cut_boxes(folder, boxes, spec, cut):
    boxes = boxes.sort_values("image", kind="stable", ignore_index=True)
    crops = [
        cut(as_tensor(decode(folder / name)), torch.tensor(rows[CORNERS].to_numpy(np.float32)), spec)
        for name, rows in boxes.groupby("image")
    ]
    images = torch.cat([torch.empty(0, *spec.shape, dtype=torch.uint8), *crops]).numpy()
    return Pool(spec, (images,), boxes.assign(source="ground_truth", row=boxes.index))


def _even(images, labels, classes, counts, draw, settings):
    test, rest = _first_of_each(np.random.default_rng(0).permutation(len(labels)), labels, counts[2])
    pool, _ = _first_of_each(rest, labels, counts[0] + counts[1])
    labelled, unlabelled = _first_of_each(np.random.default_rng(draw).permutation(pool), labels, counts[0])
    return _whole(images, labels, classes, (labelled, unlabelled, test), settings)


def _first_of_each(rows, labels, count):
    first = pd.Series(labels[rows]).groupby(labels[rows]).cumcount().to_numpy() < count
    return rows[first], rows[~first]


def _whole(images, labels, classes, roles, settings):
    rows = np.concatenate(roles)
    pool = as_pool(list(images[rows]), labels[rows], tuple(map(str, classes)), settings)
    labelled, unlabelled, test = (
        pool[part] for part in np.split(np.arange(len(rows)), np.cumsum([*map(len, roles)])[:-1])
    )
    return Task(labelled, replace(unlabelled, index=unlabelled.index.assign(label=UNLABELLED)), test, unlabelled.labels)
