"""Faults inside one stage, run in this process."""

import errno
import io
from pathlib import Path

import pytest
import torch
from workspaces import make

from cgda.config import params
from cgda.errors import CgdaError, explain
from cgda.pipeline.dvc.stage import run_stage
from cgda.pipeline.stages import source
from cgda.workspace.create import create


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(make(tmp_path / "w", source__frames_per_range=1))
    run_stage("plan", "")


def test_a_result_is_not_kept_if_its_parameters_changed_meanwhile(workspace, monkeypatch):
    monkeypatch.setattr(source, "source", lambda stage: params.update(Path("params.yaml"), {"source.seed": 1}))
    with pytest.raises(CgdaError, match="was changed while source ran"):
        run_stage("source", "")
    assert not Path("data/source").exists()


def test_a_full_disk_is_named_and_leaves_nothing_half_written(workspace, monkeypatch):
    class FullDisk(io.BytesIO):
        def write(self, data):
            if self.tell() + len(data) > 1000:
                raise OSError(errno.ENOSPC, "No space left on device")
            return super().write(data)

    def fill_the_disk(stage):
        (stage.staged(Path("data/source")) / "half").write_text("half")
        torch.save(torch.zeros(10000), FullDisk())

    with monkeypatch.context() as patch, pytest.raises((OSError, RuntimeError)) as raised:
        patch.setattr(source, "source", fill_the_disk)
        run_stage("source", "")
    assert "Free some disk space" in explain(raised.value)
    assert not list(Path().rglob("half"))
    run_stage("source", "")
    assert len(list(Path("data/source").rglob("*.png"))) == 6


def test_a_dataset_cannot_be_its_own_workspace(tmp_path):
    (tmp_path / "labels.csv").write_text("image,label\n")
    with pytest.raises(CgdaError, match="dataset's own folder"):
        create(tmp_path, "atr", tmp_path / "labels.csv", {})
