"""Compare colep's PGD with torchattacks' PGDL2 on an experiment's main model, without noise.

Both get the same images, radius, steps and step length. Needs, beyond requirements.txt:
pip install --no-deps torchattacks onnx2torch, and scipy.
"""

import argparse
import csv
import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnx2torch
import torch
import torchattacks
from torchvision.transforms import Normalize


def accuracy(logits: torch.Tensor, labels: torch.Tensor) -> float:
    return float((logits.argmax(1) == labels).float().mean())


def our_logits(run: Path, radius: float, classes: int) -> torch.Tensor:
    blocks = sorted(run.glob(f"statistics/attack-none-noiseless-{radius:g}/*.npz"))
    logits = np.concatenate([np.load(block)["noiseless.values"] for block in blocks])
    return torch.from_numpy(logits[:, :classes])


def attacked_indices(run: Path, radius: float) -> list[int]:
    """The attacked images, in the order of their blocks."""
    with (run / "sets.csv").open(encoding="utf-8", newline="") as file:
        return [
            int(row["index"])
            for row in csv.DictReader(file)
            if row["input"] == "attacked" and float(row["radius"]) == radius
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiment", help="its first model must give the classes' logits")
    parser.add_argument("--colep", default="colep")
    parser.add_argument("--images", type=int, default=400)
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--radii", type=float, nargs="+", default=[0.125, 0.25, 0.5, 1.0])
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        run, data = Path(folder, "run"), Path(folder, "data")
        settings = [
            f"--set=attack={{steps: {args.steps}, limit: {args.images}, radii: {args.radii}}}",
            "--set=conformal.methods=[cp]",
            "--set=smoothing.draws=1",
        ]
        for command in (["run", "--out", str(run)], ["export", "--out", str(data), "--part=test"]):
            subprocess.run(
                [args.colep, "-q", *command, args.experiment, *settings],
                check=True,
                stdout=subprocess.DEVNULL,
            )
        experiment = json.loads((run / "manifest.json").read_text(encoding="utf-8"))["experiment"]
        entry = experiment["models"][0]
        model = onnx2torch.convert(entry["file"]).eval()
        if normalize := entry.get("normalize"):
            model = torch.nn.Sequential(
                Normalize(normalize["mean"], normalize["std"]), model
            ).eval()
        pixels, all_labels = np.load(data / "x.npy"), np.load(data / "y.npy")
        scale = 255 if pixels.dtype == np.uint8 else 1

        print("radius  accuracy: clean  after colep  after torchattacks")
        for radius in args.radii:
            indices = attacked_indices(run, radius)
            images = torch.from_numpy(pixels[indices]).permute(0, 3, 1, 2).float() / scale
            labels = torch.from_numpy(all_labels[indices]).long()
            peer = torchattacks.PGDL2(
                model, radius, alpha=2 * radius / args.steps, steps=args.steps, random_start=False
            )
            theirs = accuracy(model(peer(images.contiguous(), labels)), labels)
            ours = accuracy(our_logits(run, radius, len(experiment["classes"])), labels)
            clean = accuracy(model(images), labels)
            print(f"{radius:<6}  {clean:15.4f}  {ours:11.4f}  {theirs:18.4f}")


if __name__ == "__main__":
    main()
