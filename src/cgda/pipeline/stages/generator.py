"""The generator: pretrained on D_L, fine-tuned on the hard set, and sampled."""

from cgda.data.pools import Pool
from cgda.experiment.pools import split_training
from cgda.generators import new_generator
from cgda.pipeline.dvc.stage import Stage
from cgda.pipeline.guidance import hard_pool, load_generator, sampled, save_generator, train_generator


def pretrain(stage: Stage) -> None:
    settings = stage.config.generator
    labelled = split_training(Pool.open(stage.input("crops") / "training"))["d_l"]
    model = new_generator(settings, labelled.spec)
    train_generator(stage, "pretrain", model, labelled, settings.pretrain_steps, settings)
    save_generator(model, settings, stage.out)


def finetune(stage: Stage) -> None:
    settings, hard, model = stage.config.generator, hard_pool(stage), load_generator(stage.input("pretrain"))
    if hard and model:
        train_generator(stage, "finetune", model, hard, settings.finetune_steps, settings)
        save_generator(model, settings, stage.out)


def synthetic(stage: Stage) -> None:
    sources = {"synthetic": "finetune"} | ({"unguided": "pretrain"} if stage.plan["unguided"] else {})
    for name, source in sources.items():
        if (pool := sampled(stage, source, stage.config.synthetic.k)) is not None:
            pool.save(stage.out / name)
