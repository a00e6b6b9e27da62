"""IBP and CROWN-IBP over an ℓ2 ball, differentiable, for training dense networks.

These only shape the weights. Certificates come from colep's own float64 bounds.
"""

import torch
from torch import Tensor, nn


def margin_bounds(
    network: nn.Module, images: Tensor, radius: Tensor, forms: Tensor, crown: bool
) -> Tensor:
    """Bound forms @ network(x) from below, for all x with ‖(x − image) / radius‖ ≤ 1.

    The network is Linear layers with ReLU between them. Radius has one value for each
    element of an image, since normalisation stretches the ball.
    """
    *hidden, last = (layer for layer in network.children() if isinstance(layer, nn.Linear))

    # The first layer meets the ball itself, so its intervals are exact.
    first, stretched = hidden[0](images.flatten(1)), hidden[0].weight * radius.flatten()
    spread = stretched.norm(dim=1)
    intervals = [(first - spread, first + spread)]
    for layer in hidden[1:]:
        centre, spread = after_relu(*intervals[-1])
        centre, spread = layer(centre), spread @ layer.weight.abs().T
        intervals.append((centre - spread, centre + spread))

    slope, offset = forms @ last.weight, forms @ last.bias
    if not crown:
        centre, spread = after_relu(*intervals[-1])
        return offset + apply(slope, centre) - apply(slope.abs(), spread)

    for layer in reversed(hidden):
        # ReLU lies under its chord, and over whichever of 0 and x is nearer to that.
        lower, upper = intervals.pop()
        low, high = lower.clamp(max=0), upper.relu()
        chord = high / (high - low).clamp(min=1e-12)
        rising = slope.relu()
        falling = slope - rising
        offset = offset - apply(falling, chord * low)
        slope = rising * (chord > 0.5).unsqueeze(1) + falling * chord.unsqueeze(1)
        if intervals:
            offset, slope = offset + slope @ layer.bias, slope @ layer.weight

    # ‖slope @ stretched‖ through the Gram matrix, so that no form as long as an image is made.
    squares = (slope @ (stretched @ stretched.T) * slope).sum(2)
    norms = squares.clamp(min=1e-20).sqrt() * (squares > 0)  # the root has no slope at 0
    return offset + apply(slope, first) - norms


def after_relu(lower: Tensor, upper: Tensor) -> tuple[Tensor, Tensor]:
    """Return the centre and half-width of ReLU's output."""
    lower, upper = lower.relu(), upper.relu()
    return (upper + lower) / 2, (upper - lower) / 2


def apply(matrices: Tensor, vectors: Tensor) -> Tensor:
    return torch.einsum("nij,nj->ni", matrices, vectors)
