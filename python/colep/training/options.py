"""The experiment file's `training` keys, which each model's `train` can override."""

import difflib
import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from .networks import ARCHITECTURES, is_own


@dataclass(frozen=True)
class Options:
    """How one network is trained. docs/training.md describes each field."""

    architecture: str = "small-cnn"
    weights: str = ""
    epochs: int = 30
    batch_size: int = 128
    optimizer: str = "adamw"
    learning_rate: float = 0.003
    weight_decay: float = 0.01
    shift: int = 0
    flip: bool = False
    sigma: float = 0.0
    bound_radius: float = 0.0
    bounds: str = "crown-ibp"
    seed: int = 0
    per_class: int = 0
    learn_others: bool = True


KINDS: dict[str, Any] = {field.name: field.type for field in fields(Options)}
KIND_NAMES = {str: "text", int: "a whole number", float: "a number", bool: "true or false"}
CHOICES = {
    "architecture": list(ARCHITECTURES),
    "optimizer": ["adamw", "muon", "sgd"],
    "bounds": ["crown-ibp", "ibp"],
}
DATA_KEYS = {"data", "others", "others_have"}  # which no model can override
POSITIVE = {"epochs", "batch_size", "learning_rate"}
LARGEST = 2**31 - 1


def read_options(training: Mapping[str, Any], train: Mapping[str, Any], sigma: float) -> Options:
    """Lay a model's keys over the experiment's. Sigma is the experiment's, or 0 for none."""
    shared = {key: value for key, value in training.items() if key not in DATA_KEYS}
    given = checked(shared, "training") | checked(train, "train")
    if not given.get("bound_radius") and "sigma" not in given:
        if not sigma:
            raise ValueError("smoothing.sigma is missing: give it, or training.sigma")
        given["sigma"] = float(sigma)
    options = Options(**given)
    if options.bound_radius and options.architecture != "mlp":
        raise ValueError(f"bound_radius needs architecture: mlp, not {options.architecture}")
    if "bounds" in given and not options.bound_radius:
        raise ValueError("bounds has no effect without bound_radius")
    if options.weights == "imagenet" and options.architecture != "resnet50":
        raise ValueError("weights: imagenet needs architecture: resnet50")
    return options


def checked(section: Mapping[str, Any], name: str) -> dict[str, Any]:
    """Return a section's values in their proper types. A null is left to its default."""
    for key in section:
        if key not in KINDS:
            raise ValueError(f"{name}: unknown key {key!r}{suggest(key, list(KINDS))}")
    return {
        key: checked_value(key, value, name) for key, value in section.items() if value is not None
    }


def checked_value(key: str, value: Any, section: str) -> Any:
    kind = KINDS[key]
    if type(value) is not kind and not (kind is float and type(value) is int):
        raise ValueError(f"{section}.{key} must be {KIND_NAMES[kind]}, not {value!r}")
    if key == "architecture" and is_own(value):
        return value
    if key in CHOICES and value not in CHOICES[key]:
        raise ValueError(f"{section}.{key}: {value!r} is unknown{suggest(value, CHOICES[key])}")
    if kind in (int, float):
        if not (math.isfinite(value) and 0 <= value <= LARGEST):
            raise ValueError(f"{section}.{key} must be from 0 to {LARGEST}, not {value}")
        if key in POSITIVE and value == 0:
            raise ValueError(f"{section}.{key} must be above 0")
    return kind(value)


def suggest(word: str, known: list[str]) -> str:
    if nearest := difflib.get_close_matches(word, known, 1):
        return f" (did you mean {nearest[0]!r}?)"
    return f" (choose from {', '.join(known)})"
