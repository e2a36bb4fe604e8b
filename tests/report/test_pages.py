import re
from collections import defaultdict

import numpy as np
import pytest
from report.made_up import SKILLS, point, predictions, results, words

from cgda.config import params
from cgda.experiment.arms import ARMS, Arm
from cgda.report import sentences, terminal
from cgda.report.glossary import arm_meaning
from cgda.report.pages import Setting, evaluation_page, fold_page, summary_page
from cgda.report.papers import paper_tables
from cgda.storage import write_json, write_text
from cgda.workspace.summary import print_overview

REAL = Setting(False, "none")
EVERY_TABLE = SKILLS | {"detector_labels": 1.0, "ref_random": 1.0, "ref_hard": 2.0, "recon_labelled": 1.0}


def page(setting=REAL, **changes):
    details, logits, labels = results(**changes)
    answers = details["delivered"] and predictions(details["classes"], logits[details["delivered"]], labels)
    return fold_page(details, answers, defaultdict(list), setting)


def test_each_step_stands_under_its_verdict_with_its_size_in_points():
    details, text = results()[0], words(page(seeds=3))
    _, helped, hurt, unclear = re.split("Helped|Hurt|Can’t be told from its control", text)
    loss = 100 * (details["arms"]["mixmatch"]["auc"] - details["arms"]["cgda"]["auc"])
    assert "Of 4 steps compared with a control, 2 helped, 1 hurt and 1 stayed unclear" in text
    assert "MixMatch on the unlabelled pool" in helped
    assert f"Adding guided synthetic images cgda against mixmatch −{loss:.1f} −" in hurt
    assert "detector_labels against baseline +0.0 −" in unclear


def test_the_first_screen_says_what_was_delivered_and_what_helped():
    first = words(page(seeds=3).partition("<nav")[0])
    assert "2 classes: “car” and “bicycle”. It is a network. It learnt from 40 labelled and 1,200 unlabelled" in first
    assert "it named 200 rightly, or 100.0%; always giving the commonest class would get 50%" in first
    assert "expect 96.4% to 100.0%" in first  # 100 frames without a fault
    assert "Unlabelled images are in it; a method that uses them helped: +" in first
    assert "images are not in it; in a trial on another model, they hurt: −" in first
    assert "simulated" not in first.lower() and "The data is simulated" in words(page(Setting(True, "none")))


def test_one_seed_gives_no_verdict_on_any_page_and_says_how_to_get_one():
    for html in (page(), summary_page([results()[0]], [], REAL)):
        text = words(html).replace("What helped", "")
        assert not re.search("helped|hurt", text, re.IGNORECASE) and "set train.seeds to [0, 1, 2]" in text


@pytest.mark.parametrize(
    ("clean", "said"),
    [(4, "training saw 16 of the 20 .* other 4 it scores 0.0%.* expect 0.0% to 84.2%.* small"), (0, "nothing of new")],
)
def test_a_leak_is_told_and_only_the_clean_part_is_trusted(clean, said):
    labels = np.arange(20) % 2
    answers = predictions("ab", np.eye(2)[labels ^ (np.arange(20) < 4)], labels, np.arange(20) < clean)
    scores = answers.scores() | {"single_objects": ["b"], "whole_images": True, "detection": None}
    trust = sentences.of_scores(scores)["How far to trust that"]
    assert re.search(said, trust) and "means little: “b”" in trust and trust.count("expect") == bool(clean)


def test_every_arm_is_explained_before_it_is_compared():
    text = words(page(skills=dict.fromkeys(ARMS, 1.0)))
    assert all(text.index(f"{arm} {arm_meaning(arm, {})}") < text.index("Each step against") for arm in ARMS)


def test_an_arm_with_no_line_of_its_own_is_described_from_its_row(monkeypatch):
    monkeypatch.setitem(ARMS, "new", Arm("controls", "fixmatch", ("ground_truth", "brace"), ("d_u",)))
    said = "new Trained by the method “fixmatch” on the labelled images and the pool “brace”, and without labels on"
    assert said in words(page(skills=SKILLS | {"new": 1.0, "cgda_iter3": 1.0}))


@pytest.mark.parametrize(
    ("arms", "unlabelled", "said"),
    [
        ({"recommended": 9.0}, 5, "in it; to measure what they add, put recommended_labels_only"),
        ({"recommended": 9.0, "recommended_labels_only": 0.5}, 5, "in it; they helped: +"),
        ({"recommended": 9.0, "recommended_labels_only": 8.0}, 0, "not in it: the recipe left them out."),
        ({"recommended": 2.0, "recommended_labels_only": 0.5}, 5, "in it; a method that uses them helped: +"),
    ],
)
def test_the_delivered_model_speaks_for_its_own_unlabelled_images(arms, unlabelled, said):
    details = results(SKILLS | arms, seeds=3)[0]
    details["delivered_model"]["unlabelled"] = unlabelled
    assert sentences.of_fold(details)["What helped"].startswith(f"Unlabelled images are {said}")


def test_the_recommended_arms_extra_labels_are_told_beside_its_lead():
    said, skills = "21 in all, where baseline has 7", SKILLS | {"recommended": 9.0}
    assert said in words(page(skills=skills)) and said in " ".join(terminal.fold(results(skills)[0]).split())
    assert "in all, where" not in words(page())


@pytest.mark.parametrize("path", [None, "mine"])
def test_the_terminal_says_when_the_data_is_simulated(tmp_path, capsys, path):
    config = params.configure({"source.name": "own" if path else "demo", "data.path": path})
    write_text(tmp_path / "params.yaml", params.render(config))
    write_json(tmp_path / "reports/med/details.json", results()[0])
    print_overview(tmp_path, "med")
    assert ("simulated" in capsys.readouterr().out.partition("Model:")[0]) == (path is None)


