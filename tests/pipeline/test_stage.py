"""Faults inside one stage, run in this process."""

import errno
import io
import itertools
import shutil
import tempfile
from pathlib import Path

import psutil
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from workspaces import make

from cgda.config import params
from cgda.errors import CgdaError, explain
from cgda.pipeline.dvc import outputs, worker
from cgda.pipeline.dvc.running import run_stage
from cgda.pipeline.stages import generator, source
from cgda.storage import write_text
from cgda.workspace.create import create


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(make(tmp_path / "w", source__frames_per_range=1))
    run_stage("plan", "")


def test_a_stage_refuses_parameters_that_are_not_those_of_its_plan(workspace):
    params.update(Path("params.yaml"), {"source.seed": 1})
    with pytest.raises(CgdaError, match="has changed since"):
        run_stage("source", "")
    assert not Path("data/source").exists()


def test_a_stage_is_handed_only_what_it_declares(workspace, monkeypatch):
    handed = []
    monkeypatch.setattr(generator, "pretrain", handed.append)
    run_stage("pretrain", "med")
    (stage,) = handed
    assert (stage.config.generator.width, stage.input("crops", "training")) == (4, Path("work/crops/med/training"))
    for undeclared in (lambda: stage.config.train, lambda: stage.config.generator.finetune_steps):
        with pytest.raises(AttributeError):
            undeclared()
    with pytest.raises(LookupError, match="not among its deps"):
        stage.input("crops", "test")


def test_a_killed_stage_blames_memory_only_on_evidence(workspace, monkeypatch):
    monkeypatch.setattr(worker.sys, "executable", shutil.which("true"))  # a worker that ends without a word
    with pytest.raises(CgdaError, match="killed, or crashed"):
        worker.delegate("source", "", psutil.Process())
    monkeypatch.setattr(worker, "_out_of_memory_kills", itertools.count().__next__)
    with pytest.raises(CgdaError, match="lack of memory"):
        worker.delegate("source", "", psutil.Process())


@given(st.lists(st.sets(st.sampled_from(["a", "b", "d/a", "d/b"])), max_size=3))
def test_a_shared_folder_holds_our_last_files_and_all_of_the_users(runs):
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "output")
        for name in ("mine", "d/mine"):
            write_text(output / name, "mine")
        for run, names in enumerate(runs):
            for name in names:
                write_text(Path(folder, str(run), name), str(run))
            outputs.replace_own_files(Path(folder, str(run)), output)
            found = {name: (output / name).read_text() for name in outputs.files_in(output) if name != outputs.WRITTEN}
            assert found == dict.fromkeys(names, str(run)) | {"mine": "mine", "d/mine": "mine"}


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
