"""Bringing a workspace of an earlier release up to date, with a copy of all that is replaced."""

import io
import json
import re
import shutil
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from cgda.config import params
from cgda.errors import CgdaError
from cgda.pipeline.dvc.declarations import LOCK, PIPELINE, PIPELINE_FORMAT, pipeline_format, read_yaml
from cgda.pipeline.dvc.outputs import WRITTEN
from cgda.pipeline.layout import MODELS, PARAMS, REPORTS, WORK
from cgda.progress import console
from cgda.registry import KINDS_OF_FORMAT_1
from cgda.storage import digest, read_json, replacing, write_json, write_text
from cgda.workspace.downloads import weights_to_download
from cgda.workspace.templates import requirement, template

BACKUP = Path("before-upgrade")
PROJECT, ENVIRONMENT = Path("MLproject"), Path("python_env.yaml")
RELEASED = Path(__file__).with_name("format1.json")  # hashes of what `cgda init` wrote, which tell a user's edits
MODEL_FILES = ["model.json", "weights.safetensors", "NOT_DELIVERED.txt"]
MODEL_FILES += ["detector/detector.json", "detector/weights.safetensors"]


def upgrade() -> None:
    """Upgrade the workspace in the current folder, if it needs that. dvc.yaml goes last, so a kill does no harm."""
    pipeline = read_yaml(PIPELINE)
    if pipeline_format(pipeline["stages"]) >= PIPELINE_FORMAT:
        return
    released = read_json(RELEASED)
    new_names = YAML().load(template(PIPELINE.name))["stages"].keys() - released["stages"].keys()
    if taken := ", ".join(new_names & pipeline["stages"].keys()):
        raise CgdaError(f"cgda now has a stage called {taken}. Rename yours in dvc.yaml, then run `cgda run` again.")
    _back_up()
    _note_own_files()
    _keep_roles()
    _keep_generator()
    shutil.rmtree(WORK / "files", ignore_errors=True)
    for name in (".dvcignore", ".gitignore"):
        _add_lines(Path(name), template(name))
    if ENVIRONMENT.exists():
        pinned = ENVIRONMENT.read_text(encoding="utf-8")
        write_text(ENVIRONMENT, re.sub(r'"cgda ?(@|==).*?"', lambda _: json.dumps(requirement()), pinned))
    if not PROJECT.exists() or digest(read_yaml(PROJECT)) == released["MLproject"]:
        write_text(PROJECT, template(PROJECT.name))
    else:
        console.print("Your own MLproject stays. To pass k and gamma, see that of a new workspace.", style="yellow")
    write_text(PIPELINE, _with_own_entries(released["stages"]))
    console.print(f"Upgraded this workspace. Its earlier models, reports and settings are in {BACKUP}/.")
    for sentence in weights_to_download(params.load(PARAMS), Path()):
        console.print(sentence)
    stages = pipeline["stages"]
    if edited := [name for name, original in released["stages"].items() if digest(stages.get(name)) != original]:
        raise CgdaError(
            f"You had edited the stages {', '.join(edited)}, which are now declared anew. Your version is in "
            f"{BACKUP / PIPELINE}. Make the same edits in dvc.yaml if you still need them, then run `cgda run` again."
        )


def _back_up() -> None:
    """What is there already is from an upgrade that was cut short, and so is the true original."""
    files = [PIPELINE, LOCK, PARAMS, PROJECT, ENVIRONMENT, *MODELS.rglob("*"), *REPORTS.rglob("*")]
    for file in files:
        if file.is_file() and not (BACKUP / file).exists():
            with replacing(BACKUP / file) as partial:
                shutil.copyfile(file, partial)


def _note_own_files() -> None:
    """Format 1 kept no list of its files. dvc.lock names only the folder of figures, whose files are all PNG."""
    for folder in MODELS.glob("*/"):
        write_json(folder / WRITTEN, MODEL_FILES)
    for folder in REPORTS.glob("*/figures"):
        write_json(folder / WRITTEN, [file.name for file in folder.glob("*.png")])


def _keep_roles() -> None:
    from cgda.pipeline.remembered_roles import remember_earlier_roles  # which loads pandas

    if remember_earlier_roles(Path(), params.load(PARAMS)):
        console.print("Each image keeps its role, now listed in roles/. If test frames leak, delete that to draw anew.")
    elif MODELS.exists():
        console.print("The split is drawn anew, so do not score earlier models on it.", style="yellow")


def _keep_generator() -> None:
    if kind := KINDS_OF_FORMAT_1.get(params.load(PARAMS).generator.kind):
        params.update(PARAMS, {"generator.kind": kind})
        console.print(f"Your generator is now called {kind}. For the papers' own, set generator.kind to dcgan or vae.")


def _add_lines(file: Path, wanted: str) -> None:
    lines = file.read_text(encoding="utf-8").splitlines() if file.exists() else []
    write_text(file, "".join(f"{line}\n" for line in lines + [new for new in wanted.splitlines() if new not in lines]))


def _with_own_entries(released_stages: dict[str, str]) -> str:
    """Today's dvc.yaml, followed by the stages and top-level entries that the user added."""
    own = YAML().load(PIPELINE.read_bytes())
    stages = {name: stage for name, stage in own.pop("stages").items() if name not in released_stages}
    added = _as_yaml({"stages": stages}).removeprefix("stages:") if stages else ""
    return template(PIPELINE.name) + added + (f"\n{_as_yaml(dict(own))}" if own else "")


def _as_yaml(value: Any) -> str:
    text = io.StringIO()
    YAML().dump(value, text)
    return text.getvalue()
