import shutil
from pathlib import Path

import pytest
import yaml

from cgda.pipeline.stages import STAGES, plan

ROOT = Path(__file__).parents[2]


def test_dvc_yaml_has_exactly_the_stages_and_each_depends_on_its_code():
    stages = {name: s.get("do", s) for name, s in yaml.safe_load((ROOT / "dvc.yaml").read_bytes())["stages"].items()}
    assert stages.keys() == STAGES.keys()
    for name, stage in stages.items():
        assert name == "plan" or {f"work/plan/{name}.json", "work/plan"} & {*stage["deps"]}


@pytest.mark.parametrize(
    ("file", "touched", "spared"),
    [
        ("report/templates/added.css", {"report"}, {"evaluate", "arms"}),
        ("methods/mixmatch.py", {"arms", "guided"}, {"dataset", "detector", "crops"}),
        ("data/readers/voc.py", {"dataset"}, {"arms"}),
        ("pipeline/tracking/store.py", set(), {"arms", "detector"}),
    ],
)
def test_an_edit_changes_the_hash_of_the_stages_that_import_it(file, touched, spared, tmp_path, monkeypatch):
    monkeypatch.setattr(plan, "PACKAGE", shutil.copytree(plan.PACKAGE, tmp_path / "cgda"))

    def hashes():
        found = {module: plan.code_hash(f"cgda.pipeline.stages.{module}") for module in touched | spared}
        plan._file.cache_clear()
        plan._read.cache_clear()
        return found

    before = hashes()
    with (plan.PACKAGE / file).open("a") as source:
        source.write("\n# edited\n")
    assert {module for module, value in hashes().items() if value != before[module]} == touched
