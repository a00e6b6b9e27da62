"""A run's main model and images, in the form that attacks written for PyTorch take."""

import csv
import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx2torch
import torch
from torchvision.transforms import Normalize


def experiment_of(colep: str, run: Path) -> dict[str, Any]:
    """Its paths hold even if the project has moved."""
    return json.loads(subprocess.check_output([colep, "-q", "read-experiment", run]))


def main_model(experiment: dict[str, Any]) -> torch.nn.Module:
    """The first model with its normalisation. It must give the classes' logits, and no more."""
    entry = experiment["models"][0]
    head = entry["heads"][0]
    if "front" in experiment or "columns" in head or head["outputs"] != experiment["classes"]:
        raise SystemExit("the first model must map an image to the classes' logits by itself")
    model = onnx2torch.convert(entry["file"])
    if normalize := entry.get("normalize"):
        model = torch.nn.Sequential(Normalize(normalize["mean"], normalize["std"]), model)
    return model.eval().requires_grad_(False)


def tested_indices(run: Path, kind: str, radius: float | None = None) -> list[int]:
    """The first split's "clean" or "attacked" test images, in the order of their blocks."""
    with (run / "sets.csv").open(encoding="utf-8", newline="") as file:
        indices = [
            int(row["index"])
            for row in csv.DictReader(file)
            if row["input"] == kind and radius in (None, float(row["radius"]))
        ]
    return list(dict.fromkeys(indices))


def labelled_images(colep: str, run: Path, indices: list[int]) -> tuple[torch.Tensor, torch.Tensor]:
    """Some of the run's clean images, as N×C×H×W floats, and their labels."""
    with tempfile.TemporaryDirectory() as folder:
        experiment = Path(folder, "run.yaml")
        experiment.write_text(json.dumps(experiment_of(colep, run), indent=1), encoding="utf-8")
        subprocess.run(
            [colep, "-q", "export", experiment, "--part=test", "--out", folder],
            check=True,
            stdout=subprocess.DEVNULL,
        )
        pixels = np.load(Path(folder, "x.npy"), mmap_mode="r")[indices]
        labels = np.load(Path(folder, "y.npy"))[indices]
    scale = 255 if pixels.dtype == np.uint8 else 1
    images = torch.from_numpy(pixels).permute(0, 3, 1, 2).contiguous().float() / scale
    return images, torch.from_numpy(labels).long()
