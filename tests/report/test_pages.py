import re
from collections import defaultdict

import pytest
from report.made_up import SKILLS, evidence, point, results, words

from cgda.report.pages import Setting, fold_page, summary_page
from cgda.report.papers import paper_tables

REAL = Setting(False, "none")
EVERY_TABLE = SKILLS | {"detector_labels": 1.0, "ref_random": 1.0, "ref_hard": 2.0, "recon_labelled": 1.0}


def page(setting=REAL, **changes):
    return fold_page(evidence(*results(**changes)), defaultdict(list), setting)


def test_each_step_stands_under_its_verdict_with_its_size_in_points():
    details, text = results()[0], words(page())
    _, helped, hurt, unclear = re.split("Helped|Hurt|Can’t be told from its control", text)
    loss = 100 * (details["arms"]["mixmatch"]["auc"] - details["arms"]["cgda"]["auc"])
    assert "The delivered model is mixmatch (seed 0), the best on validation. Its test AUC is 1.000" in text
    assert "Of 4 steps compared with a control, 2 helped, 1 hurt and 1 can’t" in text
    assert "MixMatch on the unlabelled pool" in helped
    assert f"Adding guided synthetic images cgda against mixmatch −{loss:.2f} −" in hurt
    assert "detector_labels against baseline +0.00 +0.00 to +0.00" in unclear


def test_caveats_follow_the_run():
    demo, real = words(page(Setting(True, "none"))), words(page(seeds=3))
    assert "The data is simulated" in demo and "leave out training noise" in demo
    assert "simulated" not in real.lower() and "training noise" not in real and "over 3 seeds" in real


def test_whole_images_are_judged_by_accuracy_and_have_no_detector():
    text = words(page(whole_images=True, pools=results()[0]["pools"] | {"strong": 0}))
    assert "points of accuracy" in text and "RGB Table 3" in text
    assert "Thermal Table" not in text and "Labelling the strong detections" not in text


def test_failures_are_named():
    sweeps = {"beta": {"mixmatch": [point(100, 0.5, 0.5, ["diverged"])]}}
    failed = {"delivered": None, "delivered_model": None, "skipped": {"ref_hard": "no hard set"}}
    text = words(page(faults={"cgda": "collapsed"}, sweeps=sweeps, **failed))
    assert "No model was delivered" in text and "cgda against mixmatch cgda collapsed" in text
    assert re.search(
        r"Collapsed[^:]*: cgda\. Diverged[^:]*: mixmatch beta=100\. Skipped \(no hard set\): ref_hard", text
    )


def test_names_stay_text_and_nothing_is_fetched():
    html = page(classes=("<b>&car", "bicycle"))
    assert "<b>" not in html and "1: <b>&car" in words(html)
    assert not re.search(r"<script|https?:|url\(", html)


def test_table_5_is_relative_to_detector_labels_and_table_4_to_the_baseline():
    details = results(EVERY_TABLE)[0]
    for arm, auc in {"baseline": 0.5, "detector_labels": 0.8, "ref_hard": 0.9, "cgda": 0.9}.items():
        details["arms"][arm]["auc"] = auc
    last = {table.title.partition(":")[0]: table.rows[-1][1] for table in paper_tables([details], "atr").tables}
    assert last["Thermal Table 2"] == ("14", "published ≈200,000")
    assert last["Thermal Table 4"] == ("+80.00%", "AUC 0.900\npublished +30.00%")
    assert last["Thermal Table 5"] == ("+12.50%", "AUC 0.900\npublished +7.12%")
    assert last["RGB Table 2"] == ("not run", "")


@pytest.mark.parametrize(
    ("published", "fold", "shown"),
    [
        ("none", "med", set()),
        ("atr", "main", set()),
        ("cifar100", "med", {"75.75%", "75.93%", "76.70%", "76.46%", "78.50%"}),
        ("stl10", "main", {"80.66%", "80.76%", "81.90%", "81.33%", "85.52%"}),
    ],
)
def test_published_figures_appear_only_for_the_same_data(published, fold, shown):
    text = words(page(Setting(False, published), skills=EVERY_TABLE, fold=fold))
    assert set(re.findall(r"published (\S+)", text)) == shown


def test_the_summary_averages_only_arms_that_ran_in_every_fold():
    low = results({"baseline": 0.0, "detector_labels": 2.0}, fold="low", skipped={"cgda": "no hard set"})[0]
    med = results()[0]
    html = summary_page([low, med], ["high"], REAL)
    text, mean = words(html), (low["delivered_model"]["auc"] + med["delivered_model"]["auc"]) / 2
    assert f"mean test AUC of {mean:.3f}" in text and "left out: high" in text
    assert f"cgda skipped {med['arms']['cgda']['auc']:.3f} n/a" in text
    assert re.findall(r'<a href="([^"]*)"', html) == ["low/report.html", "med/report.html"]


def test_a_fault_in_some_seeds_is_counted():
    details, logits, labels = results(seeds=3)
    details["arms"]["cgda"]["faults"] = ["diverged"]
    assert "cgda diverged in 1 of 3 seeds" in words(
        fold_page(evidence(details, logits, labels), defaultdict(list), REAL)
    )
