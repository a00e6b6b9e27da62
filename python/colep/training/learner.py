"""Any module, made ready to learn under noise."""

import contextlib
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.modules.batchnorm import _BatchNorm

from .._arrays import Array, as_floats
from .._command import InputError
from .._outputs import arrays_in, logits_in
from .._provenance import channels_first
from .muon import Muon
from .noise import suits_bfloat16, with_noise

LOWEST_LOGIT = -1e4  # stands for a masked class's −∞
# The least scales of a step: for a matrix that is all zeros, and for any vector.
EMPTY_MATRIX_SCALE, VECTOR_SCALE = 0.02, 0.1
GRADIENT_NORM = 1.0
NORM_BATCHES = 16


class Outputs(nn.Module):
    """A module as a function to one float32 matrix. `classes` is a guess, or 0 for none."""

    def __init__(self, module: nn.Module, classes: int) -> None:
        super().__init__()
        self.module, self.classes = module, classes
        self.dtype = next(w.dtype for w in module.parameters() if w.is_floating_point())

    def forward(self, inputs: Tensor) -> Tensor:
        # Only a change adds to the traced graph, in which a final softmax must stay final.
        output = self.module(inputs if inputs.dtype == self.dtype else inputs.to(self.dtype))
        if not (isinstance(output, Tensor) and output.ndim == 2):
            if not self.classes and len({each.shape for each in arrays_in(output)}) > 1:
                raise InputError("model has several outputs: give classes, which tells the logits")
            output = logits_in(output, len(inputs), self.classes)
        return output if output.dtype == torch.float32 else output.float()

    def train(self, mode: bool = True) -> "Outputs":
        """Keep the function that will be certified: no dropout, and no auxiliary outputs."""
        if "eval" not in vars(self.module):  # torch.export has fixed its mode
            self.module.eval()
        for layer in self.module.modules():
            # cuDNN differentiates recurrent layers in training mode only.
            if hasattr(layer, "running_mean") or isinstance(layer, nn.RNNBase):
                layer.training = mode
        self.training = mode
        return self


class Learner:
    """Trains the module that it is given, in place. `probe` is a batch of clean inputs."""

    def __init__(self, module: nn.Module, classes: int, probe: Tensor, sigma: float) -> None:
        self.weights = release_weights(module)
        self.device, self.sigma = self.weights[0].device, sigma
        self.network = Outputs(module, classes).eval()
        self.layout, self.in_bfloat16 = torch.contiguous_format, False
        probe = probe.to(self.device)
        try:
            outputs = self.network(self.noisy(probe))
        except InputError:
            raise
        except (RuntimeError, ValueError, TypeError, AssertionError) as error:
            shape = tuple(probe.shape)
            raise InputError(
                f"model cannot take a batch of x, of shape {shape}: {error}"
            ) from error
        if not (outputs < math.inf).all():
            raise InputError("model gives NaN or an infinity")
        if not outputs.requires_grad:
            raise InputError("model's output has no gradient, so it cannot learn")
        self.classes = max(2, outputs.shape[1])
        self.gives_probabilities = are_probabilities(outputs)

    def noisy(self, inputs: Tensor) -> Tensor:
        return with_noise(inputs, self.sigma)

    def logits(self, inputs: Tensor) -> Tensor:
        # Within an outer autocast, even one that is off, cached weights would outlive each step.
        with torch.autocast(
            self.device.type, torch.bfloat16, enabled=self.in_bfloat16, cache_enabled=False
        ):
            outputs = self.network(inputs.contiguous(memory_format=self.layout))
        if outputs.shape[1] == 1:  # that of the second of two classes
            first = 1 - outputs if self.gives_probabilities else torch.zeros_like(outputs)
            outputs = torch.hstack([first, outputs])
        if self.gives_probabilities:
            outputs = outputs.clamp(min=torch.finfo().tiny).log()
        return outputs.clamp(min=LOWEST_LOGIT)

    def speed_up(self, probe: Tensor) -> None:
        """Give images the quicker layout and precision, if the module's code can take them."""
        probe = probe[:2].to(self.device)
        if channels_first(tuple(probe.shape)):
            self.layout = torch.channels_last
            if not self.runs(probe):  # as when it calls view
                self.layout = torch.contiguous_format
        largest = float(probe.abs().max())
        self.in_bfloat16 = probe.ndim >= 4 and suits_bfloat16(self.device, self.sigma, largest)
        self.in_bfloat16 = self.in_bfloat16 and self.runs(probe)

    def runs(self, inputs: Tensor) -> bool:
        with contextlib.suppress(RuntimeError, TypeError):
            self.logits(inputs.clone()).sum().backward()
            return True
        return False

    def new_optimizer(self, rate: float, relative: bool) -> torch.optim.Optimizer:
        """With `relative`, each weight's rate is that share of its own size."""
        groups = [
            {"params": [weight], "scale": rate * (size_of(weight) if relative else 1)}
            for weight in self.weights
        ]
        optimizer = Muon(groups, weight_decay=0)
        optimizer.register_step_pre_hook(self.clip_gradient)
        return optimizer

    def clip_gradient(self, *_: Any) -> None:
        nn.utils.clip_grad_norm_(self.weights, GRADIENT_NORM)


