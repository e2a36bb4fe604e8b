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
    semilearn = import_semilearn(folder)
    from semilearn.datasets.augmentation import RandAugment

    torch.Tensor.cuda = torch.nn.Module.cuda = lambda self, *_, **__: self.to(device)  # it calls .cuda() throughout
    training, size, classes = job.training, job.labelled.spec.size, len(job.labelled.spec.classes)
    settings = {"algorithm": job.method, "net": training.backbone, "dataset": "custom", "num_classes": classes}
    settings |= {"img_size": size, "epoch": 1, "num_train_iter": training.steps, "batch_size": training.batch}
    settings |= {"uratio": 1, "lr": training.lr, "weight_decay": training.weight_decay, "ema_m": 1 - average_rate(job)}
    settings |= {"ulb_loss_ratio": classes if job.method == "mixmatch" else 1, "unsup_warm_up": 0.4, "amp": False}
    settings |= {"gpu": 0, "distributed": False, "ulb_dest_len": len(job.unlabelled), "lb_dest_len": len(job.labelled)}
    config = semilearn.get_config(settings)
    algorithm = semilearn.get_algorithm(config, lambda **_: Wrapped(PlainNetwork(job)), tb_log=None, logger=None)
    algorithm.model, algorithm.ema_model = algorithm.model.to(device), algorithm.ema_model.to(device).eval()
    for hook in ("TimerHook", "EvaluationHook", "CheckpointHook", "LoggingHook"):
        del algorithm.hooks_dict[hook]

    def loader(pool, labels, **options):
        images = list(pool.images().transpose(0, 2, 3, 1))
        data = semilearn.BasicDataset(job.method, images, labels, classes, view(size), **options)
        return semilearn.get_data_loader(config, data, training.batch, num_workers=(workers + 1) // 2)

    unlabelled = loader(job.unlabelled, None, is_ulb=True, strong_transform=view(size, RandAugment(3, 5)))
    batches = zip(loader(job.labelled, job.labelled.labels), unlabelled, strict=True)
    algorithm.model.train()
    algorithm.call_hook("before_run")

    def step():  # the body of its `train`
        first, second = next(batches)
        algorithm.call_hook("before_train_step")
        algorithm.out_dict, algorithm.log_dict = algorithm.train_step(**algorithm.process_batch(**first, **second))
        algorithm.call_hook("after_train_step")
        algorithm.it += 1

    return step, algorithm.ema_model.network
