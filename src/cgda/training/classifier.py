"""A trained model, complete in itself: weights, classes and preprocessing."""

from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
import torch
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor, nn

from cgda.data import limits
from cgda.data.crops import cut
from cgda.data.files import check_size
from cgda.data.pools import CropSpec, Pool
from cgda.errors import CgdaError
from cgda.storage import read_versioned, write_versioned
from cgda.training.backbones import Network
from cgda.training.encoders import Encoder, EncoderSpec, Ensemble
from cgda.training.inference import pool_logits, view_logits
from cgda.training.weights import no_larger_than


class Description(BaseModel):
    """With `encoders` the network is an ensemble of them, and `backbone` only names it."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    backbone: str
    crops: CropSpec
    views: Literal[1, 2, 8]
    temperature: Annotated[float, Field(gt=0)]
    encoders: Annotated[tuple[EncoderSpec, ...], Field(max_length=16)] = ()

    def network(self) -> Network | Ensemble:
        if self.encoders:
            return Ensemble([Encoder(spec) for spec in self.encoders], len(self.crops.classes))
        return Network(self.backbone, self.crops)


class Classifier(nn.Module):
    def __init__(self, description: Description, network: Network | Ensemble) -> None:
        super().__init__()
        self.description, self.network = description, network
        self.eval().requires_grad_(False)

    @property
    def classes(self) -> tuple[str, ...]:
        return self.description.crops.classes

    def forward(self, image: Tensor, boxes: Tensor) -> Tensor:
        """Class probabilities of the N×4 boxes of a raw H×W×C image."""
        return self.classify(cut(image, boxes, self.description.crops))

    def classify(self, crops: Tensor) -> Tensor:
        """Calibrated class probabilities of 8-bit crops."""
        return (view_logits(self.network, crops, self.description.views) / self.description.temperature).softmax(1)

    def features(self, crops: Tensor) -> Tensor:
        """Of 8-bit crops, averaged over the views. The head is linear, so `from_features` agrees with `classify`."""
        return view_logits(self.network.features, crops, self.description.views)

    def from_features(self, features: Tensor) -> Tensor:
        """Calibrated logits."""
        return self.network.head(features) / self.description.temperature

    def logits(self, pool: Pool, calibrated: bool = True) -> np.ndarray:
        logits = pool_logits(self.network, pool, self.description.views)
        return logits / self.description.temperature if calibrated else logits

    def save(self, folder: Path) -> None:
        if self.description.encoders:
            write_versioned(folder / "model.json", self.description.model_dump(), version=2)
        else:  # which the first release can read too
            write_versioned(folder / "model.json", self.description.model_dump(exclude={"encoders"}))
        weights = {name: tensor.cpu().contiguous() for name, tensor in self.network.state_dict().items()}
        (folder / "weights.safetensors").write_bytes(save({name: _narrowed(each) for name, each in weights.items()}))

    @classmethod
    def load(cls, folder: Path, device: torch.device | str = "cpu") -> Self:
        if not (folder / "model.json").is_file():
            note = folder / "NOT_DELIVERED.txt"
            reason = note.read_text(encoding="utf-8") if note.is_file() else "Give a folder such as models/main."
            raise CgdaError(f"{folder} holds no model.json. {reason}")
        try:
            check_size(folder / "model.json", limits.DESCRIPTION_BYTES)
            description = Description.model_validate(read_versioned(folder / "model.json"))
            weights = load_file(folder / "weights.safetensors")
            with no_larger_than(weights), torch.random.fork_rng(devices=[]):
                network = description.network()
            network.load_state_dict(weights)
        except (ValidationError, SafetensorError, RuntimeError, OSError) as error:
            cause = " ".join(str(error).split())[:300]
            raise CgdaError(f"{folder} is not a whole cgda model ({cause}). Copy the folder again.") from None
        return cls(description, network).to(device)


def _narrowed(tensor: Tensor) -> Tensor:
    """A matrix in half precision, where that loses nothing."""
    return tensor.half() if tensor.dim() > 1 and torch.equal(tensor.half().float(), tensor) else tensor