class Examples:
    """Inputs, each with a class number or with a probability for each class."""

    def __init__(
        self,
        learner: Learner,
        x: Array,
        targets: Tensor,
        augment: Callable[[Tensor], Tensor] | None,
    ) -> None:
        self.learner, self.x, self.targets, self.augment = learner, x, targets, augment

    def __len__(self) -> int:
        return len(self.targets)

    def noisy(self, rows: Tensor) -> Tensor:
        inputs = torch.from_numpy(as_floats(self.x[rows.numpy()])).to(self.learner.device)
        return self.learner.noisy(self.augment(inputs) if self.augment else inputs)

    def refit_norms(self, batch_size: int) -> None:
        """Running statistics lag behind the weights, and may still be those of clean inputs."""
        network, order = self.learner.network, torch.randperm(len(self))
        norms = [layer for layer in network.modules() if isinstance(layer, _BatchNorm)]
        rows = order[torch.arange(NORM_BATCHES * batch_size) % len(order)]
        # PyTorch's update_bn would also wipe the statistics of norms that never update them.
        for count, batch in enumerate(rows.split(batch_size) if norms else [], 1):
            for norm in norms:
                norm.momentum = 1 / count  # the mean over these batches alone
            with torch.no_grad():
                network(self.noisy(batch))

    def lesson(self, rows: Tensor, _progress: float = 0) -> tuple[Tensor, Tensor]:
        logits = self.learner.logits(self.noisy(rows))
        targets = self.targets[rows].to(logits.device)
        labels = targets.argmax(1) if targets.ndim == 2 else targets
        accuracy = (logits.argmax(1) == labels).float().mean()
        return functional.cross_entropy(logits, targets), accuracy


def release_weights(module: nn.Module) -> list[nn.Parameter]:
    """Return the weights to train. Frozen layers thaw, since noise changes what all of them see.

    Other frozen parameters, such as a normalisation's constants, stay as they are.
    """
    if {w.dtype for w in module.parameters()} & {torch.float16, torch.bfloat16}:
        module.float()  # small steps would be lost in rounding
    for name, weight in module.named_parameters():
        if weight.is_floating_point() and ("weight" in name or "bias" in name):
            weight.requires_grad_()
    weights = [weight for weight in module.parameters() if weight.requires_grad]
    if not weights:
        raise InputError("model has no weights to train")
    return weights


def are_probabilities(outputs: Tensor) -> bool:
    """Range alone cannot tell, since a barely trained network's logits may lie in [0, 1] too."""
    if not ((outputs >= 0) & (outputs <= 1)).all():
        return False
    step = outputs.grad_fn
    while step and len(step.next_functions) == 1:
        if step.name().startswith(("Sigmoid", "Softmax")):
            return True
        step = step.next_functions[0][0]
    return outputs.shape[1] > 1 and bool(((outputs.sum(1) - 1).abs() < 1e-3).all())


def size_of(weight: Tensor) -> float:
    root_mean_square = float(weight.detach().square().mean().sqrt())
    if weight.ndim < 2:
        return max(root_mean_square, VECTOR_SCALE)
    return root_mean_square or EMPTY_MATRIX_SCALE
