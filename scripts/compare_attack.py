"""Compare colep's PGD with torchattacks' PGDL2 on an experiment's main model, without noise.

Both get the same images, radius, steps and step length. Needs, beyond requirements.txt:
pip install --no-deps torchattacks onnx2torch, and scipy.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import torch
import torchattacks

import torch_view


def accuracy(logits: torch.Tensor, labels: torch.Tensor) -> float:
    return float((logits.argmax(1) == labels).float().mean())


def our_logits(run: Path, radius: float, classes: int) -> torch.Tensor:
    blocks = sorted(run.glob(f"statistics/attack-none-noiseless-{radius:g}/*.npz"))
    logits = np.concatenate([np.load(block)["noiseless.values"] for block in blocks])
    return torch.from_numpy(logits[:, :classes])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiment", help="its first model must give the classes' logits")
    parser.add_argument("--colep", default="colep")
    parser.add_argument("--images", type=int, default=400)
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--radii", type=float, nargs="+", default=[0.125, 0.25, 0.5, 1.0])
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        run = Path(folder, "run")
        settings = [
            f"--set=attack={{steps: {args.steps}, limit: {args.images}, radii: {args.radii}}}",
            "--set=conformal.methods=[cp]",
            "--set=smoothing.draws=1",
        ]
        subprocess.run(
            [args.colep, "-q", "run", args.experiment, "--out", run, *settings],
            check=True,
            stdout=subprocess.DEVNULL,
        )
        experiment = torch_view.experiment_of(args.colep, run)
        model = torch_view.main_model(experiment)

        print("radius  accuracy: clean  after colep  after torchattacks")
        for radius in args.radii:
            indices = torch_view.tested_indices(run, "attacked", radius)
            images, labels = torch_view.labelled_images(args.colep, run, indices)
            peer = torchattacks.PGDL2(
                model, radius, alpha=2 * radius / args.steps, steps=args.steps, random_start=False
            )
            theirs = accuracy(model(peer(images, labels)), labels)
            ours = accuracy(our_logits(run, radius, len(experiment["classes"])), labels)
            clean = accuracy(model(images), labels)
            print(f"{radius:<6}  {clean:15.4f}  {ours:11.4f}  {theirs:18.4f}")


if __name__ == "__main__":
    main()
