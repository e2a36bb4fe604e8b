"""semilearn 0.3.2's own algorithms, loaders and hooks, a step at a time, on cgda's network.

It is no dependency of cgda: pip install --no-deps --target FOLDER semilearn==0.3.2 progress
"""

import sys
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

import timm  # noqa: F401  (before the stand-ins, which it must not see)
import torch
from plain import PlainNetwork, average_rate, view

# semilearn imports these, and training on images calls none.
UNUSED = ("aim", "wandb", "transformers", "torchaudio", "skimage", "ruamel", "torch.utils.tensorboard")


class StandIn(ModuleType):
    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        return type(name, (), {})


class StandIns(MetaPathFinder, Loader):
    def find_spec(self, name, path=None, target=None):
        unused = any(name == package or name.startswith(f"{package}.") for package in UNUSED)
        return ModuleSpec(name, self, is_package=True) if unused else None

    def create_module(self, spec):
        return StandIn(spec.name)

    def exec_module(self, module):
        pass


def import_semilearn(folder):
    sys.path.append(str(folder))
    sys.meta_path.insert(0, StandIns())
    try:
        import semilearn
    finally:
        del sys.meta_path[0]
        for name in [name for name, module in sys.modules.items() if isinstance(module, StandIn)]:
            del sys.modules[name]
    return semilearn


class Wrapped(torch.nn.Module):
    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, images):
        logits = self.network(images)
        return {"logits": logits, "feat": logits}


def semilearn_loop(job, device, workers, folder):
    """A function that takes a step, and the averaged network."""
    training, classes = job.training, len(job.labelled.spec.classes)
    settings = {"algorithm": job.method, "net": training.backbone, "num_train_iter": training.steps}
    settings |= {"batch_size": training.batch, "lr": training.lr, "weight_decay": training.weight_decay}
    settings |= {"ema_m": 1 - average_rate(job), "ulb_loss_ratio": classes if job.method == "mixmatch" else 1}
    pools = job.labelled, job.unlabelled
    step, algorithm = semilearn_steps(settings, lambda: PlainNetwork(job), pools, device, workers, folder)
    return step, algorithm.ema_model.network


def semilearn_steps(settings, new_network, pools, device, workers, folder):
    """A function that takes a step on the labelled and unlabelled pools, and semilearn's algorithm."""
    semilearn = import_semilearn(folder)
    from semilearn.datasets.augmentation import RandAugment

    torch.Tensor.cuda = torch.nn.Module.cuda = lambda self, *_, **__: self.to(device)  # it calls .cuda() throughout
    labelled, bare = pools
    size, classes = labelled.spec.size, len(labelled.spec.classes)
    settings = settings | {"dataset": "custom", "num_classes": classes, "img_size": size, "epoch": 1, "uratio": 1}
    settings |= {"unsup_warm_up": 0.4, "amp": False, "gpu": 0, "distributed": False}
    settings |= {"ulb_dest_len": len(bare), "lb_dest_len": len(labelled)}
    config = semilearn.get_config(settings)
    algorithm = semilearn.get_algorithm(config, lambda **_: Wrapped(new_network()), tb_log=None, logger=None)
    algorithm.model, algorithm.ema_model = algorithm.model.to(device), algorithm.ema_model.to(device).eval()
    for hook in ("TimerHook", "EvaluationHook", "CheckpointHook", "LoggingHook"):
        del algorithm.hooks_dict[hook]

    def loader(pool, labels, **options):
        images = list(pool.images().repeat(3 // pool.spec.channels, 1).transpose(0, 2, 3, 1))
        data = semilearn.BasicDataset(config.algorithm, images, labels, classes, view(size), **options)
        return semilearn.get_data_loader(config, data, config.batch_size, num_workers=(workers + 1) // 2)

    unlabelled = loader(bare, None, is_ulb=True, strong_transform=view(size, RandAugment(3, 5)))
    batches = zip(loader(labelled, labelled.labels), unlabelled, strict=True)
    algorithm.model.train()
    algorithm.call_hook("before_run")

    def step():  # the body of its `train`
        first, second = next(batches)
        algorithm.call_hook("before_train_step")
        algorithm.out_dict, algorithm.log_dict = algorithm.train_step(**algorithm.process_batch(**first, **second))
        algorithm.call_hook("after_train_step")
        algorithm.it += 1

    return step, algorithm
