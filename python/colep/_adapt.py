"""Fine-tuning a copy of the caller's module under noise."""

import math
import numbers
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from . import _inputs
from ._command import InputError, PathLike

if TYPE_CHECKING:
    from torch import Tensor, nn

Network = TypeVar("Network", bound="nn.Module")

SIGMA_PER_RADIUS = 0.8  # from 0.65 to 1 gives `quorum` smaller sets than the usual 2
FEWEST_INPUTS = 4


def adapt(
    model: Network,
    x: Any,
    y: Any = None,
    *,
    radius: float | Sequence[float] | None = None,
    sigma: float | None = None,
    out: PathLike | None = None,
    classes: Any = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    augment: "Callable[[Tensor], Tensor] | None" = None,
    seed: int = 0,
    progress: bool = True,
) -> Network:
    """Returns a copy of a torch.nn.Module, fine-tuned under the noise that suits `radius`.

    `x`, `y` and `classes` are as for `calibrate`, but must be other inputs than those that will
    calibrate. Without labels, the copy learns the model's own answers to the clean inputs.
    It remembers its σ and its training inputs, so that `calibrate` uses the one and refuses the
    others. `out` also writes it as an ONNX file. After an interruption, the same call resumes.
    """
    torch = sys.modules.get("torch")
    if not (torch and isinstance(model, torch.nn.Module)):
        raise InputError(
            f"model is a {type(model).__name__}: only a torch.nn.Module can be adapted"
        )
    from .training.adaptation import Settings, fine_tune

    if sigma is None:
        if radius is None:
            raise InputError("give radius, the ℓ2 size of the attacks to withstand, or sigma")
        largest = max(np.ravel(radius).tolist(), default=None)
        sigma = float(f"{SIGMA_PER_RADIUS * positive('radius', largest):.6g}")
    settings = Settings(
        sigma=positive("sigma", sigma),
        epochs=None if epochs is None else whole("epochs", epochs, 1),
        batch_size=None if batch_size is None else whole("batch_size", batch_size, 2),
        learning_rate=None if learning_rate is None else positive("learning_rate", learning_rate),
        seed=whole("seed", seed, 0),
    )
    file = None if out is None else Path(out).expanduser().absolute()
    if file and (file.suffix.lower() != ".onnx" or file.is_dir()):
        raise InputError(f"out is {out}, but must name a file that ends in .onnx")
    inputs = _inputs.read(x, y)
    if len(inputs.x) < FEWEST_INPUTS:
        raise InputError(f"x holds {len(inputs.x)} inputs, too few to learn from")
    return fine_tune(model, inputs, classes, augment, settings, file, progress)


def positive(name: str, value: Any) -> float:
    if not (isinstance(value, numbers.Real) and 0 < float(value) < math.inf):
        raise InputError(f"{name} must be a number above 0, not {value!r}")
    return float(value)


def whole(name: str, value: Any, least: int) -> int:
    if not (isinstance(value, numbers.Integral) and int(value) >= least):
        raise InputError(f"{name} must be a whole number, {least} or more, not {value!r}")
    return int(value)
