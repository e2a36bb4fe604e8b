"""The same findings, as text for the terminal."""

import textwrap

from rich import box
from rich.console import Console
from rich.table import Table as Grid

from cgda.progress import printable
from cgda.report import sentences, tables, wording
from cgda.report.sentences import Summary
from cgda.report.tables import Cell, Table
from cgda.report.wording import Details, Scores

WIDTH, ROWS = 80, 20


def evaluation(scores: Scores) -> str:
    head = ["Score", "Value", "95% interval"]
    rows = [[Cell(name), *map(Cell, tables.with_interval(scores, key))] for key, name in wording.METRIC_NAMES.items()]
    grids = [_grid(Table("Overall", "", head, rows)), _grid(tables.class_table(scores))]
    return "\n\n".join([*grids, *_detection(scores), _paragraphs(sentences.of_scores(scores))])


def fold(details: Details, simulated: bool = False) -> str:
    rows = [
        [
            Cell(arm),
            *map(Cell, tables.with_interval(scores, "auc")),
            Cell(wording.relative(scores["relative_auc"])),
            *(Cell(wording.score(scores[metric])) for metric in ("accuracy", "balanced_accuracy")),
        ]
        for arm, scores in details["arms"].items()
    ]
    head = ["Arm", "AUC", "95% interval", "Relative AUC", "Accuracy", "Balanced"]
    arms = _grid(Table(f"Fold {details['fold']}: test scores", "", head, rows), len(rows))
    summary = _paragraphs(sentences.of_fold(details, simulated))
    notes = [textwrap.fill(note, WIDTH) for note in wording.more_labels(details)]
    return "\n\n".join([arms, *notes, *wording.incidents(details), *_detection(details), summary])


def _detection(scores: Scores | Details) -> list[str]:
    if not scores["detection"]:
        return []
    table = tables.detection_table(scores["detection"])
    return [_grid(table._replace(rows=[[Cell(cell.text) for cell in row] for row in table.rows]))]


def _paragraphs(summary: Summary) -> str:
    lines = (printable(f"{heading}: {text}") for heading, text in summary.items())
    return "\n".join(textwrap.fill(line, WIDTH, subsequent_indent="  ", break_on_hyphens=False) for line in lines)


def _grid(table: Table, rows: int = ROWS) -> str:
    drawn = Grid(table.head[0], box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for heading in table.head[1:]:
        drawn.add_column(heading, justify="right")
    for row in table.rows[:rows]:
        drawn.add_row(*(printable(f"{cell.text} ({cell.aside})" if cell.aside else cell.text) for cell in row))
    console = Console(markup=False, highlight=False, emoji=False, color_system=None, width=1000)  # cuts no name
    with console.capture() as captured:
        console.print(drawn)
    more = [f"… and {len(table.rows) - rows:,} more, in the JSON and the report."] if len(table.rows) > rows else []
    return "\n".join([table.title, *map(str.rstrip, captured.get().splitlines()), *more])
