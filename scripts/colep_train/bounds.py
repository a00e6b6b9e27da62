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
    images, radius = images.flatten(1), radius.flatten()

    # The first layer meets the ball itself, so its intervals are exact.
    centre, spread = hidden[0](images), (hidden[0].weight * radius).norm(dim=1)
    intervals = [(centre - spread, centre + spread)]
    for layer in hidden[1:]:
        centre, spread = after_relu(*intervals[-1])
        centre, spread = layer(centre), spread @ layer.weight.abs().T
        intervals.append((centre - spread, centre + spread))

    slope, offset = forms @ last.weight, forms @ last.bias
    if not crown:
        centre, spread = after_relu(*intervals[-1])
        return offset + apply(slope, centre) - apply(slope.abs(), spread)

    for layer, (lower, upper) in zip(reversed(hidden), reversed(intervals), strict=True):
        # ReLU lies under its chord, and over whichever of 0 and x is nearer to that.
        low, high = lower.clamp(max=0), upper.clamp(min=0)
        chord = high / (high - low).clamp(min=1e-12)
        rising, falling = slope.clamp(min=0), slope.clamp(max=0)
        offset = offset - apply(falling, chord * low)
        slope = rising * (chord > 0.5).unsqueeze(1) + falling * chord.unsqueeze(1)
        offset = offset + slope @ layer.bias
        slope = slope @ layer.weight
    return offset + apply(slope, images) - (slope * radius).norm(dim=2)


def after_relu(lower: Tensor, upper: Tensor) -> tuple[Tensor, Tensor]:
    """Return the centre and half-width of ReLU's output."""
    lower, upper = lower.relu(), upper.relu()
    return (upper + lower) / 2, (upper - lower) / 2


def apply(matrices: Tensor, vectors: Tensor) -> Tensor:
    return torch.einsum("nij,nj->ni", matrices, vectors)
