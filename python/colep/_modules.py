"""A PyTorch module as a model."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from ._arrays import Array, Floats
from ._command import InputError
from ._models import Model, hash_arrays, members


class Module(Model):
    """It runs where its weights are. Its form is the float type that it takes."""

    def __init__(self, given: torch.nn.Module, name: str) -> None:
        if in_training_mode(given):
            raise InputError(f"{name} is in training mode: call its eval() first")
        super().__init__(given, name)
        weights = self.weights()
        self.place = weights[0].device if weights else torch.device("cpu")
        self.device = self.place.type
        types = [weight.dtype for weight in weights if weight.is_floating_point()]
        self.types = {str(dtype): dtype for dtype in [*types[:1], torch.float32, *types]}
        self.rounding = max(torch.finfo(dtype).eps for dtype in self.types.values())

    def weights(self) -> list[torch.Tensor]:
        return [*self.function.parameters(), *self.function.buffers()]

    def forms(self, usual: str) -> list[str]:
        return list(self.types)

    def engine(self) -> str:
        return f"{self.device} in {self.form}"

    def hashes(self) -> dict[str, str]:
        weights = self.weights()
        known = set(map(id, weights))
        # A quantised layer's weights are neither parameters nor buffers.
        state = tensors_in(self.function.state_dict(keep_vars=True))
        others = (tensor for tensor in state if id(tensor) not in known)
        return {"weights": hash_arrays(iter(weights)), "state": hash_arrays(others)}

    def as_argument(self, batch: Array) -> torch.Tensor:
        return torch.as_tensor(batch).to(self.place, self.types[self.form], copy=True)

    def noisy(
        self, inputs: Floats, rows: Array, sigma: float, seed: np.random.SeedSequence, tail: Floats
    ) -> Array:
        if self.device == "cpu":  # where PyTorch's generator would keep only 32 bits of the seed
            return super().noisy(inputs, rows, sigma, seed, tail)
        clean = torch.from_numpy(inputs).to(self.place)[torch.from_numpy(rows)]
        source = torch.Generator(self.place).manual_seed(int(seed.generate_state(1, np.uint64)[0]))
        noise = torch.randn(clean.shape, generator=source, dtype=torch.float32, device=self.place)
        return torch.cat([clean.add_(noise, alpha=sigma), torch.from_numpy(tail).to(self.place)])


def in_training_mode(module: torch.nn.Module) -> bool:
    if "eval" in vars(module):  # torch.export has fixed its mode, and left the flags meaningless
        return False
    return getattr(module, "training", False) or any(map(in_training_mode, module.children()))


def tensors_in(state: Any) -> Iterator[torch.Tensor]:
    if isinstance(state, torch.Tensor):
        yield state
    for member in members(state):
        yield from tensors_in(member)
