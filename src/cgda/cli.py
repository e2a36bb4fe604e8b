"""The `cgda` command. Each command imports what it needs, so that `--help` is quick."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from cgda.errors import CgdaError, explain

app = typer.Typer(
    help="Build an image classifier from a few labels.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
Settings = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a key of params.yaml.")]
Workspace = Annotated[Path, Argument(metavar="[DIR]", help="The workspace.")]


@app.command()
def check(
    path: Annotated[Path, Argument(help="A dataset's folder or annotation file.")],
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
) -> None:
    """Say what is in a dataset, and what is wrong with it."""
    from cgda.data import check as checking
    from cgda.data.readers import read_dataset

    report = checking.check(read_dataset(path))
    print(json.dumps(report, indent=1, ensure_ascii=False) if as_json else checking.describe(report))


@app.command()
def init(
    folder: Annotated[Path, Argument(metavar="DIR", help="Where to make the workspace.")],
    profile: Annotated[str | None, Option(help="demo, hit-uav, atr, cifar100 or stl10.")] = None,
    data: Annotated[Path | None, Option(help="Your dataset. Without a profile, it decides the starting values.")] = None,
    settings: Settings = None,
) -> None:
    """Make a new workspace."""
    from cgda.params import parse_settings
    from cgda.pipeline.workspace import create, describe

    print(describe(folder, create(folder, profile, data, parse_settings(settings or []))))


@app.command()
def run(
    folder: Workspace = Path(),
    fold: Annotated[str, Option(help="The fold to run.")] = "all",
    settings: Settings = None,
) -> None:
    """Run the stages that are out of date, and print the results."""
    from cgda.params import parse_settings
    from cgda.pipeline import runner
    from cgda.pipeline.overview import print_overview
    from cgda.pipeline.workspace import anchored

    for name in runner.run(folder, fold, anchored(parse_settings(settings or []), folder)):
        print_overview(folder, name)


@app.command(hidden=True)
def stage(name: str, fold: Annotated[str, Argument()] = "") -> None:
    """Run one stage. DVC calls this."""
    from cgda.pipeline.worker import run_for_dvc

    run_for_dvc(name, fold)


def main() -> None:
    try:
        app()
    except (CgdaError, OSError) as error:
        sys.exit(f"error: {explain(error)}")
