"""Weights as safetensors, and a guard for building the network that a stored description asks for."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from safetensors.torch import save
from torch import Tensor, nn
from torch.nn.modules.module import register_module_parameter_registration_hook

DISCARDED_PARAMETERS = 10_000_000  # some backbones build a head or a stem that is then replaced


def weights_as_bytes(module: nn.Module) -> bytes:
    return save({name: tensor.cpu().contiguous() for name, tensor in module.state_dict().items()})


@contextmanager
def no_larger_than(weights: Mapping[str, Tensor]) -> Iterator[None]:
    """Stop a description from filling the memory with a network that its weights could never fit."""
    allowed = DISCARDED_PARAMETERS + sum(tensor.numel() for tensor in weights.values())

    def count(_module: nn.Module, _name: str, parameter: nn.Parameter) -> None:
        nonlocal allowed
        allowed -= parameter.numel()
        if allowed < 0:
            raise RuntimeError("it describes a far larger network than the weights hold")

    with register_module_parameter_registration_hook(count):
        yield
