"""What the guided stages share: the reference model, the hard set, and tracked generator training."""

from pathlib import Path
from typing import Literal

from safetensors.torch import load_file

from cgda.config.schema import Generator
from cgda.data.pools import CropSpec, Pool
from cgda.errors import CgdaError
from cgda.generators import fit_generator, new_generator
from cgda.generators.base import ImageModel
from cgda.generators.sampling import synthesise
from cgda.pipeline.dvc.stage import Stage
from cgda.pipeline.records import read_records
from cgda.pipeline.trials import load_model, reference_pool
from cgda.selection.hard import select_hard
from cgda.storage import read_json, read_versioned, write_versioned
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


def train_generator(stage: Stage, name: str, model: ImageModel, pool: Pool, steps: int, settings: Generator) -> None:
    """Train the model in place, as a tracked run."""
    facts = {"method": settings.kind, "steps": steps, "batch": settings.batch, "labelled": len(pool)}
    record = stage.record(name, settings.seed, facts)
    with stage.tracker.watching([record]) as (log,):
        checkpoint = stage.checkpoints / f"{name}.pt"
        record.history = fit_generator(model, pool, steps, settings, stage.device, checkpoint, log)
        record.save(stage.out)
        stage.tracker.finish(record)


def guided_afresh(
    stage: Stage, name: str, judge: Classifier, gamma: float | Literal["fence"]
) -> tuple[Pool | None, float]:
    """Select, fine-tune from the pretrained generator and sample. Returns the K images, if any was hard, and γ."""
    reference, settings = reference_pool(stage), stage.config.generator
    selection = select_hard(judge.logits(reference, calibrated=False), reference.labels, gamma)
    if not selection.hard.any():
        return None, selection.gamma
    model = load_generator(stage.input("pretrain"))
    assert model is not None
    train_generator(stage, f"finetune for {name}", model, reference[selection.hard], settings.finetune_steps, settings)
    return synthesise(model, stage.config.synthetic.k, settings.seed, stage.device), selection.gamma


def save_generator(model: ImageModel, settings: Generator, folder: Path) -> None:
    description = {"settings": settings.model_dump(include={"kind", "width"}), "crops": model.spec.model_dump()}
    write_versioned(folder / "generator.json", description)
    (folder / "weights.safetensors").write_bytes(weights_as_bytes(model))


def load_generator(folder: Path) -> ImageModel | None:
    """None where the stage trained none."""
    if not (folder / "generator.json").exists():
        return None
    description = read_versioned(folder / "generator.json")
    model = new_generator(Generator(**description["settings"]), CropSpec(**description["crops"]))
    model.load_state_dict(load_file(folder / "weights.safetensors"))
    return model


def sampled(stage: Stage, source: str, count: int) -> Pool | None:
    """Images from the generator of the stage `source`, if it has one."""
    model = load_generator(stage.input(source))
    return synthesise(model, count, stage.config.generator.seed, stage.device) if model else None
