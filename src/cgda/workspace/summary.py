"""A fold's results for the terminal."""

from pathlib import Path

from cgda.config import params
from cgda.pipeline.layout import MODELS, PARAMS, REPORTS
from cgda.report import terminal
from cgda.report.pages import Setting
from cgda.storage import read_json


def print_overview(workspace: Path, fold: str) -> None:
    details, model = read_json(workspace / REPORTS / fold / "details.json"), workspace / MODELS / fold
    print(f"\n{terminal.fold(details, Setting.of(params.load(workspace / PARAMS)).simulated)}\n")
    if details["delivered"]:
        print(f"Model:  {model} ({details['delivered']})")
    else:
        print((model / "NOT_DELIVERED.txt").read_text(encoding="utf-8"))
    print(f"Report: {workspace / REPORTS / fold / 'report.html'}")
