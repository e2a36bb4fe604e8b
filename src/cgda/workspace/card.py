"""Settings that fit the GPU that `cgda init` finds."""

from collections.abc import Collection

from cgda.config.profiles import Changes
from cgda.config.schema import Config
from cgda.errors import CgdaError
from cgda.training import driver

GIB = 2**30
RESERVED = 1.25 * GIB  # CUDA's context, its libraries' workspaces, and a desktop
USABLE = 0.85  # of the rest; the resident pools take up to a sixteenth of the card, and the allocator leaves gaps
SMALLEST_BATCH = 2


def fitted_to_card(config: Config, chosen: Collection[str] = ()) -> tuple[Changes, list[str]]:
    """The changes that make each training fit the card, and a sentence for each. The `chosen` keys stay as they are.

    A batch is halved until it fits. The steps grow to see as many images, and the learning rate falls to match.
    """
    if config.device == "cpu" or driver.cuda_version() is None:  # without loading torch
        return {}, []
    import torch

    from cgda.training.devices import gpu_fault, has_bf16
    from cgda.workspace.footprints import FOOTPRINTS

    device = torch.device("cuda" if config.device == "auto" else config.device)
    if gpu_fault(device):  # the run says why
        return {}, []
    memory = torch.cuda.get_device_properties(device).total_memory
    room, changes, sentences = USABLE * (memory - RESERVED), Changes(), []
    for name, measure in FOOTPRINTS.items():
        settings = getattr(config, name)
        try:
            need = measure(config, has_bf16(device))
        except (CgdaError, RuntimeError):  # a wrong name, which the run explains, or a network that reads its values
            continue
        if need is None or need(settings.batch) <= room:
            continue
        lack = (
            f"At {name}.batch={settings.batch}, training needs about {need(settings.batch) / GIB:.0f} GiB, "
            f"too much for this card's {memory / GIB:.0f}"
        )
        batch = settings.batch
        while batch // 2 >= SMALLEST_BATCH and need(batch) > room:
            batch //= 2
        if need(batch) > room:
            sentences.append(f"{lack}, and no batch fits. Choose a smaller network or size.")
        elif f"{name}.batch" in chosen:
            sentences.append(f"{lack}. A batch of {batch} would fit.")
        else:
            share, power = batch / settings.batch, 0.5 if getattr(settings, "optimiser", "adamw") == "adamw" else 1
            scaled = {"batch": batch, "steps": round(settings.steps / share), "lr": settings.lr * share**power}
            scaled["lr"] = float(f"{scaled['lr']:.3g}")
            own = {f"{name}.{key}": value for key, value in scaled.items() if f"{name}.{key}" not in chosen}
            changes |= own
            sentences.append(f"{lack}, so params.yaml has {', '.join(f'{key}={own[key]}' for key in own)}.")
    return changes, sentences
