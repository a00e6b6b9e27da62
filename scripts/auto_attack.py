"""Attack a finished run's test images with AutoAttack, and write a file for attack.images.

The target is the main model's mean probabilities over some noisy copies, and the attack is
AutoAttack's ℓ2 version for randomised models. An image that it cannot turn stays as it was.
Needs, beyond requirements.txt: pip install --no-deps pyautoattack onnx2torch
"""

import argparse
import logging
from pathlib import Path

import numpy as np
import torch
from pyautoattack import AutoAttack

import torch_view

# Passes without a gradient decide whether an image has turned, so luck should play no part in them.
JUDGING_COPIES = 64


class Smoothed(torch.nn.Module):
    """The logarithms of a model's probabilities, summed over new noisy copies on each call."""

    def __init__(self, model: torch.nn.Module, sigma: float, copies: int) -> None:
        super().__init__()
        self.model, self.sigma, self.copies = model, sigma, copies

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        count = self.copies if images.requires_grad else max(self.copies, JUDGING_COPIES)
        copies = images.repeat(count, 1, 1, 1)
        logits = self.model(copies + self.sigma * torch.randn_like(copies))
        return logits.log_softmax(1).unflatten(0, (count, -1)).logsumexp(0)


def within_radius(attacked: torch.Tensor, images: torch.Tensor, radius: float) -> torch.Tensor:
    """Pulls back the images that rounding has left just outside the ball."""
    change = (attacked - images).double()
    length = torch.linalg.vector_norm(change, dim=(1, 2, 3), keepdim=True)
    return (images + change * (radius * (1 - 1e-5) / length).clamp(max=1)).float()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="a finished run folder")
    parser.add_argument("--radius", type=float, required=True)
    parser.add_argument("--out", type=Path, required=True, help="the .npz file to write")
    parser.add_argument("--images", type=int, default=500, help="how many, chosen at random")
    parser.add_argument("--copies", type=int, default=1, help="in each of a step's 20 passes")
    parser.add_argument("--batch", type=int, default=32, help="images attacked at once")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", default="cpu", help="PyTorch's name for it")
    parser.add_argument("--colep", default="colep")
    args = parser.parse_args()
    if min(args.radius, args.images, args.copies, args.batch) <= 0:
        parser.error("--radius, --images, --copies and --batch must be positive")
    if args.out.suffix != ".npz" or not args.out.parent.is_dir() or args.out.exists():
        parser.error("--out must name a new .npz file in a folder that exists")
    logging.basicConfig(format="%(message)s")
    logging.getLogger("auto-attack").setLevel(logging.DEBUG)

    experiment = torch_view.experiment_of(args.colep, args.run)
    tested = torch_view.tested_indices(args.run, "clean")
    indices = np.sort(np.random.default_rng(args.seed).permutation(tested)[: args.images])
    images, labels = torch_view.labelled_images(args.colep, args.run, indices.tolist())
    model = Smoothed(
        torch_view.main_model(experiment), experiment["smoothing"]["sigma"], args.copies
    ).to(args.device)
    torch.manual_seed(args.seed)
    attack = AutoAttack(
        model, norm="L2", eps=args.radius, version="rand", seed=args.seed, device=args.device
    )
    attacked, _ = attack.run_standard_evaluation(images, labels, batch_size=args.batch)
    attacked = within_radius(attacked, images, args.radius)
    np.savez(args.out, x=attacked.permute(0, 2, 3, 1).contiguous().numpy(), index=indices)
    changed = int((attacked != images).flatten(1).any(1).sum())
    print(f"wrote {len(indices)} images to {args.out}; the attack changed {changed}")


if __name__ == "__main__":
    main()
