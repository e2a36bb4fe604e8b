"""What each stage's plan depends on, and so what a change reruns."""

import shutil
from pathlib import Path

import pytest

from cgda.config import params
from cgda.config.profiles import PROFILES
from cgda.experiment.arms import ARMS, Arm
from cgda.pipeline.dvc import code
from cgda.pipeline.dvc.declarations import declarations
from cgda.pipeline.dvc.parameters import SEEN_BY_ALL
from cgda.pipeline.stages.plan import plan_stages

ROOT = Path(__file__).parents[2]
EVERYTHING = {"arms": "all", "sweeps.beta": [1]}
PREPARING = {"source", "dataset", "partition", "detector", "detections", "crops"}


@pytest.fixture(autouse=True)
def at_the_root(monkeypatch):
    monkeypatch.chdir(ROOT)


@pytest.fixture
def package(tmp_path, monkeypatch):
    """A copy of the code, which is hashed in place of the original."""
    copy, locate = shutil.copytree(ROOT / "src/cgda", tmp_path / "cgda"), code._file
    real = locate("cgda").parent
    monkeypatch.setattr(code, "_file", lambda module: (file := locate(module)) and copy / file.relative_to(real))
    yield copy
    forget()


def forget():
    for cached in (code._piece, code._statements, code._tables):
        cached.cache_clear()


def plans(**changes):
    return plan_stages(params.configure(PROFILES["demo"], EVERYTHING, changes), declarations())


def changed(before, after):
    return {name for name in before if before[name] != after[name]}


def test_every_stage_has_its_function_and_depends_on_its_plan():
    stages = declarations()
    assert all(plan["needed"] for plan in plans().values())
    for name, stage in stages.items():
        assert name == "plan" or Path(f"work/plan/{name}.json").is_relative_to(stage.deps[0])


def test_every_key_is_declared_by_a_stage_or_changes_no_result():
    declared = {key for stage in declarations().values() for key in stage.params} | {*SEEN_BY_ALL}
    keys = dict(params.flatten(params.configure().model_dump()))
    assert [key for key in keys if not {key, key.partition(".")[0]} & declared] == []


def test_only_the_last_stages_are_handed_test_crops():
    reading = {name for name, stage in declarations("f").items() if any(path.name == "test" for path in stage.deps)}
    assert reading == {"evaluate", "report"}


def test_a_stage_is_needed_only_if_something_asks_for_it():
    found = plans(arms=["unguided"], **{"sweeps.k": [], "sweeps.gamma": [], "sweeps.beta": [], "detector.model": None})
    idle = {name for name, plan in found.items() if not plan["needed"]}
    assert {
        "detector",
        "controls",
        "labels_only",
        "recommended_detector",
        "recommended",
        "iterations",
        "sweep_k",
    } <= idle
    assert not idle & {"supervised", "pretrain", "finetune", "semi_supervised", "evaluate"}
    assert not plans(arms=["mixup"], **{"sweeps.k": [], "sweeps.gamma": []})["pretrain"]["needed"]


def test_comments_docstrings_and_a_new_arm_or_function_rerun_nothing(package, monkeypatch):
    forget()
    before = plans(arms=list(ARMS))
    for file in package.rglob("*.py"):
        text = file.read_text(encoding="utf-8").replace('."""\n', '. Edited."""  # and a comment\n')
        unused = "def unused(): ..." if file.parent.name in ("stages", "training", "methods") else ""
        file.write_text(f"{text}\n# edited\n{unused}\n", encoding="utf-8")
    arms = list(ARMS)
    monkeypatch.setitem(ARMS, "newcomer", Arm("controls", "fixmatch", ("d_l",), ("d_u",)))
    forget()
    assert changed(before, plans(arms=arms)) == set()
    after = plans(arms=[*arms, "newcomer"])
    assert changed(before, after) == {"networks", "controls", "evaluate"}
    assert after["controls"]["arms"].items() > before["controls"]["arms"].items()


@pytest.mark.parametrize(
    ("file", "old", "new", "touched", "spared"),
    [
        ("report/templates/style.css", "{", "{ ", {"report", "summary"}, {"evaluate", "supervised", *PREPARING}),
        ("methods/mixup.py", "1 - drawn", "2 - drawn", {"controls", "sweep_k"}, PREPARING),
        ("generators/networks.py", "LATENT = 64", "LATENT = 9", {"pretrain", "iterations"}, {"controls", *PREPARING}),
        ("algorithm.py", "calibrated=False", "True", {"hard_set", "sweep_gamma"}, {"pretrain", *PREPARING}),
        ("data/readers/voc.py", '"bndbox"', '"box"', {"dataset"}, {"supervised", "detector", "source"}),
    ],
)
def test_a_change_of_code_reruns_the_stages_that_reach_it(package, file, old, new, touched, spared):
    forget()
    before, text = plans(), (package / file).read_text(encoding="utf-8")
    (package / file).write_text(text.replace(old, new), encoding="utf-8")
    forget()
    found = changed(before, plans())
    assert touched <= found and not spared & found
