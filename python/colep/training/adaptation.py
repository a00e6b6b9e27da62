"""The course of colep.adapt: its defaults, its checkpoint and its result."""

import hashlib
import json
import math
import os
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from .. import _provenance
from .._arrays import Array, as_floats, as_numpy, spread
from .._classes import Classes, least_count
from .._command import InputError
from .._inputs import Inputs
from .._models import private_copy
from .._progress import meter
from .learner import Examples, Learner, Outputs
from .loop import Diverged, Schedule, Trainer, seed
from .rate import choose_rate

Network = TypeVar("Network", bound=nn.Module)

BATCH_SIZE, LARGE_INPUT, LARGE_INPUT_BATCH_SIZE = 64, 1 << 16, 32
EPOCHS = 4
# A small set gets more epochs, up to so many steps, or so many input values read in all.
ENOUGH_STEPS, ENOUGH_VALUES = 600, 1 << 25
PROBE_INPUTS = 16


class Settings(NamedTuple):
    """What the caller asked for. None leaves the choice to the trainer."""

    sigma: float
    epochs: int | None
    batch_size: int | None
    learning_rate: float | None
    seed: int

    def schedule(self, x: Array) -> Schedule:
        """Its learning rate is 1, since the optimizer has one for each weight."""
        size = math.prod(x.shape[1:])
        usual = BATCH_SIZE if size < LARGE_INPUT else LARGE_INPUT_BATCH_SIZE
        one_epoch = Schedule(len(x), 1, self.batch_size or usual, 1.0, f"adapt {self.seed}")
        enough = min(ENOUGH_STEPS // one_epoch.batches, ENOUGH_VALUES // (len(x) * size))
        return one_epoch._replace(epochs=self.epochs or max(EPOCHS, enough))


def fine_tune(
    model: Network,
    inputs: Inputs,
    classes: Any,
    augment: Callable[[Tensor], Tensor] | None,
    settings: Settings,
    out: Path | None,
    progress: bool,
) -> Network:
    model = getattr(model, "_orig_mod", model)  # torch.compile's wrapper cannot be exported
    x, schedule = inputs.x, settings.schedule(inputs.x)
    device = next(model.parameters(), torch.empty(0)).device
    names = None if classes is None else Classes.of(classes)
    fingerprints = _provenance.possible_fingerprints(x)
    probe = torch.from_numpy(as_floats(x[spread(len(x), PROBE_INPUTS)]))
    with apart_from_caller(device):
        seed(schedule.stream, device)
        width = len(names.names) if names else least_count(inputs.y)
        learner = Learner(copy_of(model), width, probe, settings.sigma)
        if names and width != learner.classes:
            raise InputError(f"model gives {learner.classes} columns, but has {width} names")
        if out:  # what cannot be exported must show before the training, not after
            write_onnx(learner, probe, None, {})
        if inputs.y is None:
            targets = clean_answers(learner, x, schedule.batch_size, progress)
        else:
            targets = torch.from_numpy((names or Classes.of(learner.classes)).columns_of(inputs.y))
        examples = Examples(learner, x, targets, augment)

        recipe = describe(examples, fingerprints, settings)
        learner.speed_up(probe)
        trainer = prepare(examples, schedule, settings, recipe, out, progress)
        run(trainer, settings.sigma, progress)
        seed(f"{schedule.stream} norms", device)
        examples.refit_norms(schedule.batch_size)

        # A second copy keeps the caller's float types and frozen weights.
        adapted = copy_of(model)
        adapted.load_state_dict(learner.network.module.state_dict())
        Outputs(adapted, width).eval()
        seen = np.union1d(_provenance.trained_on(model), fingerprints)
        vars(adapted)[_provenance.ATTRIBUTE] = record = _provenance.metadata(settings.sigma, seen)
        if out:
            trainer.save()
            write_onnx(learner, probe, out, record)
    if trainer.checkpoint:
        trainer.checkpoint.unlink(missing_ok=True)
    return adapted


@contextmanager
def apart_from_caller(device: torch.device) -> Iterator[None]:
    """Neither depend on the caller's modes, nor disturb the caller's random numbers."""
    kind = "cuda" if device.type == "cpu" else device.type
    count = 0 if device.type == "cpu" else torch.get_device_module(device).device_count()
    with (
        torch.random.fork_rng(range(count), device_type=kind),
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast(device.type, enabled=False),
    ):
        yield


def copy_of(model: Network) -> Network:
    with torch.no_grad():  # or a TorchScript copy's gradients would flow to the original
        copy = private_copy(model)
    if copy is model:
        raise InputError("copy.deepcopy fails on model, so adapting it would change yours")
    return copy


def clean_answers(learner: Learner, x: Array, batch_size: int, progress: bool) -> Tensor:
    answers = []
    with torch.no_grad(), meter("labelling", "inputs", len(x), progress) as advance:
        # Equal parts, so that none is a lone input, which some modules squeeze.
        for rows in np.array_split(np.arange(len(x)), max(1, len(x) // batch_size)):
            batch = torch.from_numpy(as_floats(x[rows])).to(learner.device)
            answers.append(learner.logits(batch).softmax(1).cpu())
            advance(len(rows))
    return torch.cat(answers)


def describe(examples: Examples, fingerprints: Array, settings: Settings) -> str:
    """Hash all that shapes the result. One loss stands for the module's code and `augment`."""
    with torch.no_grad():
        loss, _ = examples.lesson(torch.from_numpy(spread(len(examples), PROBE_INPUTS)))
    # Another machine rounds otherwise, so leave out the loss's last digits and the model's answers.
    sha256 = hashlib.sha256(f"{settings} {loss:.3g}".encode())
    labels = [examples.targets] if examples.targets.ndim == 1 else []
    for values in fingerprints, *labels, *examples.learner.weights:
        sha256.update(as_numpy(values).tobytes())
    return sha256.hexdigest()[:16]


def prepare(
    examples: Examples,
    schedule: Schedule,
    settings: Settings,
    recipe: str,
    out: Path | None,
    progress: bool,
) -> Trainer:
    """Return a trainer that is at the start, or where the same call was interrupted."""
    learner, checkpoint = examples.learner, place_checkpoint(recipe, out)
    learner.network.train()
    begun = checkpoint is not None and checkpoint.exists()  # which holds the rates too
    rate = settings.learning_rate or (0 if begun else choose_rate(examples, schedule, progress))
    optimizer = learner.new_optimizer(rate, relative=not settings.learning_rate)
    described = json.dumps({"settings": recipe})
    trainer = Trainer(learner.network, optimizer, examples.lesson, schedule, checkpoint, described)
    trainer.resume()
    return trainer


def place_checkpoint(recipe: str, out: Path | None) -> Path | None:
    """Beside the ONNX file, or else in the user's cache."""
    folder = out.parent if out else Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "colep")
    try:
        folder = folder.expanduser()
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except (OSError, RuntimeError) as error:  # the second if the user has no home
        if out:
            raise InputError(f"out cannot be written in {folder}: {error}") from error
        warnings.warn(f"adapt cannot write in {folder}, so it could not resume", stacklevel=5)
        return None
    return folder / f"{out.name if out else 'adapt'}.{recipe}.checkpoint"


def run(trainer: Trainer, sigma: float, progress: bool) -> None:
    schedule = trainer.schedule
    if progress:
        resumed = f", from step {trainer.done} of {schedule.steps}" if trainer.done else ""
        plan = f"{schedule.epochs} epochs of {schedule.inputs} inputs on {trainer.device}{resumed}"
        print(f"adapting to σ = {sigma:g}: {plan}", file=sys.stderr)
    try:
        size = schedule.inputs // schedule.batches
        left = size * (schedule.steps - trainer.done)
        with meter("adapting", "inputs", left, progress) as advance:
            trainer.run(lambda *_: advance(size))
    except Diverged as error:
        raise InputError(str(error)) from error
    except KeyboardInterrupt as interrupt:
        if trainer.checkpoint:
            interrupt.add_note(f"The same call carries on from {trainer.checkpoint}")
        raise


def write_onnx(learner: Learner, probe: Tensor, out: Path | None, record: dict[str, str]) -> None:
    """Without `out`, only find whether the module can be written."""
    try:
        from .export import convert, export
    except ModuleNotFoundError as error:
        raise InputError("out needs two more packages: pip install onnx onnxruntime") from error

    network = copy_of(learner.network.module)
    if not isinstance(network, torch.jit.ScriptModule):  # which cannot be traced from outside
        network = Outputs(network, learner.network.classes)
    try:
        if out:
            export(network, learner.noisy(probe[:3]), out, record)
        else:
            convert(network, learner.noisy(probe[:3]), record)
    except OSError:
        raise
    except Exception as error:  # ONNX Runtime's have no narrower base
        raise InputError(f"model cannot be written as ONNX (leave out `out`): {error}") from error
