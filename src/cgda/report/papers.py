"""The tables of Khmaissia and Frigui's thermal and RGB papers, filled with our figures."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from cgda.evaluation.metrics import relative_auc
from cgda.report import wording
from cgda.report.tables import Cell, Table, absent, fold_names
from cgda.report.wording import Details

# Thermal Tables 3 to 5: relative AUC in percent, by fold.
ATR_GAINS = {
    "detector_labels": {"low": 2.74, "med": 1.51, "high": 0.57},
    "mixmatch": {"low": 26.78, "med": 29.32, "high": 26.92},
    "cgda": {"low": 27.65, "med": 30.00, "high": 29.51},
    "ref_random": {"low": 3.56, "med": 3.16, "high": 4.25},
    "ref_hard": {"low": 6.68, "med": 7.12, "high": 8.74},
}
# Thermal Table 2.
ATR_POOLS = {
    ("Ground truth", ("ground_truth",)): {"low": "81,000", "med": "83,700", "high": "86,400"},
    ("Strong detections", ("strong",)): {"low": "71,300", "med": "77,600", "high": "83,900"},
    ("Weak detections, D_U", ("u_low", "u_high")): {"low": "≈230,000", "med": "≈200,000", "high": "≈260,000"},
}
# RGB Tables 1 to 3: accuracy in percent. Its baseline trains on D_L, as detector_labels does.
ACCURACIES = {
    "detector_labels": {"stl10": 80.66, "cifar100": 75.75},
    "ref_random": {"stl10": 80.76, "cifar100": 75.93},
    "ref_hard": {"stl10": 81.90, "cifar100": 76.70},
    "recon_labelled": {"stl10": 81.33, "cifar100": 76.46},
    "recon_unlabelled": {"stl10": 82.46, "cifar100": 77.12},
    "brace": {"stl10": 82.05, "cifar100": 77.46},
    "counterexample": {"stl10": 81.01, "cifar100": 76.70},
    "cgda": {"stl10": 85.52, "cifar100": 78.50},
    "cgda_iter2": {"stl10": 86.12, "cifar100": 79.23},
}
TRAINED_ON = {
    "baseline": "Ground truth",
    "detector_labels": "All labelled data, D_L",
    "mixmatch": "MixMatch on D_L and D_U",
    "cgda": "MixMatch with synthetic images",
    "cgda_iter2": "… and a second iteration",
    "ref_random": "D_L + random reference samples",
    "ref_hard": "D_L + hard reference samples",
    "recon_labelled": "Reconstructions, labelled",
    "recon_unlabelled": "Reconstructions, unlabelled",
    "brace": "D_L + BRACE-style samples",
    "counterexample": "D_L + reference errors",
}
# A thermal table is relative to its first arm.
THERMAL = {
    "Thermal Table 3: the detector’s crops": ("baseline", "detector_labels", "mixmatch"),
    "Thermal Table 4: guided synthetic images": ("baseline", "mixmatch", "cgda"),
    "Thermal Table 5: random or hard samples": ("detector_labels", "ref_random", "ref_hard"),
}
RGB = {
    "RGB Table 1: random or hard samples": ("detector_labels", "ref_random", "ref_hard"),
    "RGB Table 2: reconstructions": ("recon_labelled", "recon_unlabelled"),
    "RGB Table 3: other methods, and iterations": ("detector_labels", "brace", "counterexample", "cgda", "cgda_iter2"),
}


class Papers(NamedTuple):
    tables: list[Table]
    left_out: list[str]  # the titles of those that would compare nothing


def paper_tables(folds: Sequence[Details], published: str) -> Papers:
    """`published` names the papers' dataset that this is, if any. Whole images have no thermal tables."""
    boxes = not folds[0]["whole_images"]
    ran = {arm for fold in folds for arm in fold["arms"]}
    papers = Papers([_pools(folds, published)] if boxes else [], [])
    for title, every in ((THERMAL if boxes else {}) | RGB).items():
        arms = tuple(arm for arm in every if arm in ran)
        if len(arms) < 2 or (title in THERMAL and any(every[0] not in fold["arms"] for fold in folds)):
            papers.left_out.append(title)
        else:
            papers.tables.append((_thermal if title in THERMAL else _rgb)(title, arms, folds, published))
    return papers


def _pools(folds: Sequence[Details], published: str) -> Table:
    def cell(fold: Details, pools: tuple[str, ...], theirs: dict[str, str]) -> Cell:
        known = published == "atr" and fold["fold"] in theirs
        size = sum(fold["pools"][pool] for pool in pools)
        return Cell(f"{size:,}", f"published {theirs[fold['fold']]}" if known else "")

    rows = [[Cell(name), *(cell(fold, pools, sizes) for fold in folds)] for (name, pools), sizes in ATR_POOLS.items()]
    return Table("Thermal Table 2: training crops", "", ["Pool", *fold_names(folds)], rows)


def _thermal(title: str, arms: tuple[str, ...], folds: Sequence[Details], published: str) -> Table:
    def cell(fold: Details, arm: str) -> Cell:
        auc, control = fold["arms"][arm]["auc"], fold["arms"][arms[0]]["auc"]
        if arm == arms[0]:
            return _cell(fold, arm, f"AUC {auc:.3f}")
        theirs = ATR_GAINS[arm].get(fold["fold"]) if published == "atr" else None
        ours = wording.relative(relative_auc(auc, control))
        return _cell(fold, arm, ours, f"AUC {auc:.3f}", f"published {theirs:+.2f}%" if theirs else "")

    return _by_arm(title, f"Test AUC relative to {arms[0]}, as a ratio.", arms, folds, cell)


def _rgb(title: str, arms: tuple[str, ...], folds: Sequence[Details], published: str) -> Table:
    def cell(fold: Details, arm: str) -> Cell:
        ours, theirs = f"{fold['arms'][arm]['accuracy']:.2%}", ACCURACIES[arm].get(published)
        return _cell(fold, arm, ours, f"published {theirs:.2f}%" if theirs else "")

    return _by_arm(title, "Test accuracy.", arms, folds, cell)


def _by_arm(
    title: str, note: str, arms: tuple[str, ...], folds: Sequence[Details], cell: Callable[[Details, str], Cell]
) -> Table:
    rows = [
        [Cell(TRAINED_ON[arm], arm), *((cell if arm in fold["arms"] else absent)(fold, arm) for fold in folds)]
        for arm in arms
    ]
    return Table(title, note, ["Training", *fold_names(folds)], rows)


def _cell(fold: Details, arm: str, text: str, *asides: str) -> Cell:
    return Cell(text, "\n".join(filter(None, [*wording.faults(fold["arms"][arm]), *asides])))
