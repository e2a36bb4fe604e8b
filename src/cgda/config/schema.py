"""The parameters of a workspace: their types, defaults and meaning."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, model_validator

from cgda.config.recipe import Recommended
from cgda.config.sections import Batch, Count, Gamma, Listed, Names, Positive, Section, Share, Side, Weight, Whole, key
from cgda.config.training import Training
from cgda.experiment.arms import ARMS
from cgda.registry import GENERATORS, METHODS

DEVICE = r"^(auto|cpu|cuda(:\d+)?)$"
# A fold's name goes into paths and into dvc.yaml's commands.
FoldName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$")]


class Source(Section):
    name: Literal["own", "demo", "git", "cifar100", "stl10"] = key("own", "own (data.path), demo, git, cifar100, stl10")
    location: str | None = key(None, "git: the URL; cifar100, stl10: a folder with the archive (null downloads it)")
    revision: str | None = key(None, "git: the commit")
    folder: str = key(".", "git: the dataset's folder in the repository")
    frames_per_range: Count = key(100, "demo: simulated frames at each of the six ranges")
    seed: Whole = key(0, "demo: the simulator's seed")


class Data(Section):
    path: str | None = key(None, "your dataset, a folder or an annotation file; null: the source above")
    unlabelled: str | None = key(None, "a folder of further images without labels")
    corrections: Names = key((), "COCO files that label frames from `cgda suggest`")
    test_split: str | None = key(
        None, "the folder or split that is the test, where that is unclear; none: draw one; classes: they are classes"
    )
    classes: dict[str, Names] = key({}, "class: [labels in the data]; {} keeps the labels as they are")
    exclude: Names = key((), "labels to leave out")
    range_pattern: str | None = key(None, "regular expression on an image's path; its first group is the range")
    ranges: dict[str, Names] = key({}, "range: [values of that group or column]; {} keeps the values")


class Fold(Section):
    test: Names = ()
    validation: Names = ()
    reference: Names = ()
    training: Names = ()

    @model_validator(mode="after")
    def _gives_each_role_its_own_ranges(self) -> Self:
        roles = [self.test, self.validation, self.reference, self.training]
        if any(roles) and not all(roles):
            raise ValueError("name ranges for all of test, validation, reference and training, or for none")
        if len(set().union(*roles)) < sum(map(len, roles)):
            raise ValueError("a range may have only one role in a fold")
        return self


class Split(Section):
    seed: Whole = key(0, "seed of the draw, which roles/ remembers")
    file: str | None = key(None, "a CSV (fold, image, role) to use instead of a draw")
    labelled_frames: Count | None = key(None, "annotated frames per training range; null: all")
    validation_frames: Count | None = key(None, "annotated validation frames; null: all")
    reference_frames: Count | None = key(None, "annotated reference frames; null: all")


class Detector(Section):
    model: str | None = key("yolov8n.yaml", "an ultralytics architecture, your .pt weights, or null for no detector")
    detections: str | None = key(None, "a CSV of ready detections to use instead; {fold} stands for the fold")
    steps: Whole = key(1200, "optimiser steps; 0 uses your weights as they are")
    batch: Count = key(16, "frames per step")
    size: Annotated[int, Field(ge=32, le=4096, multiple_of=32)] = key(512, "input side in pixels")
    lr: Positive = key(0.002, "AdamW learning rate")
    seed: Whole = key(0, "seed of the weights and the augmentation")
    floor: Share = key(0.01, "lowest confidence kept")
    pretrained_steps: Whole = key(
        600, "steps of the delivered detector, on recommended.weights; 0: it too is built from the keys above"
    )


class Crops(Section):
    size: Side = key(32, "side of a crop in pixels")
    context: Annotated[float, Field(ge=1, le=8)] | None = key(None, "square crop of this times the box; null: the box")
    min_confidence: Share = key(0.1, "τc: a strong detection has at least this confidence")
    min_iou: Share = key(0.2, "τ: and overlaps an annotation by more than this")


class Train(Training):
    seeds: Annotated[tuple[Whole, ...], Listed, Field(min_length=1)] = key((0,), "each arm runs once per listed seed")


class Losses(Section):
    method: Annotated[str, AfterValidator(METHODS.check)] = key(
        "mixmatch", "the semi-supervised arms' method: mixmatch, fixmatch, freematch or another package's"
    )
    alpha: Positive = key(0.5, "MixUp: λ is drawn from Beta(α, α)")
    temperature: Positive = key(0.5, "MixMatch: sharpening temperature T")
    beta: Literal["classes"] | Weight = key(
        "classes", "MixMatch: weight β of the unlabelled loss; classes: their count"
    )
    ramp: Share = key(0.4, "MixMatch: share of the steps over which β rises")
    threshold: Share = key(0.95, "FixMatch: confidence from which a pseudo-label counts")


class Hard(Section):
    gamma: Gamma = key("fence", "γ: samples under this confidence are hard; fence: Q1 − 1.5·IQR")


class Generator(Section):
    kind: Annotated[str, AfterValidator(GENERATORS.check)] = key(
        "dcgan", "dcgan or vae, the papers'; or vaegan or vae_fitted, which blend training images"
    )
    width: Annotated[int, Field(ge=4, le=512)] = key(64, "channels of the layer next to the image")
    batch: Batch = key(32, "images per step")
    unlabelled: bool = key(False, "pretrain on D_U's images too, which the papers do not")
    pretrain_steps: Count = key(10000, "steps on D_L")
    finetune_steps: Count = key(1000, "steps on the hard set")
    seed: Whole = key(0, "seed of its training and its samples")


class Synthetic(Section):
    k: Annotated[int, Field(ge=0, le=10**7)] = key(15000, "K: synthetic images added to the unlabelled pool")


class Iterations(Section):
    count: Annotated[int, Field(ge=2, le=100)] = key(2, "the last iteration, when arms has cgda_iter2")
    stop_early: bool = key(False, "stop once validation AUC no longer rises")


class Sweeps(Section):
    k: Annotated[tuple[Annotated[int, Field(ge=0, le=10**7)], ...], Listed] = key((), "values of K")
    k_arms: Annotated[tuple[Literal["cgda", "synthetic_only"], ...], Listed] = key(
        ("cgda", "synthetic_only"), "the arms that K is swept for"
    )
    gamma: Annotated[tuple[Gamma, ...], Listed] = key((), "values of γ, for cgda")
    beta: Annotated[tuple[Weight, ...], Listed] = key((), "values of β, for mixmatch")
    choose: bool = key(False, "let the K or γ that is best on validation stand for cgda")


class Report(Section):
    published: Literal["none", "atr", "cifar100", "stl10"] = key("none", "show the papers' figures for this dataset")


class Tracking(Section):
    remote_images: bool = key(False, "send the report, which shows your images, to a remote MLflow server")


class Ray(Section):
    address: str | None = key(None, "HOST:PORT of the head node; null: RAY_ADDRESS, and without that no cluster")


def _arm_names(value: Any) -> Any:
    names = [name.strip() for name in value.split(",")] if isinstance(value, str) else value
    if names == ["all"]:
        return tuple(ARMS)
    if isinstance(names, list | tuple) and (unknown := [name for name in names if str(name) not in ARMS]):
        raise ValueError(f"{unknown[0]!r} is not an arm; use all, or some of {', '.join(ARMS)}")
    return names


def _deliverable(name: str) -> str:
    if name != "auto" and name not in ARMS:
        raise ValueError(f"{name!r} is not an arm; use auto, or one of {', '.join(ARMS)}")
    return name


class Config(Section):
    device: Annotated[str, StringConstraints(pattern=DEVICE)] = key("auto", "auto, cpu or cuda")
    compile: Literal["auto"] | bool = key("auto", "torch.compile on a GPU: true, false, or auto where it repays itself")
    graphs: Literal["auto", False] = key("auto", "CUDA graphs on a GPU: auto, or false to run each step eagerly")
    arms: Annotated[tuple[str, ...], BeforeValidator(_arm_names)] = key(
        ("baseline", "detector_labels", "mixmatch", "cgda", "recommended"), "a list, or all; the first two always run"
    )
    deliver: Annotated[str, AfterValidator(_deliverable)] = key(
        "auto", "the arm whose model goes into models/; auto: recommended if it runs, else cgda"
    )
    source: Source = key(Source(), "Data that the pipeline makes or downloads into data/source")
    data: Data = key(Data(), "The dataset")
    folds: Annotated[dict[FoldName, Fold], Field(min_length=1)] = key(
        {"main": Fold()}, "The ranges of each role; a fold that names none splits the data at random"
    )
    split: Split = key(Split(), "Which frames have labels")
    detector: Detector = key(
        Detector(), "The papers' detector, fitted on the labelled training frames, and the delivered one"
    )
    crops: Crops = key(Crops(), "Crops, and the strong and weak detections")
    train: Train = key(Train(), "Training, shared by the papers' arms")
    losses: Losses = key(Losses(), "The semi-supervised losses")
    hard: Hard = key(Hard(), "The hard set, D_REF^LOW")
    generator: Generator = key(Generator(), "The generator")
    synthetic: Synthetic = key(Synthetic(), "The synthetic set")
    iterations: Iterations = key(Iterations(), "Repeating the guided steps")
    sweeps: Sweeps = key(Sweeps(), "Sweeps; an empty list runs none")
    recommended: Recommended = key(Recommended(), "The recommended model, trained on every label outside test")
    report: Report = key(Report(), "The report")
    tracking: Tracking = key(Tracking(), "MLflow")
    ray: Ray = key(Ray(), "A Ray cluster to train the classifiers on")
