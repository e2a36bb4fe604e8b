"""Moving finished outputs into place."""

import shutil
from pathlib import Path

from cgda.storage import read_json, write_json

WRITTEN = ".written.json"  # in a folder that users may add to: the files that are ours


def replace(finished: Path, output: Path) -> None:
    shutil.rmtree(output, ignore_errors=True)
    output.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(finished, output)


def replace_own_files(finished: Path, output: Path) -> None:
    """Replace what we wrote into the folder before, and leave whatever else is there."""
    names, earlier = files_in(finished), own_files(output)
    write_json(output / WRITTEN, sorted({*names, *earlier}))  # a kill must not leave a file of ours off the list
    for name in earlier:
        (output / name).unlink()
        if (folder := (output / name).parent) != output and not any(folder.iterdir()):
            folder.rmdir()
    for name in names:
        (output / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(finished / name, output / name)
    write_json(output / WRITTEN, names)


def own_files(folder: Path) -> list[str]:
    listed = read_json(folder / WRITTEN) if (folder / WRITTEN).exists() else []
    return [name for name in files_in(folder) if name in listed]


def files_in(folder: Path) -> list[str]:
    return sorted(file.relative_to(folder).as_posix() for file in folder.rglob("*") if file.is_file())
