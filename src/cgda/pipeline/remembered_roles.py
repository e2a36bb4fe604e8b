"""The workspace's record of each frame's role, by which adding images moves none of the earlier ones."""

from pathlib import Path

import pandas as pd

from cgda.config.schema import Config
from cgda.data.splits import IDENTITY, NO_HISTORY, ROLES
from cgda.data.tables import read_table, write_csv
from cgda.pipeline.layout import WORK

ROLES_FOLDER = Path("roles")
COLUMNS = ["draw", *NO_HISTORY]


def recall(fold: str, config: Config, workspace: Path = Path()) -> pd.DataFrame:
    rows = _read(_file(workspace, fold))
    return rows[rows.draw == _draw(fold, config)].drop(columns="draw").astype(NO_HISTORY.dtypes)


def remember(history: pd.DataFrame, fold: str, config: Config, workspace: Path = Path()) -> None:
    """Other draws are kept, so that going back to a seed gives its split again."""
    file, draw = _file(workspace, fold), _draw(fold, config)
    rows = _read(file)
    rows = pd.concat([rows[rows.draw != draw], history.assign(draw=draw)])
    write_csv(rows.sort_values(["draw", *IDENTITY]), file)


def remember_earlier_roles(workspace: Path, config: Config) -> bool:
    """Record the roles of a workspace that ran before they were remembered. False if none of them is left to read."""
    folds = [fold for fold in config.folds if (workspace / WORK / "partition" / fold / "test").is_dir()]
    for fold in folds:
        if not (config.split.file or _file(workspace, fold).exists()):
            folder = workspace / WORK / "partition" / fold
            rows = pd.concat(pd.read_parquet(folder / role / "frames.parquet").assign(role=role) for role in ROLES)
            hidden = rows.role == "unlabelled"  # these queue for the budget behind the labelled ones
            rows = rows.assign(role=rows.role.mask(hidden, "labelled"), arrival=hidden.astype(int))
            remember(rows[NO_HISTORY.columns].drop_duplicates(IDENTITY), fold, config, workspace)
    return bool(folds)


def _file(workspace: Path, fold: str) -> Path:
    return workspace / ROLES_FOLDER / f"{fold}.csv"


def _draw(fold: str, config: Config) -> str:
    return f"seed {config.split.seed}" + (" by range" if config.folds[fold].training else "")


def _read(file: Path) -> pd.DataFrame:
    return (
        read_table(file, {name: [name] for name in COLUMNS}, COLUMNS)
        if file.exists()
        else pd.DataFrame(columns=COLUMNS)
    )
