"""What the guided stages share: the reference model, the hard set, and tracked generator training."""

import hashlib
from pathlib import Path

from safetensors.torch import load_file

from cgda import algorithm
from cgda.config.schema import Generator
from cgda.data.pools import CropSpec, Pool
from cgda.errors import CgdaError
from cgda.generators import fit_generator, new_generator
from cgda.generators.base import ImageModel
from cgda.pipeline.dvc.stage import Stage
from cgda.pipeline.records import read_records
from cgda.pipeline.tracking import tracker_for
from cgda.pipeline.trials import load_model, reference_pool
from cgda.registry import KINDS_OF_FORMAT_1
from cgda.storage import read_json, read_versioned, write_versioned
from cgda.trainer import Trainer
from cgda.training.classifier import Classifier
from cgda.training.weights import weights_as_bytes


def reference_model(stage: Stage, source: str = "supervised", arm: str = "detector_labels") -> Classifier:
    """C_base: the arm's model from the first seed."""
    first = (arm, stage.config.train.seeds[0])
    record = next(record for record in read_records(stage.input(source)) if (record.name, record.seed) == first)
    if record.fault == "diverged":
        raise CgdaError(f"The loss of {arm} became NaN or infinite, so it cannot select samples. Lower train.lr.")
    return load_model(stage, stage.input(source), record)


def hard_pool(stage: Stage) -> Pool:
    return Pool.open(stage.input("hard_set") / "hard")


def read_gamma(stage: Stage) -> float:
    return read_json(stage.input("hard_set") / "selection.json")["gamma"]


class StageTrainer(Trainer):
    """Trains a generator as a tracked run that can resume."""

    def __init__(self, stage: Stage) -> None:
        super().__init__(stage.config, stage.device)
        self.stage = stage

    def generator(self, name: str, model: ImageModel, pool: Pool, steps: int, settings: Generator) -> ImageModel:
        stage, tracker = self.stage, tracker_for(self.stage)
        facts = {"method": settings.kind, "steps": steps, "batch": settings.batch, "labelled": len(pool)}
        record, start = stage.record(name, settings.seed, facts), hashlib.sha256(weights_as_bytes(model)).hexdigest()
        kept = stage.kept([start, pool.digest(), settings.model_dump()])
        if record.take_results(kept):
            model.to(self.device).load_state_dict(load_file(kept / "weights.safetensors"))
        else:
            with tracker.watching([record]) as (log,):
                checkpoint, graphs = stage.checkpoints / f"{name}.pt", bool(self.config.graphs)
                record.history = fit_generator(
                    model, pool, steps, settings, self.device, checkpoint, log, graphs=graphs
                )
                save_generator(model, settings, kept)
                record.keep_results(kept)
                tracker.finish(record)
        record.save(stage.out)
        return model


def save_generator(model: ImageModel, settings: Generator, folder: Path) -> None:
    description = {"settings": settings.model_dump(include={"kind", "width"}), "crops": model.spec.model_dump()}
    write_versioned(folder / "generator.json", description, version=2)
    (folder / "weights.safetensors").write_bytes(weights_as_bytes(model))


def load_generator(folder: Path) -> ImageModel | None:
    """None where the stage trained none."""
    if not (folder / "generator.json").exists():
        return None
    description = read_versioned(folder / "generator.json")
    settings = description["settings"]
    if read_json(folder / "generator.json")["format"] == 1:
        settings["kind"] = KINDS_OF_FORMAT_1[settings["kind"]]
    model = new_generator(Generator(**settings), CropSpec(**description["crops"]))
    model.load_state_dict(load_file(folder / "weights.safetensors"))
    return model


def guided_afresh(stage: Stage, name: str, c_base: Classifier, gamma: algorithm.Gamma) -> tuple[Pool | None, float]:
    """Steps (ii) and (iii) again, from the pretrained generator."""
    pretrained, d_ref = load_generator(stage.input("pretrain")), reference_pool(stage)
    assert pretrained is not None
    return algorithm.guided_images(c_base, d_ref, gamma, pretrained, StageTrainer(stage), f"finetune for {name}")


def sampled(stage: Stage, source: str, count: int) -> Pool | None:
    """Images from the generator of the stage `source`, if it has one."""
    model = load_generator(stage.input(source))
    return algorithm.generate(model, count, StageTrainer(stage)) if model else None
