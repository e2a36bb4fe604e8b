import hashlib
import pickle
import shutil
import subprocess
import tarfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from torchvision.datasets import CIFAR100, STL10, utils

from cgda.data.public import fetch_git, is_torchvision_archive, unpack_torchvision
from cgda.errors import CgdaError


def md5(file):
    return hashlib.md5(file.read_bytes()).hexdigest()


def listing(folder):
    return sorted(str(file.relative_to(folder)) for file in folder.rglob("*") if file.is_file())


@pytest.fixture
def repository(tmp_path):
    """A repository's URL, and the first of its two commits."""
    root = tmp_path / "repository"
    (root / "voc/Annotations").mkdir(parents=True)
    (root / "other.txt").write_text("not wanted")

    def git(*arguments):
        command = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.org", *arguments]
        return subprocess.run(command, cwd=root, check=True, capture_output=True, text=True).stdout.strip()

    git("init")
    for text in ("pinned", "later"):
        (root / "voc/Annotations/a.xml").write_text(text)
        git("add", ".")
        git("commit", "--no-gpg-sign", "-m", text)
    return root.as_uri(), git("rev-parse", "HEAD~")


def test_fetch_git_gets_one_folder_of_the_pinned_commit_and_overwrites_nothing(repository, tmp_path):
    fetch_git(*repository, "voc", tmp_path / "data/raw")
    assert listing(tmp_path / "data") == ["raw/Annotations/a.xml"]
    assert (tmp_path / "data/raw/Annotations/a.xml").read_text() == "pinned"
    with pytest.raises(CgdaError, match="not empty"):
        fetch_git(*repository, "voc", tmp_path / "data/raw")


@pytest.mark.parametrize("wrong", range(3), ids=["url", "revision", "path"])
def test_a_failed_fetch_names_the_remedy_and_leaves_nothing(repository, tmp_path, wrong):
    arguments = [*repository, "voc"]
    arguments[wrong] = [(tmp_path / "absent").as_uri(), "0" * 40, "absent"][wrong]
    with pytest.raises(CgdaError, match="--data"):
        fetch_git(*arguments, tmp_path / "data/raw")
    assert list((tmp_path / "data").iterdir()) == []


@pytest.fixture
def stl10(tmp_path, monkeypatch):
    """Two images a split in STL-10's format: column-major planes, and labels that count from 1."""
    folder = tmp_path / "archive/stl10_binary"
    folder.mkdir(parents=True)
    images = np.random.default_rng(0).integers(256, size=(4, 96, 96, 3), dtype=np.uint8)
    for split, pixels, labels in [("train", images[:2], [1, 10]), ("test", images[2:], [3, 3])]:
        (folder / f"{split}_X.bin").write_bytes(pixels.transpose(0, 3, 2, 1).tobytes())
        (folder / f"{split}_y.bin").write_bytes(bytes(labels))
        checksums = [[file.name, md5(file)] for file in sorted(folder.glob(f"{split}_*"))]
        monkeypatch.setattr(STL10, f"{split}_list", checksums + getattr(STL10, f"{split}_list")[2:])
    (folder / "class_names.txt").write_text("../../outside\n" * 10)
    return folder, images


@pytest.mark.parametrize("given", ["parent", "renamed"])
def test_stl10_unpacks_to_lossless_class_folders(stl10, tmp_path, given):
    folder, images = stl10
    root = folder.parent if given == "parent" else folder.rename(tmp_path / "mine")
    assert is_torchvision_archive("stl10", root)
    assert not is_torchvision_archive("cifar100", root)
    unpack_torchvision("stl10", root, tmp_path / "out", download=False)
    names = ["train/airplane/train_00000", "train/truck/train_00001", "test/car/test_00000", "test/car/test_00001"]
    assert listing(tmp_path / "out") == sorted(f"{name}.png" for name in names)
    assert np.array_equal([Image.open(tmp_path / f"out/{name}.png") for name in names], images)


def test_a_download_is_extracted_and_a_failed_one_names_the_remedy(stl10, tmp_path, monkeypatch):
    tarball = tmp_path / "served.tar.gz"
    monkeypatch.setattr(utils, "download_url", lambda url, root, name, md5: shutil.copy(tarball, Path(root, name)))
    with pytest.raises(CgdaError, match=r"Could not download stl10.*--data"):
        unpack_torchvision("stl10", tmp_path, tmp_path / "out", download=True)
    with tarfile.open(tarball, "w:gz") as tar:
        tar.add(stl10[0], "stl10_binary")
    unpack_torchvision("stl10", tmp_path, tmp_path / "out", download=True)
    assert len(listing(tmp_path / "out")) == 4


@pytest.fixture
def cifar100(tmp_path, monkeypatch):
    folder = tmp_path / "cifar-100-python"
    folder.mkdir()
    red = np.repeat(np.uint8([[255, 0, 0]]), 32 * 32, axis=1)
    for split, label in [("train", 1), ("test", 0)]:
        (folder / split).write_bytes(pickle.dumps({"data": red, "fine_labels": [label]}))
        monkeypatch.setattr(CIFAR100, f"{split}_list", [[split, md5(folder / split)]])
    (folder / "meta").write_bytes(pickle.dumps({"fine_label_names": ["apple", "bear"]}))
    monkeypatch.setitem(CIFAR100.meta, "md5", md5(folder / "meta"))
    return folder


def test_cifar100_unpacks_and_its_class_folders_are_no_archive(cifar100, tmp_path):
    unpack_torchvision("cifar100", cifar100, tmp_path / "out", download=False)
    assert listing(tmp_path / "out") == ["test/apple/test_00000.png", "train/bear/train_00000.png"]
    assert Image.open(tmp_path / "out/train/bear/train_00000.png").getcolors() == [(1024, (255, 0, 0))]
    assert not is_torchvision_archive("cifar100", tmp_path / "out")


@pytest.mark.parametrize("file", ["train", "test", "meta"])
def test_an_altered_cifar_pickle_is_refused_unread(cifar100, tmp_path, file):
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    (cifar100 / file).write_bytes(pickle.dumps(Touch()))
    with pytest.raises(CgdaError, match=r"altered.*--data"):
        unpack_torchvision("cifar100", cifar100, tmp_path / "out", download=False)
    assert not (tmp_path / "ran").exists()
