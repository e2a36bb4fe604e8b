"""A fold's results as a table for the terminal."""

from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table

from cgda.pipeline.layout import MODELS, REPORTS
from cgda.storage import read_json


def print_overview(workspace: Path, fold: str) -> None:
    details, console = read_json(workspace / REPORTS / fold / "details.json"), Console(markup=False, highlight=False)
    table = Table("arm", title=f"Fold {fold}: test scores", box=box.SIMPLE_HEAD, title_justify="left", pad_edge=False)
    for heading in ("AUC", "95% interval", "relative AUC", "accuracy", "balanced"):
        table.add_column(heading, justify="right")
    notes = [f"{arm} was skipped: {reason}." for arm, reason in details["skipped"].items()]
    for arm, scores in details["arms"].items():
        bounds, relative = scores["intervals"]["auc"], scores["relative_auc"]
        table.add_row(
            arm,
            f"{scores['auc']:.3f}",
            "{:.3f}–{:.3f}".format(*bounds) if bounds else "",
            "" if relative is None else f"{relative:+.2f}%",
            f"{scores['accuracy']:.3f}",
            f"{scores['balanced_accuracy']:.3f}",
            style="bold" if arm == details["delivered"] else None,
        )
        notes += [f"A run of {arm} {fault}, and could not be delivered." for fault in sorted(set(scores["faults"]))]
    model = workspace / MODELS / fold
    if details["delivered"]:
        notes.append(f"Model:  {model} ({details['delivered']}, the best on validation)")
    else:
        notes.append((model / "NOT_DELIVERED.txt").read_text(encoding="utf-8"))
    console.print(table)
    console.print("\n".join([*notes, f"Report: {workspace / REPORTS / fold / 'report.html'}"]), soft_wrap=True)
