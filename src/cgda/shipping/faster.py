"""The same classifier in fewer operations, for prediction. It differs only by float32 rounding."""

import copy
from contextlib import suppress
from functools import cache

import torch
from torch import Tensor, nn
from torch.fx.experimental.optimization import fuse

from cgda.classifier import Classifier

# The matrices Bᵀ, G and Aᵀ by the side of a tile. 4 is F(4, 3) of Lavin and Gray (2016). 2 is for a map of one tile,
# whose outer inputs are all padding, which leaves Karatsuba's three products.
INPUT = {
    2: [[0, 1, 1, 0], [0, 0, 1, 0], [0, 1, 0, 0]],
    4: [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ],
}
KERNEL = {
    2: torch.tensor([[0.0, 1, 0], [0, -1, 1], [1, -1, 0]]),
    4: torch.tensor([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24,
}
OUTPUT = {
    2: [[1, 1, 0], [1, 0, 1]],
    4: [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]],
}
# Outside these limits the transforms cost more than they save.
FEWEST_CHANNELS, LONGEST_SIDE, FEWEST_IMAGES = 64, 16, 16


def for_prediction(classifier: Classifier, device: torch.device) -> Classifier:
    """A copy on the device, with batch norm folded into the convolutions and, on a CPU, Winograd's algorithm."""
    fast = copy.deepcopy(classifier)
    with suppress(Exception):  # tracing fails in many ways on backbones that branch on shapes; those stay unfolded
        fast.network.body = fuse(fast.network.body, inplace=True)
    if device.type == "cpu":
        for name, layer in list(fast.named_modules()):
            if type(layer) is nn.Conv2d and _is_plain_and_wide(layer):
                fast.set_submodule(name, Winograd(layer))
    return fast.requires_grad_(False).to(device)


class Winograd(nn.Module):
    """A 3×3 convolution in as few as a quarter of the multiplications, as matrix products over tiles of the map."""

    def __init__(self, direct: nn.Conv2d) -> None:
        super().__init__()
        self.direct = direct
        self.kernels: dict[int, Tensor] = {}

    def forward(self, maps: Tensor) -> Tensor:
        count, channels, side, width = maps.shape
        if side != width or side > LONGEST_SIDE or count < FEWEST_IMAGES:
            return self.direct(maps)
        tile = 2 if side <= 2 else 4
        points = len(INPUT[tile])
        rows_in, columns_in, rows_out, columns_out = _transforms(side, tile)
        spread = (rows_in @ maps.permute(2, 3, 0, 1).reshape(side, -1)).unflatten(1, (side, -1))
        spread = (columns_in @ spread).view(len(spread) // points, points**2, -1, channels)
        products = maps.new_empty(*spread.shape[:3], self.direct.out_channels)
        for row_of_tiles, out in zip(spread, products, strict=True):
            torch.bmm(row_of_tiles, self._kernel(tile), out=out)
        gathered = (columns_out @ products.view(len(rows_in), len(rows_in), -1)).flatten(1)
        result = (rows_out @ gathered).view(side, side, count, -1).permute(2, 3, 0, 1)
        result = result.contiguous(memory_format=torch.channels_last)
        return result if self.direct.bias is None else result.add_(self.direct.bias[:, None, None])

    def _kernel(self, tile: int) -> Tensor:
        if tile not in self.kernels:
            weights = self.direct.weight.permute(2, 3, 1, 0)
            spread = torch.kron(KERNEL[tile], KERNEL[tile]) @ weights.reshape(9, -1)
            self.kernels[tile] = spread.unflatten(1, weights.shape[2:])
        return self.kernels[tile]


@cache
def _transforms(side: int, tile: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Bᵀ and Aᵀ for every tile along a side at once, padding included.

    Rows are ordered by tile and columns by place in the tile, so that what shares a kernel lies together.
    """
    tiles, points = -(-side // tile), len(INPUT[tile])
    into, back = torch.zeros(tiles, points, tiles * tile + 2), torch.zeros(tiles * tile, tiles, points)
    for position, start in enumerate(range(0, side, tile)):
        into[position, :, start : start + tile + 2] = torch.tensor(INPUT[tile])
        back[start : start + tile, position] = torch.tensor(OUTPUT[tile])
    into, back = into[..., 1 : side + 1], back[:side]
    return into.flatten(0, 1), into.transpose(0, 1).flatten(0, 1), back.flatten(1), back.transpose(1, 2).flatten(1)


def _is_plain_and_wide(layer: nn.Conv2d) -> bool:
    form = (layer.kernel_size, layer.stride, layer.padding, layer.dilation, layer.groups, layer.padding_mode)
    wide = min(layer.in_channels, layer.out_channels) >= FEWEST_CHANNELS
    return wide and form == ((3, 3), (1, 1), (1, 1), (1, 1), 1, "zeros")
