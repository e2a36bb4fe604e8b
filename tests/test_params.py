import contextlib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cgda.config import params
from cgda.config.pages import key_table
from cgda.config.profiles import PROFILES
from cgda.config.schema import Config
from cgda.errors import CgdaError
from cgda.experiment.arms import ARMS

ROOT = Path(__file__).parents[1]


@pytest.fixture
def file(tmp_path):
    (tmp_path / "params.yaml").write_text(params.render(Config()), encoding="utf-8")
    return tmp_path / "params.yaml"


@pytest.mark.parametrize("profile", PROFILES)
def test_profiles_survive_writing_and_reading_as_windows_saves_them(profile, file):
    config = params.configure(PROFILES[profile])
    file.write_text(params.render(config), encoding="utf-8-sig", newline="\r\n")
    assert params.load(file) == config


@given(st.text(max_size=12))
def test_any_name_stays_the_same_text(name):
    config = params.configure({"data.exclude": [name], "data.classes": {name: [name]}})
    text = params.render(config).partition("data:")[2].partition("\n# The ranges of each role")[0]
    assert params.validate(params._parse(f"data:{text}".encode(), "test"), "test") == config


def test_the_root_file_has_every_key():
    document = params.read_document(ROOT / "params.yaml")
    for name, default in Config().model_dump().items():
        assert name in document
        if isinstance(default, dict) and name != "folds":
            assert document[name].keys() == default.keys()


def test_set_keeps_comments_and_reads_values_as_yaml(file):
    file.write_text("# mine\n" + file.read_text(encoding="utf-8"), encoding="utf-8")
    params.update(file, params.parse_settings(["train.lr=1e-3", "train.seeds=[1, 2]", "arms=all", "sweeps.k=0"]))
    config = params.load(file)
    assert (config.train.lr, config.train.seeds, config.sweeps.k, config.arms) == (0.001, (1, 2), (0,), (*ARMS,))
    assert file.read_text(encoding="utf-8").startswith("# mine\n")


@pytest.mark.parametrize("first", ["[5]  # K", "# K\n  - 5\n  - 6", "\n  # K\n  - 5"])
def test_a_list_can_be_set_again_and_again_however_it_was_laid_out(first, file):
    file.write_text(f"sweeps:\n  k: {first}\n  gamma: []  # next\n\n# The report\nreport:\n  published: atr\n")
    for values in ([], [500, 4000], [], [1]):
        params.update(file, {"sweeps.k": values, "sweeps.gamma": [0.5] * len(values)})
        config = params.load(file)
        assert (config.sweeps.k, len(config.sweeps.gamma), config.report.published) == (
            tuple(values),
            len(values),
            "atr",
        )


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("train.stpes=3", r"train\.stpes: unknown key\. Did you mean train\.steps"),
        ("train.steps=many", r"train\.steps: .*integer"),
        ("hard.gamma=2", r"hard\.gamma: .*fence"),
        ("arms=[cdga]", "'cdga' is not an arm"),
        ("folds={'a; rm x': {}}", "should match pattern"),
        ("folds.main.test=r1", "name ranges for all"),
        ("train.steps", "write KEY=VALUE"),
        ("device=!!python/object/apply:os.getcwd []", "tags"),
        ("device=" + "[" * 5000, "nesting"),
    ],
)
def test_a_bad_setting_is_named_and_changes_nothing(setting, message, file):
    before = file.read_bytes()
    with pytest.raises(CgdaError, match=message):
        params.update(file, params.parse_settings([setting]))
    assert file.read_bytes() == before


@given(
    st.integers(0, 400),
    st.integers(0, 20),
    st.binary(max_size=6) | st.text("[]{}:,&*!|>'\"%@-? \n", max_size=6).map(str.encode),
)
def test_a_damaged_file_gives_our_error_or_a_config(start, length, noise):
    text = params.render(Config()).encode()[:700]
    with contextlib.suppress(CgdaError):
        assert isinstance(
            params.validate(params._parse(text[:start] + noise + text[start + length :], "p"), "p"), Config
        )


def test_the_docs_table_is_the_schemas():
    assert (ROOT / "docs/parameters.md").read_text(encoding="utf-8").endswith(key_table()), "Run `make docs`"


def test_a_deleted_key_or_section_takes_the_documented_default(file):
    for dotted, _ in params.flatten(Config().model_dump(exclude={"folds"})):
        values, (*sections, last) = Config().model_dump(mode="json"), dotted.split(".")
        del (values[sections[0]] if sections else values)[last]
        assert params.validate(values, "test") == Config(), dotted
    file.write_text("train:\nrecommended: {}\n")
    assert params.load(file) == Config()


@pytest.mark.parametrize("name", ["01", "1.10", "1e3", "0x1F", "true", "null", "2024-01-02", "1_000", "+1"])
def test_a_name_that_looks_like_another_type_stays_as_typed(name, file):
    settings = [f"data.exclude=[{name}]", f"data.classes={{{name}: [{name}], other: [1]}}", f"data.ranges.r1=[{name}]"]
    params.update(file, params.parse_settings(settings))
    data = params.load(file).data
    assert (data.exclude, data.classes, data.ranges) == ((name,), {name: (name,), "other": ("1",)}, {"r1": (name,)})
    fold = f"{{test: [{name}], validation: [b], reference: [c], training: [d]}}"
    file.write_text(f"data: {{path: null, exclude: [{name}]}}\nfolds: {{far: {fold}}}\n")
    params.update(file, {"train.steps": 3})
    config = params.load(file)
    assert (config.data.path, config.data.exclude, config.folds["far"].test) == (None, (name,), (name,))