def test_one_wrong_image_makes_a_page_and_a_summary():
    answers = predictions("ab", np.array([[0.0, 1.0]]), np.array([0]))
    scores = answers.scores() | {"single_objects": [], "whole_images": True, "detection": None}
    for text in (terminal.evaluation(scores), words(evaluation_page("m", scores, answers, defaultdict(list)))):
        assert re.search("named 0 rightly.* expect 0.0% to 97.5%.* Not tested at all: “b”", " ".join(text.split()))


def test_frames_in_no_known_order_make_the_promise_conditional():
    details = results()[0]
    details["model"]["unordered"] = 200
    assert re.search(
        "fixed view.* means little.* Otherwise, on new", sentences.of_fold(details)["How far to trust that"]
    )


def test_a_class_name_sends_no_commands_to_the_terminal():
    text = terminal.evaluation(sentences.model_scores(results(classes=("\x1b[2Jcar", "[b]icycle"))[0]))
    assert "\x1b" not in text and text.count("\\x1b[2Jcar") == text.count("[b]icycle") == 2


def test_a_hundred_classes_show_their_weakest_and_fold_the_rest_away():
    details, _, labels = results(classes=[f"kind {number}" for number in range(100)])
    answers = predictions(details["classes"], np.eye(100)[np.where(labels == 77, 3, labels)], labels)
    details["model"] |= answers.scores()
    text = words(fold_page(details, answers, defaultdict(list), REAL))
    assert "100 classes: “kind 0”, “kind 1”, “kind 2” and 97 more" in text and "The other 90" in text
    assert "Precision kind 77 2 0.0%" in text and "Times kind 77 kind 3 2 of 2" in text


def test_every_link_has_its_section():
    html = page()
    assert set(re.findall(r'href="#(\w+)"', html)) == set(re.findall(r'<section id="(\w+)"', html)) != set()


def test_whole_images_are_judged_by_accuracy_and_have_no_detector():
    text = words(page(whole_images=True, pools=results()[0]["pools"] | {"strong": 0}))
    assert "points of accuracy" in text and "RGB Table 3" in text
    assert "Thermal Table" not in text and "Labelling the strong detections" not in text


def test_failures_are_named():
    sweeps = {"beta": {"mixmatch": [point(100, 0.5, 0.5, ["diverged"])]}}
    failed = {"delivered": None, "delivered_model": None, "model": None, "skipped": {"ref_hard": "no hard set"}}
    text = words(page(faults={"cgda": "collapsed"}, sweeps=sweeps, **failed))
    assert "No model was delivered" in text and "cgda against mixmatch cgda collapsed" in text
    assert re.search(
        r"Collapsed[^:]*: cgda\. Diverged[^:]*: mixmatch beta=100\. Skipped \(no hard set\): ref_hard", text
    )


def test_names_stay_text_and_nothing_is_fetched():
    html = page(classes=("<b>&car", "bicycle"))
    assert "<b>" not in html and "“<b>&car”" in words(html)
    assert not re.search(r"<script|https?:|url\(", html)


def test_table_5_is_relative_to_detector_labels_and_table_4_to_the_baseline():
    details = results(EVERY_TABLE)[0]
    for arm, auc in {"baseline": 0.5, "detector_labels": 0.8, "ref_hard": 0.9, "cgda": 0.9}.items():
        details["arms"][arm]["auc"] = auc
    last = {table.title.partition(":")[0]: table.rows[-1][1] for table in paper_tables([details], "atr").tables}
    assert last["Thermal Table 2"] == ("14", "published ≈200,000")
    assert last["Thermal Table 4"] == ("+80.00%", "AUC 0.900\npublished +30.00%")
    assert last["Thermal Table 5"] == ("+12.50%", "AUC 0.900\npublished +7.12%")
    assert "RGB Table 2" not in last and "not run" not in words(page(skills=EVERY_TABLE))


@pytest.mark.parametrize(
    ("published", "fold", "shown"),
    [
        ("none", "med", set()),
        ("atr", "main", set()),
        ("cifar100", "med", {"75.75%", "75.93%", "76.70%", "78.50%"}),
        ("stl10", "main", {"80.66%", "80.76%", "81.90%", "85.52%"}),
    ],
)
def test_published_figures_appear_only_for_the_same_data(published, fold, shown):
    text = words(page(Setting(False, published), skills=EVERY_TABLE, fold=fold))
    assert set(re.findall(r"published (\S+)", text)) == shown


def test_the_summary_averages_only_arms_that_ran_in_every_fold():
    low = results({"baseline": 0.0, "detector_labels": 2.0}, fold="low", skipped={"cgda": "no hard set"})[0]
    med = results()[0]
    html = summary_page([low, med], ["high"], REAL)
    text, mean = words(html), (low["model"]["auc"] + med["model"]["auc"]) / 2
    assert f"mean AUC of {mean:.3f}" in text and "left out: high" in text
    assert f"cgda skipped {med['arms']['cgda']['auc']:.3f} n/a" in text
    assert re.findall(r'<a [^>]*href="([^"]*)"', html) == ["low/report.html", "med/report.html"]


def test_a_fault_in_some_seeds_is_counted():
    arms = results(seeds=3)[0]["arms"]
    arms["cgda"]["faults"] = ["diverged"]
    assert "cgda diverged in 1 of 3 seeds" in words(page(seeds=3, arms=arms))
