"""The `cgda` command. Each command imports what it needs, so that `--help` is quick."""

import json
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from cgda.errors import explain
from cgda.inference import Mode
from cgda.memory import collect_rarely, keep_freed_memory

app = typer.Typer(
    help="Build an image classifier from a few labels.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
AS_IN_PARAMS = "params.yaml"  # MLproject must pass some value
Settings = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a key of params.yaml.")]
Workspace = Annotated[Path, Argument(metavar="[DIR]", help="The workspace.")]
ModelFolder = Annotated[Path, Argument(help="A model's folder, such as models/main.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Device = Annotated[str, Option(help="auto, cpu or cuda.")]
Confidence = Annotated[
    float | None, Option(min=0, max=1, help="The lowest score that gives a box. Default: the model's own.")
]


@app.command()
def check(
    path: Annotated[Path, Argument(help="A dataset's folder or annotation file.")],
    as_json: AsJson = False,
    test_split: Annotated[
        str | None, Option(metavar="NAME", help="Which folder is the test, as data.test_split.")
    ] = None,
) -> None:
    """Say what is in a dataset, and what is wrong with it."""
    from cgda.data import check as checking
    from cgda.data.readers import read_dataset

    report = checking.check(read_dataset(path, test_split))
    print(json.dumps(report, indent=1, ensure_ascii=False) if as_json else checking.describe(report))


@app.command()
def init(
    folder: Annotated[Path, Argument(metavar="DIR", help="Where to make the workspace.")],
    profile: Annotated[str | None, Option(help="demo, hit-uav, atr, solar, cifar100 or stl10.")] = None,
    data: Annotated[
        Path | None, Option(help="Your dataset. Without a profile, it decides the starting values.")
    ] = None,
    minutes: Annotated[float | None, Option(help="Size the work to about this long on this machine.")] = None,
    settings: Settings = None,
) -> None:
    """Make a new workspace."""
    from cgda.config.params import parse_settings
    from cgda.workspace.create import create, describe

    print(describe(folder, create(folder, profile, data, parse_settings(settings or []), minutes)))


@app.command()
def run(
    folder: Workspace = Path(),
    fold: Annotated[str, Option(help="The fold to run.")] = "all",
    settings: Settings = None,
    k: Annotated[str, Option(help="K for this run only.")] = AS_IN_PARAMS,
    gamma: Annotated[str, Option(help="γ for this run only.")] = AS_IN_PARAMS,
) -> None:
    """Run the stages that are out of date, and print the results."""
    from cgda.config.params import parse_settings
    from cgda.workspace import run as running
    from cgda.workspace.create import completed
    from cgda.workspace.summary import print_overview

    once = {"synthetic.k": k, "hard.gamma": gamma}
    overrides = parse_settings([f"{key}={value}" for key, value in once.items() if value != AS_IN_PARAMS])
    for name in running.run(folder, fold, completed(parse_settings(settings or []), folder), overrides):
        print_overview(folder, name)


@app.command()
def predict(
    model: ModelFolder,
    path: Annotated[Path, Argument(help="An image, a folder of crops or frames, or a dataset with boxes.")],
    out: Annotated[Path, Option(metavar="FILE.csv", help="Where to write a row for each crop.")],
    mode: Annotated[Mode, Option(help="Classify whole images, annotated boxes or detections.")] = "auto",
    confidence: Confidence = None,
    pictures: Annotated[Path | None, Option(metavar="DIR", help="Also draw the predictions into this folder.")] = None,
    device: Device = "auto",
) -> None:
    """Classify crops, or frames with or without boxes."""
    from cgda.inference import predict as predicting

    print(predicting.predict(model, path, out, mode, confidence, pictures, device))


@app.command()
def export(
    model: ModelFolder,
    onnx: Annotated[Path, Option(metavar="FILE", help="Where to write it.")],
    bits: Annotated[int | None, Option(help="The input's depth: 8, 16 or 32 (floats). Default: the model's.")] = None,
    boxes: Annotated[bool, Option("--boxes", help="Take boxes as a second input.")] = False,
) -> None:
    """Write the classifier and its preprocessing as one ONNX file."""
    from cgda.inference import export as exporting

    print(exporting.export(model, onnx, bits, boxes))


@app.command()
def suggest(
    out: Annotated[Path, Option(metavar="FILE.json", help="Where to write them, as COCO with predicted boxes.")],
    folder: Workspace = Path(),
    count: Annotated[int, Option(min=1, help="How many frames.")] = 24,
    fold: Annotated[str | None, Option(help="The fold, if several have been run.")] = None,
    confidence: Confidence = None,
) -> None:
    """Choose the unlabelled frames that are most worth labelling next."""
    from cgda.workspace import suggest as suggestions

    print(suggestions.suggest(folder, count, out, fold, confidence))


@app.command()
def evaluate(
    model: ModelFolder,
    data: Annotated[Path, Argument(help="A labelled dataset's folder or annotation file.")],
    as_json: AsJson = False,
    report: Annotated[Path | None, Option(metavar="FILE.html", help="Also write a report.")] = None,
    device: Device = "auto",
    renames: Annotated[
        list[str] | None, Option("--map", metavar="LABEL=CLASS", help="Score a label as one of the model's classes.")
    ] = None,
    split: Annotated[Literal["train", "val", "test"] | None, Option(help="Score only this split.")] = None,
    all_frames: Annotated[bool, Option("--all-frames", help="Search every frame with the detector.")] = False,
) -> None:
    """Score a stored model on labelled data."""
    from cgda.inference import evaluate as evaluating

    print(
        evaluating.evaluate(
            model, data, as_json, report, device, renames=renames or (), split=split, all_frames=all_frames
        )
    )


@app.command()
def doctor(as_json: AsJson = False, device: Device = "auto") -> None:
    """Print versions and the device, and check that training works here."""
    from cgda.doctor import examine

    raise typer.Exit(0 if examine(device, as_json) else 1)


@app.command(hidden=True)
def stage(name: str, fold: Annotated[str, Argument()] = "") -> None:
    """Run one stage. DVC calls this."""
    from cgda.pipeline.dvc.worker import run_for_dvc

    run_for_dvc(name, fold)


def main() -> None:
    keep_freed_memory()
    collect_rarely()
    try:
        app()
    except Exception as error:
        if message := explain(error):
            sys.exit(f"error: {message}")
        raise
