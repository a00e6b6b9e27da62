"""Calibrating a model on arrays, by writing an experiment and running it."""

import tempfile
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _arrays
from ._arrays import Array
from ._command import InputError, PathLike, call, overrides
from ._predictor import Predictor, argument_name, by_concepts, check_batch_size, is_file, load
from ._run import run
from ._workspace import Workspace, write_json

if TYPE_CHECKING:
    from ._modules import Module
    from ._predictor import Concepts, Model

# One circuit's rules, each circuit's by its name, or the path of a knowledge file.
Rules = Sequence[str] | Mapping[str, Sequence[str]] | PathLike


def calibrate(
    model: "Model",
    x: Array,
    y: Array,
    *,
    sigma: float,
    radius: float | Sequence[float] | None = None,
    alpha: float | Sequence[float] = 0.1,
    draws: int = 256,
    out: PathLike | None = None,
    classes: Sequence[str] | int | None = None,
    concepts: "Concepts | None" = None,
    rules: Rules | None = None,
    method: str | None = None,
    query_draws: int | None = None,
    seed: int = 0,
    set: Mapping[str, Any] | None = None,
    resample: bool = False,
    batch_size: int | None = None,
    device: str | None = None,
    threads: int | None = None,
    progress: bool = True,
) -> Predictor:
    """Calibrates on all of x, and returns a predictor.

    Its sets hold the true label with probability 1 − alpha under any ℓ2 attack within `radius`,
    provided that x is exchangeable with future clean inputs and no model was fitted on it.

    `model` is the path of an ONNX file, or a torch.nn.Module from a batch to logits. `x` is in
    the shape that the model takes, and `y` has its class numbers. Noise of scale `sigma` is
    added to x, so any normalisation belongs inside the model. After an interruption, the same
    call resumes from `out`. docs/python.md describes the other arguments.
    """
    x = _arrays.as_batch(x)
    labels = _arrays.as_labels(y, len(x))
    if len(x) == 0:
        raise InputError("x holds no inputs")
    check_batch_size(batch_size)
    given = by_concepts(model, concepts)
    modules = as_modules(given)
    names = class_names(count_classes(model, modules, x) if classes is None else classes)
    for module, leaves in zip(modules, given, strict=False):
        columns, wanted = module.columns(x), len(leaves or names)
        if columns != wanted:
            raise InputError(f"{module.name} gives {columns} columns, but has {wanted} names")
    if labels.max() >= len(names):
        raise InputError(f"y holds the label {labels.max()}, but there are {len(names)} classes")

    scratch = tempfile.TemporaryDirectory(prefix="colep-")
    folder = Path(scratch.name if out is None else out).expanduser().absolute()
    workspace = Workspace(folder)
    default_method = "colep-quorum" if rules else "quorum"
    experiment = {
        "name": folder.name,
        "classes": names,
        "data": {"path": workspace.data},
        "split": {"calibration": "all"},
        "models": [
            describe_model(given_model, workspace.recording(index), leaves)
            for index, (leaves, given_model) in enumerate(given.items())
        ],
        "knowledge": describe_knowledge(rules),
        "smoothing": {"sigma": sigma, "draws": draws},
        "conformal": {
            "alpha": alpha,
            "radii": radius,
            "methods": [{"name": method or default_method, "query_draws": query_draws}],
        },
        "seed": seed,
    }
    settings: dict[str, Any] = {"x": _arrays.digest(x)}
    arrays: dict[str, Any] = {"y": labels}
    if modules:
        # A mistake in the settings must show before hours of forward passes, not after.
        write_json(trial := Path(scratch.name, "experiment.yaml"), experiment)
        call("validate", trial, *overrides(set))
        for module in modules:
            module.require_independence(x, sigma)
        settings |= {"sigma": float(sigma), "draws": int(draws), "seed": int(seed)}
    else:
        arrays["x"] = floats = _arrays.as_floats(x)
        if floats.min() < 0 or floats.max() > 1:
            experiment["data"] = {"path": workspace.data, "range": "none"}

    workspace.claim(settings, modules, x, resample)
    np.savez(workspace.data, **arrays)
    write_json(workspace.experiment, experiment)
    if modules:
        workspace.record(modules, x, batch_size or modules[0].usual_batch_size(x), progress)
        # All that is left is cheap, and can be done again from the recordings.
        device, resample = "cpu", True
    run(
        workspace.experiment,
        folder,
        set=set,
        resample=resample,
        device=device,
        threads=threads,
        progress=progress and not modules,
    )
    predictor = load(
        folder,
        model=model if modules else None,
        concepts=concepts,
        batch_size=batch_size,
        device=device,
        threads=threads,
        progress=progress,
    )
    weakref.finalize(predictor, scratch.cleanup)
    return predictor


def as_modules(given: "dict[tuple[str, ...], Model]") -> "list[Module]":
    """None, if the models are ONNX files."""
    if all(map(is_file, given.values())):
        return []
    if any(map(is_file, given.values())):
        raise InputError("all models must see one noisy copy, so modules and ONNX files cannot mix")
    from ._modules import Module

    return [Module(model, argument_name(names), not names) for names, model in given.items()]


def count_classes(model: Any, modules: "list[Module]", x: Array) -> int:
    if modules:
        return modules[0].columns(x)
    columns = int(call("count-outputs", Path(model).expanduser().absolute()))
    return max(2, columns)  # a lone column is the second class's


def class_names(classes: Sequence[str] | int) -> list[str]:
    if isinstance(classes, str):
        raise InputError("classes is a list of names, or their number")
    return [
        str(name) for name in (range(classes) if isinstance(classes, int | np.integer) else classes)
    ]


def describe_model(model: Any, recording: Path, concepts: tuple[str, ...]) -> dict[str, Any]:
    outputs = {"outputs": concepts or "classes"}
    if is_file(model):
        return {"file": Path(model).expanduser().absolute(), **outputs}
    return {"recorded": recording, **outputs}


def describe_knowledge(rules: Any) -> Any:
    if not rules:
        return None
    if is_file(rules) and "=>" not in str(rules):
        return Path(rules).expanduser().absolute()
    circuits = rules if isinstance(rules, Mapping) else {"rules": rules}
    return {"circuits": [{"name": name, "rules": lines} for name, lines in circuits.items()]}
