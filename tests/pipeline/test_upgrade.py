"""A workspace of format 1, from the files that its `cgda init` wrote."""

import shutil
from pathlib import Path

import pytest
import yaml
from workspaces import contents

from cgda.config import params
from cgda.errors import CgdaError
from cgda.pipeline.dvc.declarations import declarations
from cgda.pipeline.dvc.outputs import own_files
from cgda.pipeline.dvc.running import run_stage
from cgda.workspace.upgrade import upgrade

STORED = Path(__file__).parents[1] / "stored/format1"
OWN_STAGE = "\n  export:  # mine\n    cmd: cgda export models/med --onnx m.onnx\n    deps: [models/med]\n"


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for file in (STORED / "workspace").iterdir():
        shutil.copyfile(file, file.stem)
    shutil.unpack_archive(STORED / "model.zip", "models/med")
    Path("models/med/notes.txt").write_text("mine")
    Path(".gitignore").write_text("/work/\n/secret\n")


def test_a_bare_dvc_repro_says_what_to_run():
    with pytest.raises(CgdaError, match="Run `cgda run` once"):
        run_stage("plan", "")


def test_parameters_models_and_the_users_additions_are_kept():
    with Path("dvc.yaml").open("a") as file:
        file.write(f"{OWN_STAGE}artifacts:\n  mine: {{path: m.onnx}}\n")
    before, models = contents(Path()), contents(Path("models"))
    upgrade()
    run_stage("plan", "")
    pipeline = yaml.safe_load(Path("dvc.yaml").read_bytes())
    assert pipeline["stages"]["export"]["deps"] == ["models/med"] and "mine" in pipeline["artifacts"]
    assert "export" not in declarations()
    assert params.load(Path("params.yaml")).sweeps.k == (0, 250, 4000)
    assert contents(Path("models")).items() >= models.items()
    assert "model.json" in own_files(Path("models/med")) and "notes.txt" not in own_files(Path("models/med"))
    assert contents(Path("before-upgrade")) == {
        path: data for path, data in before.items() if path.name != ".gitignore"
    }
    assert "gamma" in Path("MLproject").read_text() and "/secret" in Path(".gitignore").read_text()
    after = contents(Path())
    upgrade()
    assert contents(Path()) == after


@pytest.mark.parametrize(("line", "kept"), [("kind: dcgan", "vaegan"), ("kind: vae", "vae_fitted"), ("", "vaegan")])
def test_the_generator_stays_what_it_was(line, kept):
    Path("params.yaml").write_text(Path("params.yaml").read_text("utf-8").replace("kind: dcgan", line), "utf-8")
    upgrade()
    assert params.load(Path("params.yaml")).generator.kind == kept


def test_an_edit_of_one_of_our_stages_is_kept_and_stops_the_run_once():
    edited = Path("dvc.yaml").read_text().replace("cgda stage summary", "cgda stage summary && echo mine")
    Path("dvc.yaml").write_text(edited)
    with pytest.raises(CgdaError, match=r"edited the stages summary, .* before-upgrade/dvc\.yaml"):
        upgrade()
    upgrade()
    assert Path("before-upgrade/dvc.yaml").read_text() == edited


def test_a_users_stage_with_a_name_that_we_now_use_stops_the_upgrade_before_any_change():
    with Path("dvc.yaml").open("a") as file:
        file.write(OWN_STAGE.replace("export:", "features:"))
    before = contents(Path())
    with pytest.raises(CgdaError, match="a stage called features"):
        upgrade()
    assert contents(Path()) == before
