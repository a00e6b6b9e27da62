"""Muon (Jordan et al., 2024), which learns more from an epoch than AdamW does.

PyTorch's own takes no convolutions, and computes in bfloat16, which most CPUs lack.
"""

from typing import Any

import torch
from torch import Tensor
from torch.optim.optimizer import ParamsT

MOMENTUM = 0.9
ADAMW_STEP = 0.2  # the usual root mean square of AdamW's step, so that one learning rate suits both
NEWTON_SCHULZ = 3.4445, -4.7750, 2.0315  # an odd quintic that draws singular values towards 1


class Muon(torch.optim.AdamW):
    """Orthogonalised momentum for the convolutions, and AdamW for every other weight."""

    def __init__(self, weights: ParamsT, weight_decay: float) -> None:
        super().__init__(weights, weight_decay=weight_decay, fused=True)

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.dim() == 4 and weight.grad is not None:
                    self.move(weight, weight.grad, group["lr"], group["weight_decay"])
                    weight.grad = None  # AdamW passes over a weight without one
        return super().step(closure)

    def move(self, kernel: Tensor, gradient: Tensor, rate: float, decay: float) -> None:
        momentum = self.state[kernel].setdefault("momentum", torch.zeros_like(kernel))
        self.state[kernel].setdefault("step", torch.zeros(()))  # AdamW expects it on loading
        momentum.lerp_(gradient, 1 - MOMENTUM)
        direction = orthogonalised(gradient.lerp(momentum, MOMENTUM).flatten(1))
        size = rate * ADAMW_STEP * max(direction.shape) ** 0.5
        kernel.mul_(1 - rate * decay).sub_(direction.view(kernel.shape), alpha=size)


def orthogonalised(matrix: Tensor) -> Tensor:
    """Return a matrix with the same singular vectors, and singular values near 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T.contiguous()
    linear, cubic, quintic = NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        polynomial = torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic)
        matrix = torch.addmm(matrix, polynomial, matrix, beta=linear)
    return matrix
