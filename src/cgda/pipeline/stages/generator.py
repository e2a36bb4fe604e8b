"""The generator: pretrained on D_L, fine-tuned on the hard set, and sampled."""

from cgda import algorithm
from cgda.data.pools import Pool
from cgda.experiment.pools import split_training
from cgda.pipeline.dvc.stage import Stage
from cgda.pipeline.guidance import StageTrainer, hard_pool, load_generator, sampled, save_generator


def pretrain(stage: Stage) -> None:
    settings, pools = stage.config.generator, split_training(Pool.open(stage.input("crops", "training")))
    save_generator(algorithm.pretrain(pools, settings, StageTrainer(stage)), settings, stage.out)


def finetune(stage: Stage) -> None:
    settings, hard, pretrained = stage.config.generator, hard_pool(stage), load_generator(stage.input("pretrain"))
    if hard and pretrained:
        save_generator(algorithm.finetune(pretrained, hard, settings, StageTrainer(stage)), settings, stage.out)


def synthetic(stage: Stage) -> None:
    if (pool := sampled(stage, "finetune", stage.config.synthetic.k)) is not None:
        pool.save(stage.out / "synthetic")
