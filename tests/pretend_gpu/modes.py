"""Torch's two hooks: one answers Python's questions about devices, and one watches each operation."""

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from pretend_gpu.card import CUDA, CudaGenerator, RealGenerator, is_cuda, on_gpu, tensors

# Their result, or its shape, is read back.
READ_BACK = {"_local_scalar_dense", "nonzero", "masked_select", "_unique2", "unique_dim", "equal", "bincount", "nms"}
INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}


class Places(TorchFunctionMode):
    def __init__(self, card):
        super().__init__()
        self.card = card

    def __torch_function__(self, function, types, arguments=(), options=None):
        card, options, name = self.card, dict(options or {}), getattr(function, "__name__", "")
        if name == "__get__":
            answers = {"device": CUDA, "is_cuda": True, "is_cpu": False}
            field = getattr(function.__self__, "__name__", "")
            return answers[field] if field in answers and on_gpu(arguments[0]) else function(*arguments)
        if name in ("to", "cpu", "cuda", "type_as"):
            return self._moved(name, *arguments, **options)
        there = any(map(on_gpu, tensors((arguments, options))))
        if there and name in ("numpy", "__array__"):
            raise TypeError("can't convert cuda:0 device type tensor to numpy. Use Tensor.cpu() first.")
        if there and name == "tolist":
            return self._copied(arguments[0], to_gpu=False).tolist()
        if there and name == "__deepcopy__":
            with card.set(checking=False):
                copy = function(*arguments)
            card.allocate([copy])
            return copy
        if options.get("device") is not None and name != "_parse_to":
            there = is_cuda(options["device"])
            options["device"] = "cpu" if there else options["device"]
        if name in ("tensor", "as_tensor", "new_tensor") and there:
            result = function(*arguments, **options)
            return result if on_gpu(result) else self._copied(result, to_gpu=True)
        for generator in (value for value in (*arguments, *options.values()) if isinstance(value, RealGenerator)):
            if there != isinstance(generator, CudaGenerator):
                raise RuntimeError("Expected the generator to be on the tensor's device")
            if card.capture:
                card.capture.register_generator_state(generator)
        with card.set(creating=there):
            return function(*arguments, **options)

    def _moved(self, name, tensor, *arguments, **options):
        named = [
            value for value in (*arguments, options.get("device")) if isinstance(value, str | torch.device | Tensor)
        ]
        place = named[0] if named else name if name in ("cpu", "cuda") else tensor
        to_gpu = on_gpu(place) if isinstance(place, Tensor) else is_cuda(place)
        if to_gpu != on_gpu(tensor):
            tensor = self._copied(tensor, to_gpu)
        if name in ("cpu", "cuda"):
            return tensor
        options = {key: "cpu" if is_cuda(value) else value for key, value in options.items()}
        return tensor.to(*("cpu" if is_cuda(value) else value for value in arguments), **options)

    def _copied(self, tensor, to_gpu):
        if not to_gpu:
            self.card.use([tensor])
        with self.card.set(checking=False):
            copy = tensor.clone()
        self.card.allocate([copy] if to_gpu else [])
        self.card.wait_for_host()
        return copy


class Kernels(TorchDispatchMode):
    def __init__(self, card):
        super().__init__()
        self.card = card

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        card, options, name = self.card, options or {}, operation.__name__.partition(".")[0]
        given = tensors((arguments, options))
        there = [tensor for tensor in given if on_gpu(tensor)]
        is_ours = there or (card.creating and not given)
        if not (card.checking and is_ours) or operation.namespace == "profiler":
            return operation(*arguments, **options)
        if torch.is_inference_mode_enabled() and operation._can_decompose():  # such as `to`, which may be no view
            with self:
                return operation.decompose(*arguments, **options)
        if operation.is_view or torch.Tag.inplace_view in operation.tags:
            return operation(*arguments, **options)
        if card.before_kernel:
            card.before_kernel(card, name)
        if card.stuck and not card.capture and torch.Tag.nondeterministic_seeded in operation.tags:
            raise RuntimeError("Offset increment outside graph capture encountered unexpectedly.")
        waits = _waits_for_host(name, arguments, given)
        if waits:
            card.wait_for_host()
        if card.capture:
            return card.capture.record(operation, arguments, options)
        result = operation(*arguments, **options)
        changed = tensors(arguments[0]) if operation._schema.is_mutable else []
        card.allocate(() if changed else tensors(result))
        card.use(there, list(filter(on_gpu, tensors(result) + changed)))
        if waits:
            card.stream.synchronize()
        return result


def _waits_for_host(name, arguments, given):
    """Raises if devices are mixed where CUDA does not allow it. A host's scalar is passed by value."""
    from_host = any(tensor.dim() and not on_gpu(tensor) for tensor in given)
    if name == "copy_":
        return not all(map(on_gpu, given))
    if name in INDEXING and on_gpu(arguments[0]):
        return from_host or any(index.dtype == torch.bool for index in tensors(arguments[1]))
    if from_host:
        raise RuntimeError(f"Expected all tensors to be on the same device, but {name} found cuda:0 and cpu")
    return name in READ_BACK
