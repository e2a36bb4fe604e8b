"""The papers' method on trial: a workspace's arms over seeds that each have their own hard set and generator.

    python benchmarks/trial.py WORKSPACE --seeds 5 --sweep-seeds 3 --k 1000 5000 --gamma 0.6 0.9

It runs the pipeline once for each seed, and keeps the results in WORKSPACE/trial/, so that a second call goes on from
there; delete that folder if you change a setting. Then it prints each arm, each claim against its control, and the
sweeps, with 95% intervals.
"""

import argparse
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

from cgda.config import params
from cgda.data.pools import Pool
from cgda.evaluation.metrics import METRICS
from cgda.evaluation.results import Outcome, compare
from cgda.storage import read_json


def run_seed(workspace, seed, sweeps):
    """The folder that holds this seed's scores and test logits."""
    folder = workspace / "trial" / f"seed{seed}"
    if not folder.exists():
        params.update(workspace / "params.yaml", {"train.seeds": [seed], "generator.seed": seed, **sweeps})
        subprocess.run([sys.executable, "-m", "dvc", "repro", "evaluate@main"], cwd=workspace, check=True)
        shutil.copytree(workspace / "work/evaluate/main", folder.with_suffix(".partial"), dirs_exist_ok=True)
        folder.with_suffix(".partial").rename(folder)
    return folder


def with_margin(values):
    """Percent, with the t-interval over seeds."""
    return f"{100 * np.mean(values):.2f} ± {100 * stats.t.ppf(0.975, len(values) - 1) * stats.sem(values):.2f}"


def show(rows):
    print(pd.DataFrame(rows).to_string(index=False), end="\n\n")


def summarise(folders, test):
    details, arms, points = [read_json(folder / "details.json") for folder in folders], defaultdict(list), []
    for folder in folders:
        for arm, logits in np.load(folder / "test_logits.npz").items():
            arms[arm].append(Outcome({}, None, logits, test.labels))
    show({"seed": seed, "gamma": each["gamma"], **each["pools"]} for seed, each in enumerate(details))
    show(
        {"arm": arm} | {m: with_margin([seed.test[m] for seed in seeds]) for m in METRICS}
        for arm, seeds in arms.items()
    )
    claims = compare(arms, test.index.unit.to_numpy(), test.index.clean.to_numpy(bool))["claims"]
    show(
        {"arm": claim["arm"], "control": claim["control"]}
        | {
            metric: "{:+.2f} ({:+.2f} to {:+.2f})".format(*100 * np.array([found["difference"], *found["interval"]]))
            for metric in METRICS
            if (found := claim[metric])["interval"]
        }
        for claim in claims
    )
    for each in details:
        for sweep, curves in each["sweeps"].items():
            for arm, curve in curves.items():
                own = next(point for point in curve if point["own"])
                gains = [{metric: point[metric] - own[metric] for metric in METRICS} for point in curve]
                points += [
                    point | gain | {"sweep": sweep, "arm": arm} for point, gain in zip(curve, gains, strict=True)
                ]
    if points:
        table = pd.DataFrame(points)
        print("Each point, less the arm's own run of the same seed")
        print(
            table[~table.own]
            .groupby(["sweep", "arm", "setting"], sort=False)[list(METRICS)]
            .agg(with_margin)
            .to_string()
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workspace", type=Path)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--sweep-seeds", type=int, default=3, help="how many of them also run the sweeps")
    parser.add_argument("--k", nargs="*", type=int, default=[])
    parser.add_argument("--gamma", nargs="*", type=float, default=[])
    options = parser.parse_args()
    sweeps = {"sweeps.k": options.k, "sweeps.gamma": options.gamma}
    folders = [
        run_seed(options.workspace, seed, sweeps if seed < options.sweep_seeds else {key: [] for key in sweeps})
        for seed in range(options.seeds)
    ]
    summarise(folders, Pool.open(options.workspace / "work/crops/main/test"))


if __name__ == "__main__":
    main()
