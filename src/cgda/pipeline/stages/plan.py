"""A small file for each stage: is it needed, which arms does it run, and a hash of the code that it imports.

A stage depends on its file, so a change of `arms` or of the code reruns only the stages that it touches. The users'
files are hashed here too: this is the one stage that always runs, since DVC takes a second to record each.
"""

import ast
import hashlib
from functools import cache
from pathlib import Path

import cgda
from cgda.config.params import flatten
from cgda.config.schema import Config
from cgda.data.layout import root_of
from cgda.errors import CgdaError
from cgda.experiment.arms import ARMS
from cgda.pipeline.dvc.named_files import file_hashes
from cgda.pipeline.dvc.stage import Stage
from cgda.pipeline.layout import OUTPUTS, PATH_KEYS, WORK, user_path
from cgda.pipeline.ray.cluster import cluster_address
from cgda.pipeline.stages import STAGES
from cgda.pipeline.tracking.receipt import drop_stale_receipt
from cgda.storage import digest, write_json

PACKAGE = Path(cgda.__file__).parent
BYSTANDERS = {
    "cgda",
    "cgda.progress",
    "cgda.pipeline.tracking",
    "cgda.pipeline.dvc.worker",
    "cgda.pipeline.ray.cluster",
}  # they change no result


def plan(stage: Stage) -> None:
    config = stage.config
    check_paths(config)
    cluster_address(config)  # a cluster that is down should stop the run now, not after the detector
    arms = {"baseline", "detector_labels", *config.arms}
    if "cgda_iter2" in arms or config.sweeps.choose:
        arms.add("cgda")
    needed = needed_stages(config, arms)
    for name in STAGES.keys() - {"plan"}:
        own_arms = [arm for arm in ARMS if arm in arms and ARMS[arm].stage == name]
        entry = {"needed": needed.get(name, True), "arms": own_arms}
        if name == "synthetic":
            entry["unguided"] = "unguided" in arms
        if name == "networks":
            entry["recommended"] = "recommended" in arms
        if name == "recommended" and config.recommended.method != "supervised":
            entry["losses"] = config.losses.model_dump()
        if entry["needed"]:
            entry["code"] = code_hash(f"cgda.pipeline.stages.{STAGES[name]}")
        write_json(stage.out / f"{name}.json", entry)
    for name, value in file_hashes(config).items():
        write_json(stage.staged(WORK / "files") / f"{name}.json", value)
    drop_stale_receipt(config)


def needed_stages(config: Config, arms: set[str]) -> dict[str, bool]:
    needed = {arm.stage: False for arm in ARMS.values()} | {ARMS[arm].stage: True for arm in arms}
    needed |= {f"sweep_{name}": bool(getattr(config.sweeps, name)) for name in ("k", "gamma", "beta")}
    needed["source"] = config.data.path is None
    needed["detector"] = bool(config.detector.model) and not config.detector.detections
    needed["recommended_crops"] = needed["recommended"]
    needed["synthetic"] = needed["semi_supervised"]
    needed["finetune"] = needed["synthetic"] or needed["conditional"] or needed["sweep_k"]
    needed["pretrain"] = needed["finetune"] or needed["sweep_gamma"]
    return needed


def check_paths(config: Config) -> None:
    if config.data.path is None and config.source.name == "own":
        raise CgdaError("params.yaml names no data. Set data.path to your dataset.")
    values = dict(flatten(config.model_dump()))
    named = [(key, values[key] if isinstance(values[key], tuple) else [values[key]]) for key in PATH_KEYS]
    for key, name in ((key, name) for key, names in named for name in names):
        for output in OUTPUTS:
            if name and user_path(name).resolve().is_relative_to(output.resolve()):
                raise CgdaError(f"{key}: {name} lies in {output}/, which the pipeline overwrites. Move it elsewhere.")
        if name and key in ("data.path", "data.unlabelled") and Path.cwd().samefile(root_of(_existing(key, name))):
            raise CgdaError(f"{key} lies at the workspace's top, so outputs would be read as data. Move it into data/.")


def _existing(key: str, name: str) -> Path:
    if not user_path(name).exists():
        raise CgdaError(f"{key}: {name} does not exist. Correct it in params.yaml.")
    return user_path(name)


def code_hash(module: str) -> str:
    reached, queue = set(), [module]
    while queue:
        if (name := queue.pop()) not in reached and name not in BYSTANDERS and (file := _file(name)):
            reached.add(name)
            queue += [name.rpartition(".")[0], *_read(file)[1]]
    return digest([_read(file)[0] for name in sorted(reached) if (file := _file(name))])


@cache
def _file(module: str) -> Path | None:
    path = PACKAGE.parent.joinpath(*module.split("."))
    return next((file for file in (path / "__init__.py", path.with_suffix(".py")) if file.is_file()), None)


@cache
def _read(file: Path) -> tuple[str, list[str]]:
    """A hash of the module, and the cgda modules that it imports. A package's hash covers its templates."""
    source = file.read_bytes()
    assets = sorted(file.parent.glob("templates/*")) if file.name == "__init__.py" else []
    imports = [
        name
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.ImportFrom) and node.module and node.module.partition(".")[0] == "cgda"
        for name in (node.module, *(f"{node.module}.{alias.name}" for alias in node.names))
    ]
    return hashlib.sha256(source + b"".join(asset.read_bytes() for asset in assets)).hexdigest(), imports
