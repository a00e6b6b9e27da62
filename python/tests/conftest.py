import secrets
from statistics import NormalDist

import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper

import colep


class HalfSpace(torch.nn.Module):
    """Two classes, parted by a plane through the origin."""

    direction = np.full(4, 0.5)

    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.tensor(self.direction, dtype=torch.float32))
        self.slope = 20
        self.eval()

    def forward(self, x):
        margin = self.slope * x @ self.weight
        return torch.stack([margin, -margin], dim=1)


class Then(HalfSpace):
    """HalfSpace, followed by any function. A copy shares that function."""

    def __init__(self, change):
        super().__init__()
        self.change = change

    def forward(self, x):
        return self.change(super().forward(x))


BLIND_WITH_RULES = {
    "model": lambda x: np.zeros((len(x), 2)),
    "classes": ["light", "dark"],
    "concepts": {("bright", "dim"): HalfSpace()},
    "rules": ["light => bright", "dark => dim"],
}


def quickly(model, x, y=None, **options):
    usual = {"sigma": 0.1, "draws": 32, "radius": 0.02, "progress": False}
    return colep.calibrate(model, x, y, **usual | options)


def answers_rightly(predictor, form=np.asarray):
    """Whether two inputs far from HalfSpace's plane get their own labels alone."""
    sets = predictor.predict(form([[0.15] * 4, [-0.15] * 4]))
    return sets[:, :2].tolist() == [[True, False], [False, True]] and not sets[:, 2:].any()


def files_in(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def margins(count, push=0.0):
    """Inputs at evenly spaced quantiles of distance from the plane, less `push`."""
    distance = [NormalDist(0.15 - push, 0.05).inv_cdf((i + 1) / (count + 1)) for i in range(count)]
    y = np.arange(count) % 2
    return np.outer((1 - 2 * y) * distance, HalfSpace.direction), y


@pytest.fixture(scope="session")
def half_space_run(tmp_path_factory):
    out = tmp_path_factory.mktemp("runs") / "half space"
    colep.calibrate(HalfSpace(), *margins(1000), sigma=0.1, radius=[0, 0.08], out=out).close()
    return out


@pytest.fixture
def known_secrets(monkeypatch):
    """Makes the queries' noise the same in every test run."""
    seeds = iter(range(1, 1000))
    monkeypatch.setattr(secrets, "randbits", lambda _: next(seeds))


class Templates:
    """Noisy colour images of five templates, and the linear classifier that matches them."""

    def __init__(self, folder):
        self.random = np.random.default_rng(0)
        self.templates = self.random.normal(0, 0.025, (5, 3, 4, 6)).astype(np.float32)
        weight = 60 * self.templates.reshape(5, -1)
        bias = -0.5 * weight.sum(1)
        self.module = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(72, 5)).eval()
        self.module.load_state_dict(
            {"1.weight": torch.tensor(weight), "1.bias": torch.tensor(bias)}
        )
        graph = helper.make_graph(
            [
                helper.make_node("Flatten", ["x"], ["flat"]),
                helper.make_node("Gemm", ["flat", "weight", "bias"], ["logits"], transB=1),
            ],
            "templates",
            [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["n", 3, 4, 6])],
            [helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["n", 5])],
            [numpy_helper.from_array(weight, "weight"), numpy_helper.from_array(bias, "bias")],
        )
        self.file = folder / "templates.onnx"
        onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)]), self.file)

    def sample(self, count):
        y = self.random.integers(5, size=count)
        x = 0.5 + self.templates[y] + self.random.normal(0, 0.08, (count, 3, 4, 6))
        return x.clip(0, 1), y


@pytest.fixture
def templates(tmp_path):
    return Templates(tmp_path)
