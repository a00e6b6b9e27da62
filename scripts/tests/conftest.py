import copy
import json
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import pytest

CLASSES = ["left", "right", "top"]


def rule(premise: str, conclusion: str, negated: bool = False) -> dict[str, Any]:
    return {
        "weight": 1.5,
        "premises": [{"leaf": leaf, "negated": False} for leaf in premise.split(" and ")],
        "conclusions": [{"leaf": conclusion, "negated": negated}],
    }


class Exported:
    """A folder as colep export writes it: images that are bright on one side."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.file = folder, folder / "models" / "shared.onnx"
        self.labels = np.arange(96) % 3
        self.pixels = np.random.default_rng(0).integers(0, 60, (96, 8, 8, 1), dtype=np.uint8)
        self.pixels[self.labels == 0, :, :3] += 180
        self.pixels[self.labels == 1, :, -3:] += 180
        self.pixels[self.labels == 2, :3] += 180
        np.save(folder / "x.npy", self.pixels)
        np.save(folder / "y.npy", self.labels)
        np.save(folder / "fingerprints.npy", np.arange(96, dtype=np.uint64))
        heads = [
            {"outputs": CLASSES, "activation": "softmax", "columns": [1, 2, 3]},
            {"outputs": ["side"], "activation": "sigmoid", "columns": [0]},
        ]
        self.experiment: dict[str, Any] = {
            "classes": CLASSES,
            "smoothing": {"sigma": 0.25},
            "training": {"architecture": "tiny-cnn", "epochs": 6, "batch_size": 16},
            "models": [{"file": str(self.file), "heads": heads}],
        }
        self.write()

    def write(self, *others: dict[str, Any]) -> None:
        rules = [rule("left", "side"), rule("right", "side")]
        shared = {"rules": rules, "leaves": [*CLASSES, "side"]}
        members = [shared | {"experiment": e} for e in (self.experiment, *others)]
        exported = {"format": 1, "directory": str(self.folder), "members": members}
        (self.folder / "experiment.json").write_text(json.dumps(exported))

    def member(self, sigma: float, file: Path) -> dict[str, Any]:
        experiment = copy.deepcopy(self.experiment)
        experiment["smoothing"]["sigma"] = sigma
        experiment["models"][0]["file"] = str(file)
        return experiment


@pytest.fixture
def exported(tmp_path: Path) -> Exported:
    return Exported(tmp_path)


Run = Callable[..., int]


@pytest.fixture
def run(monkeypatch: pytest.MonkeyPatch) -> Run:
    """Run a script in this process, and return its exit status."""

    def run_script(script: ModuleType, *arguments: object) -> int:
        monkeypatch.setattr(sys, "argv", ["script", *map(str, arguments)])
        return script.main()

    return run_script
