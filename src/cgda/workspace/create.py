"""`cgda init`: a new workspace, with the root workspace's pipeline and its own parameters."""

import json
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cgda.config import params
from cgda.config.profiles import FROM_SCRATCH, PROFILES, Changes
from cgda.config.schema import Config, Source
from cgda.data.layout import root_of
from cgda.errors import CgdaError
from cgda.pipeline.dvc.repo import link_to_git
from cgda.pipeline.layout import OUTPUTS, PARAMS, PATH_KEYS
from cgda.storage import write_text
from cgda.workspace.card import fitted_to_card
from cgda.workspace.downloads import weights_to_download
from cgda.workspace.minutes import fitted_to_minutes
from cgda.workspace.templates import SHARED, requirement, template


def create(
    workspace: Path, profile: str | None, data: Path | None, changes: Mapping[str, Any], minutes: float | None = None
) -> Config:
    for name in (*SHARED, PARAMS, "python_env.yaml", "roles", *OUTPUTS):
        if name != ".gitignore" and (workspace / name).exists():
            raise CgdaError(f"{workspace / name} exists, and a workspace would overwrite it. Choose a new folder.")
    if data and workspace.resolve() == root_of(data).resolve():
        raise CgdaError(f"The workspace cannot be the dataset's own folder, {data}. Choose a new folder.")
    values = _starting_values(profile, data, changes), completed(changes, workspace)
    fitted, sentences = fitted_to_card(params.configure(*values), chosen=changes)
    config = params.configure(*values, fitted)
    if config.data.path is None and config.source.name == "own":
        raise CgdaError(f"The {profile} profile brings no data. Add --data PATH.")
    timed, duration = fitted_to_minutes(config, workspace, minutes, chosen=changes)
    config = params.configure(*values, fitted, timed)
    (workspace / "data").mkdir(parents=True, exist_ok=True)
    for name in SHARED:
        if not (workspace / name).exists():
            write_text(workspace / name, template(name))
    write_text(
        workspace / "python_env.yaml",
        f"# The environment of `mlflow run`\ndependencies: [{json.dumps(requirement())}]\n",
    )
    write_text(workspace / PARAMS, params.render(config))
    link_to_git(workspace, create=True)
    print(*sentences, duration, sep="\n")
    return config


def completed(changes: Mapping[str, Any], workspace: Path) -> Changes:
    """`--set`'s changes as params.yaml needs them. Dropping the recipe's weights also changes the recipe to suit."""
    from_scratch = changes.get("recommended.weights", "") is None and "recommended.backbone" not in changes
    return (FROM_SCRATCH if from_scratch else {}) | _anchored(changes, workspace)


def _anchored(changes: Mapping[str, Any], workspace: Path) -> Changes:
    """Paths typed on the command line start at the current folder, and those in params.yaml at the workspace."""

    def anchor(value: Any) -> Any:
        if isinstance(value, list):
            return [anchor(item) for item in value]
        if not isinstance(value, str) or not value or not _exists(Path(value).expanduser()):
            return value
        path, home = Path(value).expanduser().resolve(), workspace.resolve()
        return (path.relative_to(home) if path.is_relative_to(home) else path).as_posix()

    return {name: anchor(value) if name in PATH_KEYS else value for name, value in changes.items()}


def _starting_values(profile: str | None, data: Path | None, changes: Mapping[str, Any]) -> Changes:
    if profile is not None and profile not in PROFILES:
        raise CgdaError(f"There is no profile {profile!r}. Use one of {', '.join(PROFILES)}.")
    if data is None:
        return PROFILES[profile or "demo"]
    if not data.exists():
        raise CgdaError(f"--data {data} does not exist. Give a dataset's folder or its annotation file.")
    if profile in ("cifar100", "stl10"):
        from cgda.data.public import is_torchvision_archive

        if is_torchvision_archive(profile, data):  # type: ignore[arg-type]
            return PROFILES[profile] | {"source.location": str(data.resolve())}
    own = {"source": Source().model_dump(), "data.path": str(data.resolve())}
    if profile:
        return PROFILES[profile] | own
    from cgda.workspace.budgets import suited_to

    return suited_to(data, params.configure(changes)) | own


def _exists(path: Path) -> bool:
    return any(path.parent.glob(path.name.replace("{fold}", "*"))) if "{fold}" in path.name else path.exists()


def describe(workspace: Path, config: Config) -> str:
    """What `init` made, and everything that running it will download."""
    lines = [f"Made the workspace {workspace}. Its settings are in {workspace / PARAMS}."]
    if config.data.path is None and config.source.name != "demo":
        lines.append(
            f"The first run gets the data from {config.source.location or 'its authors, through torchvision'}."
        )
    lines += weights_to_download(config, workspace)
    return "\n".join([*lines, f"Next: cgda run {shlex.quote(str(workspace))}"])
