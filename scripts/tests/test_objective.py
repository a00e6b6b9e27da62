import pytest
import torch
from conftest import CLASSES, rule
from torch.nn import functional

from colep.training.bounds import margin_bounds
from colep.training.networks import Shape, build
from colep.training.targets import Objective, derive_truth, read_heads

RULES = [
    rule("side and upright", "wall"),
    rule("side", "upright"),
    rule("left", "side"),
    rule("right", "side"),
    rule("top", "side", negated=True),
    rule("top", "side") | {"weight": -1},
    rule("side", "top"),
]
TRUTH = derive_truth(CLASSES, RULES)


def test_concepts_follow_from_chains_of_positive_rules() -> None:
    assert TRUTH["side"] == TRUTH["wall"] == {0, 1}
    assert TRUTH["top"] == {2}
    with pytest.raises(ValueError, match="'round' has no labels"):
        read_heads([{"outputs": ["round"], "activation": "sigmoid"}], CLASSES, TRUTH)
    with pytest.raises(ValueError, match="hold of class 'left'"):
        read_heads([{"outputs": ["side", "wall"], "activation": "softmax"}], CLASSES, TRUTH)


def test_the_loss_is_the_heads_cross_entropy() -> None:
    entries = [
        {"outputs": CLASSES, "activation": "softmax"},
        {"outputs": ["_", "side"], "activation": "softmax", "columns": [3, 4]},
        {"outputs": ["wall"], "activation": "sigmoid", "columns": [5]},
    ]
    objective = Objective(read_heads(entries, CLASSES, TRUTH), 3, torch.device("cpu"))
    torch.manual_seed(0)
    logits, labels = torch.randn(12, 6), torch.arange(12) % 3
    expected = (
        functional.cross_entropy(logits[:, :3], labels)
        + functional.cross_entropy(logits[:, 3:5], (labels < 2).long())
        + functional.binary_cross_entropy_with_logits(logits[:, 5], (labels < 2).float())
    )
    margins = objective.margins(logits, labels)
    torch.testing.assert_close(objective.loss(margins), expected)
    torch.testing.assert_close((objective.forms(labels) @ logits[..., None])[..., 0], margins)


@pytest.mark.parametrize("crown", [False, True])
@pytest.mark.parametrize("size", [0.0, 0.05, 1.0])
def test_bounds_hold_under_attack(crown: bool, size: float) -> None:
    torch.manual_seed(0)
    network = build("mlp", Shape(3, 3, 2), 4)
    images, forms = torch.rand(64, 2, 3, 3), torch.randn(64, 1, 4)
    radius = size * torch.tensor([1.0, 4.0]).view(2, 1, 1).expand(2, 3, 3)
    bound = margin_bounds(network, images, radius, forms, crown)[:, 0]

    move = torch.zeros_like(images)
    for _ in range(20):
        move.requires_grad_()
        reached = (forms[:, 0] * network(images + radius * move)).sum(1)
        assert (bound <= reached + 1e-5).all()
        (gradient,) = torch.autograd.grad(reached.sum(), move)
        step = functional.normalize(gradient.flatten(1)).view_as(move)
        move = (move.detach() - 0.3 * step).renorm(2, 0, 1)
    if size == 0:
        torch.testing.assert_close(bound, reached)
