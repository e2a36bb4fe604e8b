import numpy as np
import pytest
from PIL import Image
from workspaces import class_folders

from cgda.config import params
from cgda.config.profiles import PROFILES
from cgda.errors import CgdaError
from cgda.workspace.budgets import suited_to
from cgda.workspace.durations import OF_SOURCE, Amounts, amounts_of
from cgda.workspace.minutes import fitted_to_minutes, within

TWO_CORES = (1.0, 1.7)
MODULES = Amounts(4440, 12, 240, 3000, 1200, True)


@pytest.mark.parametrize("amounts", [MODULES, *OF_SOURCE.values()])
@pytest.mark.parametrize("profile", PROFILES)
def test_more_minutes_never_give_less_work(profile, amounts):
    config = params.configure(PROFILES[profile])
    needed = [within(config, amounts, TWO_CORES, minutes)[1] for minutes in (1, 5, 30, 10_000)]
    assert needed == sorted(needed)
    assert needed[0] < within(config, amounts, TWO_CORES, None)[1]


def test_two_minutes_keep_the_recipe_and_what_the_user_set():
    changes, needed = within(params.configure({}), MODULES, TWO_CORES, 2, chosen=["train.batch"])
    assert needed <= 120
    assert (changes["arms"], len(changes["recommended.frozen"])) == (["recommended"], 1)
    assert "train.batch" not in changes


def test_the_dataset_is_counted_and_too_little_time_is_said(tmp_path):
    folders = {"data.path": str(class_folders(tmp_path / "data")), "data.unlabelled": str(tmp_path / "data/lying")}
    config = params.configure(folders)
    assert amounts_of(config, tmp_path) == Amounts(90, 2, 48, 30, 12, True)
    assert fitted_to_minutes(config, tmp_path, None)[0] == {}
    assert "cannot be cut to 0.01" in fitted_to_minutes(config, tmp_path, 0.01)[1]
    with pytest.raises(CgdaError, match="above 0"):
        fitted_to_minutes(config, tmp_path, 0)


@pytest.mark.parametrize(("count", "steps", "lr"), [(20, 240, 3e-4), (400, 480, 2e-4)])
def test_hundreds_of_boxes_train_longer_and_more_gently(tmp_path, count, steps, lr):
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (20, 500), np.uint8)).save(tmp_path / "frame.png")
    rows = "".join(f"frame.png,{left},2,{left + 9},11,{'ab'[left % 2]}\n" for left in range(count))
    (tmp_path / "boxes.csv").write_text(f"image,xmin,ymin,xmax,ymax,label\n{rows}")
    settings = params.configure(suited_to(tmp_path, params.configure({"device": "cpu"}))).recommended
    assert (settings.steps, settings.lr) == (steps, lr)
