"""Running PyTorch modules on noisy copies. Only this file imports PyTorch."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

from ._arrays import Array, Floats, as_floats
from ._command import InputError

# Outputs count as equal within these shares of the largest one. Other batch sizes and devices
# choose other kernels, some of which round to ten bits.
SAME_KERNELS, OTHER_KERNELS = 1e-4, 1e-2
ROUNDING_STEPS = 4
TRIAL_INPUTS = 4
# By default a batch is small enough for a CPU's caches, or large enough to keep a GPU busy.
CPU_BATCH_VALUES, GPU_BATCH_VALUES = 1 << 17, 1 << 21
SMALLEST_BATCH, LARGEST_BATCH = 16, 1024


class Module:
    """A caller's module, held to being one fixed function of one input."""

    def __init__(self, module: object, name: str, gives_classes: bool = False) -> None:
        if not isinstance(module, torch.nn.Module):
            raise InputError(f"{name} is a {type(module).__name__}, not a torch.nn.Module")
        self.module, self.name, self.gives_classes = module, name, gives_classes
        self.require_eval_mode()
        tensors = self.tensors()
        self.device = tensors[0].device if tensors else torch.device("cpu")
        self.dtype = next((t.dtype for t in tensors if t.is_floating_point()), torch.float32)
        self.engine = f"{self.device.type} in {self.dtype}"
        self.weights, self.edits = self.hash_weights(), self.count_edits()

    def tensors(self) -> list[torch.Tensor]:
        return [*self.module.parameters(), *self.module.buffers()]

    def hash_weights(self) -> str:
        sha256 = hashlib.sha256()
        for tensor in self.tensors():
            sha256.update(f"{tensor.dtype}{tuple(tensor.shape)}".encode())
            sha256.update(tensor.detach().to_dense().cpu().flatten().view(torch.uint8).numpy())
        return sha256.hexdigest()

    def count_edits(self) -> list[tuple[int, int]]:
        """Changes when PyTorch moves or writes a weight, and is far cheaper than the hash."""
        return [
            (0 if t.is_sparse else t.data_ptr(), 0 if t.is_inference() else t._version)
            for t in self.tensors()
        ]

    def require_eval_mode(self) -> None:
        if in_training_mode(self.module):
            raise InputError(f"{self.name} is in training mode: call its eval() first")

    def require_unchanged(self) -> None:
        self.require_eval_mode()
        if (edits := self.count_edits()) != self.edits:
            now = Module(self.module, self.name)
            if (now.weights, now.device) != (self.weights, self.device):
                raise InputError(f"{self.name} has been changed or moved since it was loaded")
            self.edits = edits

    def logits(self, inputs: torch.Tensor) -> Floats:
        # A copy, since the other modules must see these inputs even if this one writes to them.
        inputs = inputs.to(self.device, self.dtype, copy=True)
        with torch.no_grad(), torch.autocast(self.device.type, enabled=False):
            output = self.module(inputs)
        output = getattr(output, "logits", output)
        if not (
            isinstance(output, torch.Tensor)
            and output.ndim in (1, 2)
            and len(output) == len(inputs)
        ):
            given = tuple(output.shape) if torch.is_tensor(output) else type(output).__name__
            raise InputError(f"{self.name} gives {given} for {len(inputs)} inputs, not logits")
        logits = output.reshape(len(inputs), -1).to("cpu", torch.float32, copy=True).numpy()
        if not np.isfinite(logits).all():
            raise InputError(f"{self.name} gives NaN or an infinity, so nothing can be certified")
        if self.gives_classes and logits.shape[1] == 1:  # the softmax of 0 and z is sigmoid(z)
            return np.hstack([np.zeros_like(logits), logits])
        return logits

    def columns(self, x: Array) -> int:
        return self.logits(torch.from_numpy(as_floats(x[:TRIAL_INPUTS]))).shape[1]

    def usual_batch_size(self, x: Array) -> int:
        values = CPU_BATCH_VALUES if self.device.type == "cpu" else GPU_BATCH_VALUES
        fitting = min(max(values // math.prod(x.shape[1:]), SMALLEST_BATCH), LARGEST_BATCH)
        return 1 << (fitting.bit_length() - 1)  # a power of two

    def agree(self, a: Floats, b: Floats, share: float) -> bool:
        share = max(share, ROUNDING_STEPS * torch.finfo(self.dtype).eps)
        return a.shape == b.shape and bool(np.abs(a - b).max() <= share * np.abs(a).max())

    def require_independence(self, x: Array, sigma: float) -> None:
        """Refuses a module whose output for an input depends on anything but that input."""
        inputs = as_floats(x[np.linspace(0, len(x) - 1, TRIAL_INPUTS).astype(int).tolist()])
        noise = gaussian(np.random.SeedSequence(0), inputs.shape, torch.device("cpu"))
        noisy = torch.from_numpy(inputs) + sigma * noise
        together = self.logits(noisy)
        if not self.agree(together, self.logits(noisy), SAME_KERNELS):
            raise InputError(f"{self.name} gives different outputs for the same inputs")
        among_copies = np.stack([self.logits(torch.stack([one] * len(noisy)))[0] for one in noisy])
        in_pairs = np.concatenate([self.logits(pair) for pair in noisy.split(2)])
        if not (
            self.agree(together, among_copies, SAME_KERNELS)
            and self.agree(together, in_pairs, OTHER_KERNELS)
        ):
            raise InputError(
                f"the output of {self.name} for an input depends on the rest of its batch"
            )

    def identity(self, x: Array) -> dict[str, Any]:
        """What to keep in order to know the module again. It holds none of x."""
        some = as_floats(x[:TRIAL_INPUTS])
        probe = {"shape": some.shape[1:], "low": float(some.min()), "high": float(some.max())}
        outputs = self.answer(**probe).tolist()
        return {"weights": self.weights, "engine": self.engine, "probe": probe, "outputs": outputs}

    def answer(self, shape: Any, low: Any, high: Any) -> Floats:
        # RandomState is the generator whose stream NumPy promises to keep.
        inputs = np.random.RandomState(0).uniform(low, high, (2, *shape))
        return self.logits(torch.from_numpy(inputs.astype(np.float32)))

    def difference(self, identity: dict[str, Any]) -> str | None:
        """How the module differs from the identified one, leaving aside where it runs."""
        if self.weights != identity["weights"]:
            return f"the weights of {self.name} differ from those that were calibrated"
        outputs = np.array(identity["outputs"], np.float32)
        if not self.agree(outputs, self.answer(**identity["probe"]), OTHER_KERNELS):
            return f"{self.name} has the calibrated weights, but computes something else with them"
        return None


def in_training_mode(module: torch.nn.Module) -> bool:
    if "eval" in vars(module):  # torch.export has fixed its mode, and left the flags meaningless
        return False
    return getattr(module, "training", False) or any(map(in_training_mode, module.children()))


def gaussian(
    seed: np.random.SeedSequence, shape: tuple[int, ...], device: torch.device
) -> torch.Tensor:
    if device.type == "cpu":  # where PyTorch's generator would keep only 32 bits of the seed
        return torch.from_numpy(np.random.default_rng(seed).standard_normal(shape, np.float32))
    generator = torch.Generator(device).manual_seed(int(seed.generate_state(1, np.uint64)[0]))
    return torch.randn(shape, generator=generator, dtype=torch.float32, device=device)


def noisy_logits(
    modules: Sequence[Module],
    x: Array,
    sigma: float,
    draws: int,
    seed: int,
    batch_size: int,
    start: int = 0,
) -> Iterator[list[Floats]]:
    """Yields each module's logits, a batch at a time, for the passes from `start` on.

    Pass number p is draw p % draws of input p // draws. Every pass has noise of its own, which
    all the modules share.
    """
    device, total = modules[0].device, len(x) * draws
    for first in range(start, total, batch_size):
        of_input = np.arange(first, min(total, first + batch_size)) // draws
        inputs = torch.from_numpy(as_floats(x[of_input[0] : of_input[-1] + 1])).to(device)
        clean = inputs[torch.from_numpy(of_input - of_input[0])]
        noise = gaussian(np.random.SeedSequence(seed, spawn_key=(first,)), clean.shape, device)
        noisy = clean.add_(noise, alpha=sigma)
        yield [module.logits(noisy) for module in modules]
