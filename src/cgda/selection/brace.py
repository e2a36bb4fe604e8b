"""A BRACE-style utility, after the idea of Wickramanayake et al. (2021). The formula is ours.

A sample x of class c, whose likeliest other class is r, has

    utility(x) = cos(f(x), mean f of class c) · p(r | x) · cos(g(x), mean g of the errors from c to r)

where f is the feature vector and g the last convolution's output, pooled under Grad-CAM's map for r.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cosine_similarity

from cgda.data.pools import Pool
from cgda.training.backbones import Network
from cgda.training.encoders import Ensemble
from cgda.training.inference import device_of


def brace_utility(network: Network | Ensemble, pool: Pool) -> np.ndarray:
    device, labels = device_of(network), torch.from_numpy(pool.labels)
    parts = [
        _explain(network, torch.from_numpy(images).to(device), batch_labels.to(device))
        for images, batch_labels in zip(pool.batches(64), labels.split(64), strict=True)
    ]
    features, regions, probabilities, rivals = (torch.cat(column).cpu() for column in zip(*parts, strict=True))
    errors = probabilities.argmax(1) != labels
    typical = _likeness(features, labels, torch.ones_like(errors))
    confusing = _likeness(regions, labels * probabilities.shape[1] + rivals, errors)
    return (typical * probabilities.gather(1, rivals[:, None])[:, 0] * confusing).numpy()


def _explain(network: Network | Ensemble, crops: Tensor, labels: Tensor) -> tuple[Tensor, ...]:
    """Features, Grad-CAM region features, probabilities and rival class of each crop."""
    outputs: list[Tensor] = []

    def keep(layer: nn.Module, inputs: tuple[Tensor], maps: Tensor) -> Tensor:
        outputs.append(maps.detach().requires_grad_())
        return outputs[-1].clone()

    last = [layer for layer in network.modules() if isinstance(layer, nn.Conv2d)][-1]
    with last.register_forward_hook(keep), torch.enable_grad():
        features = network.features(crops / 255)
        logits = network.head(features)
        rivals = logits.scatter(1, labels[:, None], -torch.inf).argmax(1)
        (gradients,) = torch.autograd.grad(logits.gather(1, rivals[:, None]).sum(), outputs[-1])
    maps = outputs[-1].detach()
    heat = (gradients.mean((2, 3), keepdim=True) * maps).sum(1, keepdim=True).relu()
    return features.detach(), (heat * maps).sum((2, 3)), logits.detach().softmax(1), rivals


def _likeness(vectors: Tensor, groups: Tensor, counted: Tensor) -> Tensor:
    """Cosine of each vector to the mean of its group's counted members; 0 if there are none."""
    names, members = groups.unique(return_inverse=True)
    sums = vectors.new_zeros(len(names), vectors.shape[1]).index_add(0, members[counted], vectors[counted])
    return cosine_similarity(vectors, sums[members]).clamp(min=0)
