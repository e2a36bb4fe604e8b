"""Gets the public datasets that the profiles name, as folders that the readers understand."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPException
from pathlib import Path
from typing import Any, Literal

from cgda.errors import CgdaError
from cgda.progress import progress

Name = Literal["cifar100", "stl10"]

# Each archive's folder, and the files in it that are read.
ARCHIVES = {
    "cifar100": ("cifar-100-python", ("train", "test", "meta")),
    "stl10": ("stl10_binary", ("train_X.bin", "train_y.bin", "test_X.bin", "test_y.bin")),
}
# The archive's own list has no checksum, and these become folder names.
STL10_CLASSES = ("airplane", "bird", "car", "cat", "deer", "dog", "horse", "monkey", "ship", "truck")
REMEDY = "Check the connection, or get the dataset yourself and pass its folder to `cgda init --data`."


def fetch_git(url: str, revision: str, path: str, folder: Path) -> None:
    """Make `folder` a copy of the sub-folder `path` of one commit of a git repository."""
    from dvc.exceptions import DvcException
    from dvc.repo import Repo
    from dvc.repo.open_repo import clean_repos
    from scmrepo.exceptions import SCMError

    with _staged(folder) as staging:
        try:
            Repo.get(url, path, out=str(staging), rev=revision)
        except (DvcException, SCMError, OSError) as error:
            raise CgdaError(f"Could not get {path} at {revision} from {url}: {error}. {REMEDY}") from error
        finally:
            clean_repos()  # DVC's Python API leaves its clones in the temporary folder


def is_torchvision_archive(name: Name, path: Path) -> bool:
    """Whether `path` is the dataset's folder of binary files, or that folder's parent."""
    return _binary_folder(name, path) is not None


def unpack_torchvision(name: Name, archive_root: Path, folder: Path, download: bool) -> None:
    """Write the labelled images as `train/<class>/*.png` and `test/<class>/*.png` in `folder`.

    The binary files are in `archive_root`, or are downloaded to it if `download` allows.
    """
    with _staged(folder) as staging:
        for split in ("train", "test"):
            dataset = _open(name, split, archive_root, download)
            classes = STL10_CLASSES if name == "stl10" else dataset.classes
            for index in progress(range(len(dataset)), f"Unpacking {name} {split}"):
                image, target = dataset[index]
                file = staging / split / classes[target] / f"{split}_{index:05d}.png"
                file.parent.mkdir(parents=True, exist_ok=True)
                image.save(file)


def _open(name: Name, split: str, root: Path, download: bool) -> Any:
    """torchvision compares each file with the published checksum before it unpickles any."""
    from torchvision.datasets import CIFAR100, STL10

    usual_folder, files = ARCHIVES[name]
    binaries = (_binary_folder(name, root) or root / usual_folder).resolve()
    base, which = (STL10, {"split": split}) if name == "stl10" else (CIFAR100, {"train": split == "train"})
    # The folder may have any name, and STL-10's 2.7 GB of unlabelled images need not be in it.
    overrides = {"base_folder": binaries.name, "train_list": [entry for entry in base.train_list if entry[0] in files]}
    try:
        return type(name, (base,), overrides)(binaries.parent, download=download, **which)
    except (OSError, RuntimeError, HTTPException) as error:
        if download:
            raise CgdaError(f"Could not download {name} from {base.url}: {error}. {REMEDY}") from error
        raise CgdaError(
            f"{binaries} does not hold {name} as published: one of {', '.join(files)} is missing, unreadable or "
            f"altered. Extract {base.url} and pass that folder to `cgda init --data`."
        ) from error


def _binary_folder(name: Name, path: Path) -> Path | None:
    usual_folder, files = ARCHIVES[name]
    return next((at for at in (path / usual_folder, path) if all((at / file).is_file() for file in files)), None)


@contextmanager
def _staged(folder: Path) -> Iterator[Path]:
    """A path to build at, which becomes `folder` only once it is whole."""
    if folder.exists() and any(folder.iterdir()):
        raise CgdaError(f"{folder} is not empty. Move it away to get the dataset again.")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder.parent) as temporary:
        yield Path(temporary, "dataset")
        Path(temporary, "dataset").replace(folder)
