"""Calibrating a model on arrays, by writing an experiment and running it."""

import hashlib
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from . import _arrays, _inputs, _provenance
from ._arrays import Floated
from ._child import finally_here
from ._choose import CHOICES, FEWEST_INPUTS, choose_sigma, first_sigma, spare_count, tune_rules
from ._classes import Classes, least_count
from ._command import InputError, PathLike, absolute, as_yaml, call, flags, overrides
from ._lock import made, sole_writer
from ._models import TRIAL_INPUTS, Model, as_model, describe_probes
from ._passes import Passes
from ._predictor import (
    AnyModel,
    Concepts,
    Given,
    Predictor,
    argument_name,
    by_concepts,
    check_batch_size,
    is_file,
    warned,
)
from ._run import read_json
from ._summary import callers_terms, summarise, warn
from ._workspace import AUTO, FOLDER, Workspace, write_json

# One circuit's rules, each circuit's by its name, or the path of a knowledge file.
Rules = Sequence[str] | Mapping[str, Sequence[str]] | PathLike

SPLITS = 20  # over which coverage and set size are estimated
ROUNDING = 1e-6  # by which values may pass the ends of [0, 1]


def calibrate(
    model: AnyModel,
    x: Any,
    y: Any = None,
    *,
    sigma: float | None = None,
    radius: float | Sequence[float] | None = None,
    alpha: float | Sequence[float] = 0.1,
    draws: int = 256,
    out: PathLike | None = None,
    classes: Any = None,
    concepts: Concepts | None = None,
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
    """Calibrates on x, and returns a predictor.

    Its sets hold the true label with probability 1 − alpha under any ℓ2 attack within `radius`,
    provided that x is exchangeable with future clean inputs and no model was fitted on it.

    `model` is the path of an ONNX file, a torch.nn.Module, a fitted scikit-learn classifier, or a
    function from a batch to logits. `x` is in the shape that the model takes, and `y` has its
    labels, unless x is a Dataset or DataLoader. Noise of scale `sigma` is added to x, so any
    normalisation belongs inside the model. After an interruption, the same call resumes from
    `out`. docs/python.md describes the other arguments.

    A `sigma` that is neither given nor known to the model is chosen, and `rules` without a `method`
    are tuned or dropped. Then a fifth of x, 500 inputs at most, serves that and does not calibrate.
    """
    check_batch_size(batch_size)
    set = dict(set or {})  # the passes are made here, so what shapes them must be known here
    sigma, draws = set.pop("smoothing.sigma", sigma), set.pop("smoothing.draws", draws)
    sigma, seed = known_sigma(model) if sigma is None else sigma, set.pop("seed", seed)
    given = by_concepts(model, concepts)
    models = as_models(given)
    inputs = _inputs.read(x, y)
    if len(inputs.x) == 0 or inputs.y is None:
        raise InputError(
            "y is missing, and x has no labels" if len(inputs.x) else "x holds no inputs"
        )
    floats = Floated(inputs.x, all(each.divides_bytes for each in models))
    known_classes = match_classes(classes, given, models, inputs, floats)
    labels = known_classes.columns_of(inputs.y)
    chooses = sigma in (None, AUTO)
    tunes = bool(rules) and not method and "conformal.methods" not in set
    if out is not None:
        CHOICES.learn(Workspace(absolute(out) / FOLDER))
    settings: dict[str, Any] = {"x": _arrays.digest(floats)}
    chosen = CHOICES.behind(sigma, settings["x"])
    spared = set.get("split.tuning", spare_count(len(floats)) if chooses or tunes or chosen else 0)
    if sigma is None or chooses:
        sigma = first_sigma(set.get("conformal.radii", radius), spared)

    with ExitStack() as unless_done:
        scratch = Path(tempfile.mkdtemp(prefix="colep-"))
        unless_done.callback(shutil.rmtree, scratch, ignore_errors=True)
        folder = scratch / "run" if out is None else absolute(out)
        draft, workspace = Workspace(scratch / "draft"), Workspace(folder / FOLDER)
        wording = callers_terms(scratch, workspace.folder, list(map(argument_name, given)))
        data = describe_data(draft.data.name, inputs, floats)
        methods = [method] if method else ["quorum", "colep-quorum"] if rules else ["quorum"]
        experiment = {
            "name": "calibration" if out is None else folder.name,
            "classes": known_classes.names,
            "data": data,
            "split": {"calibration": "all", "tuning": spared, "repeats": SPLITS},
            "models": [
                describe_model(each, draft.recording(index).name, leaves)
                for index, (leaves, each) in enumerate(given.items())
            ],
            "knowledge": describe_knowledge(rules),
            "smoothing": {"sigma": sigma, "draws": draws},
            "conformal": {
                "alpha": alpha,
                "radii": radius,
                "methods": [{"name": name, "query_draws": query_draws} for name in methods],
            },
            "seed": seed,
        } | chosen
        draft.folder.mkdir()
        write_json(draft.experiment, experiment, indent=1)
        write_data(draft, floats, labels, as_rows=bool(models))
        identities = []
        if models:
            # A mistake must show before hours of forward passes, not after.
            draft.write_stand_ins([each.width or 0 for each in models], len(floats), sigma)
            call("validate", draft.experiment, folder, *overrides(set), wording=wording)
            require_held_out(given, floats)
            settings |= {"sigma": float(sigma), "draws": int(draws), "seed": int(seed)}
            probe = describe_probes(floats, sigma)
            for each in models:
                each.require_independence(floats, sigma)
                identities.append(each.identify(probe) | {"takes_bytes": "range" not in data})
        aim = {
            "aim": hashlib.sha256(as_yaml([experiment | {"name": None}, set]).encode()).hexdigest()
        }
        if chooses:  # a σ that was chosen for another radius, say, is kept unless resampling
            settings |= {"sigma": AUTO} | (aim if resample else {})
        source = {"settings": settings, "modules": identities}
        # With recordings, all that the command does is cheap, and can be done again from them.
        place = {"device": "cpu" if models else device, "threads": threads}
        options, changes = flags(**place), overrides(set)
        batches = batch_size or (models[0].usual_batch_size(floats) if models else 0)
        passes = Passes(models, floats, batches, progress)

        def choose() -> dict[str, Any]:
            return aim | {"chosen": choose_sigma(draft, options + changes, source, passes, wording)}

        with sole_writer(folder), made(workspace.folder):
            with workspace.filled(draft, source, passes, resample, choose):
                untuned = f"it takes {FEWEST_INPUTS} inputs to spare some" if tunes else ""
                if tunes and spared:
                    untuned = tune_rules(workspace, options + changes, progress, wording)
                if untuned or not tunes:  # a tuned experiment has the changes already
                    options += changes
                options += flags(out=folder, resample=resample or bool(models))
                shows = progress and not models
                call("run", workspace.experiment, *options, progress=shows, wording=wording)
            CHOICES.learn(workspace)
            if chooses and read_json(workspace.source_file)["settings"]["aim"] != aim["aim"]:
                warn("σ stays as it was chosen for other settings; resample=True chooses it anew")
            if untuned:
                warn(f"the rules are unused, as they could not be tuned: {untuned}")
            met = dict(zip(given, models, strict=True)) if models else {}
            predictor = Predictor(folder, met, place, batch_size, progress)
            summarise(predictor, next(iter(models), None), floats, labels, bool(out), progress)
        shutil.rmtree(draft.folder)
        finally_here(predictor, shutil.rmtree, scratch, True)
        unless_done.pop_all()
    return warned(predictor)


def known_sigma(model: AnyModel) -> float | None:
    if is_file(model):
        stored = call("read-metadata", absolute(model), _provenance.SIGMA_KEY).strip()
        return float(stored or 0) or None
    return _provenance.sigma_of(model)


def as_models(given: Given) -> list[Model]:
    """None, if they are ONNX files."""
    if () not in given:
        raise InputError("model is missing")
    if all(map(is_file, given.values())):
        return []
    if any(map(is_file, given.values())):
        raise InputError("all models must see one noisy copy, so modules and ONNX files cannot mix")
    return [as_model(model, argument_name(names), not names) for names, model in given.items()]


def match_classes(
    classes: Any, given: Given, models: list[Model], inputs: _inputs.Inputs, x: Floated
) -> Classes:
    """Also makes each model's first call, which shows whether its columns have a name each."""
    if not models:
        if classes is None:  # a lone column is the second class's
            classes = max(2, int(call("count-outputs", absolute(given[()]))))
        return Classes.of(classes)
    main, sample = models[0], x[_arrays.spread(len(x), TRIAL_INPUTS)]
    if classes is None and main.labels is None:
        classes = max(2, main.meet(inputs, sample, least_count(inputs.y)))
    known = Classes.of(classes, main.labels)
    for model, leaves in zip(models, given, strict=True):
        wanted = len(leaves or known.names)
        columns = model.meet(inputs, sample, wanted)
        if (columns if leaves else max(2, columns)) != wanted:
            raise InputError(f"{model.name} gives {columns} columns, but has {wanted} names")
    return known


def require_held_out(given: Given, x: Floated) -> None:
    for names, model in given.items():
        if len(trained_on := _provenance.trained_on(model)):
            seen = np.flatnonzero(np.isin(_provenance.fingerprints(x), trained_on))
            if len(seen):
                raise InputError(
                    f"{argument_name(names)} was trained on {len(seen)} of these inputs, such as "
                    f"x[{seen[0]}], which would void the guarantee; use held-out inputs"
                )


def describe_data(path: str, inputs: _inputs.Inputs, x: Floated) -> dict[str, Any]:
    """Without a range, x is taken for images, for which a query may be bytes."""
    data: dict[str, Any] = {"path": path}
    given_type = _arrays.number_type(inputs.x)
    if any(part.min() < -ROUNDING or part.max() > 1 + ROUNDING for part in _arrays.parts(x)):
        data["range"] = "none"
    elif given_type.kind != "f" and given_type != np.uint8:
        data["range"] = [0, 1]
    if inputs.columns:
        data["columns"] = [str(name) for name in inputs.columns]
    return data


def write_data(draft: Workspace, x: Floated, labels: Any, as_rows: bool) -> None:
    """As rows, x may have any shape. Their order is the one that fingerprints take."""
    parts = _arrays.parts(x)
    if as_rows and _provenance.channels_first(x.shape):
        parts = (np.moveaxis(part, 1, -1) for part in parts)
    draft.write_data((len(x), x[:1].size) if as_rows else x.shape, parts, labels)


def describe_model(model: AnyModel, recording: str, concepts: tuple[str, ...]) -> dict[str, Any]:
    where = {"file": absolute(model)} if is_file(model) else {"recorded": recording}
    return {**where, "outputs": concepts or "classes"}


def describe_knowledge(rules: Any) -> Any:
    if not rules:
        return None
    if is_file(rules) and "=>" not in str(rules):
        return absolute(rules)
    circuits = rules if isinstance(rules, Mapping) else {"rules": rules}
    return {"circuits": [{"name": name, "rules": lines} for name, lines in circuits.items()]}
