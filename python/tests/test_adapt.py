import copy
import io
import json
import os
import signal
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import colep
from colep import _provenance
from colep.training import learner, noise, rate

QUICK = {"radius": 0.5, "epochs": 4, "batch_size": 16, "learning_rate": 0.03, "progress": False}


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache" / "colep"


def table(count, seed=0):
    """The first column tells the class, but noise drowns it. The second withstands noise."""
    random = torch.Generator().manual_seed(seed)
    y = torch.randint(2, (count,), generator=random)
    x = (2 * y[:, None] - 1) * torch.tensor([0.02, 2, 0, 0])
    return x + torch.randn(count, 4, generator=random) * torch.tensor([0.002, 0.2, 1, 1]), y


X, Y = table(128)
NEW_X, NEW_Y = table(400, seed=1)


class Brittle(nn.Module):
    """Right on clean rows, by their first column alone."""

    def __init__(self, then=lambda logits: logits):
        super().__init__()
        self.layer, self.then = nn.Linear(4, 2), then
        weight = torch.tensor([[-1.0, 0, 0, 0], [1, 0, 0, 0]])
        self.layer.load_state_dict({"weight": weight, "bias": torch.zeros(2)})
        self.eval()

    def forward(self, x):
        return self.then(self.layer(x))


def noisy_accuracy(layer):
    noise = 0.4 * torch.randn(NEW_X.shape, generator=torch.Generator().manual_seed(2))
    logits = layer((NEW_X + noise).to(next(layer.parameters()).dtype))
    return (logits.argmax(1) == NEW_Y).float().mean()


def same_weights(a, b):
    a, b = a.state_dict(), b.state_dict()
    return a.keys() == b.keys() and all(torch.equal(a[key], b[key]) for key in a)


def small_cnn():
    torch.manual_seed(0)
    layers = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4, momentum=0.001), nn.ReLU(), nn.Dropout()
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(32, 5))


@pytest.mark.filterwarnings("ignore::colep.GuaranteeWarning")
@pytest.mark.parametrize("labels", [Y, None])
def test_the_two_calls_shrink_a_brittle_models_sets(labels):
    model, settings = Brittle(lambda z: 10 * z), {"radius": 0.5, "draws": 32, "progress": False}
    before = colep.calibrate(model, NEW_X, NEW_Y, sigma=0.4, **settings)
    assert before.predict(NEW_X).sum(1).mean() > 1.7

    adapted = colep.adapt(model, X, labels, radius=0.5, progress=False)
    after = colep.calibrate(adapted, NEW_X, NEW_Y, **settings)
    assert after.predict(NEW_X).sum(1).mean() < 1.1
    with pytest.raises(colep.InputError, match="trained on 128 of these"):
        colep.calibrate(adapted, X, Y, **settings)


def test_the_caller_is_left_alone(templates, cache):
    x, y = templates.sample(64)
    model = small_cnn().requires_grad_(False)
    before, inputs, random_state = copy.deepcopy(model), x.copy(), torch.get_rng_state()
    with torch.inference_mode():
        adapted = colep.adapt(model, x, y, **QUICK)
    assert same_weights(model, before) and model.training and not _provenance.records(model)
    assert (x == inputs).all() and torch.equal(torch.get_rng_state(), random_state)
    assert not list(cache.iterdir())

    assert not any(layer.training for layer in adapted.modules())
    assert not any(weight.requires_grad for weight in adapted.parameters())
    assert not torch.equal(adapted[0].weight, model[0].weight)
    # The norm's statistics are those under noise, for all its slow momentum.
    noisy = adapted[0](torch.tensor(x).float() + 0.4 * torch.randn(x.shape))
    torch.testing.assert_close(adapted[1].running_mean, noisy.mean((0, 2, 3)), atol=0.15, rtol=0)
    assert adapted[1].running_var.max() < 0.5 and adapted[1].momentum == 0.001


def test_the_copy_remembers_its_noise_and_all_its_inputs():
    model = nn.Linear(4, 2)
    once = colep.adapt(model, X[:64], Y[:64], **QUICK)
    twice = colep.adapt(once, X[64:], Y[64:], **QUICK | {"radius": [0, 0.125]})
    model.load_state_dict(twice.state_dict())
    torch.save(twice, file := io.BytesIO())
    file.seek(0)
    for kept in copy.deepcopy(twice), torch.load(file, weights_only=False), nn.Sequential(twice):
        assert _provenance.sigma_of(kept) == 0.1
        assert set(_provenance.trained_on(kept)) == set(_provenance.fingerprints(X))
    assert _provenance.sigma_of(once) == 0.4


@pytest.mark.parametrize("shape", [(12,), (3, 4), (3, 2, 2), (2, 2, 3), (3, 3, 3), (5, 4, 2)])
def test_the_command_refuses_the_files_training_inputs(tmp_path, shape):
    x, y = np.random.default_rng(0).integers(256, size=(40, *shape), dtype=np.uint8), Y[:40]
    model, out = nn.Sequential(nn.Flatten(), nn.Linear(x[0].size, 2)), tmp_path / "new" / "m.onnx"
    adapted = colep.adapt(model, x, y, out=out, **QUICK)
    assert list(out.parent.iterdir()) == [out]
    assert {p.key: p.value for p in onnx.load(out).metadata_props}["colep.sigma"] == "0.4"
    floats = x / np.float32(255)
    logits = onnxruntime.InferenceSession(out).run(None, {"image": floats})[0]
    np.testing.assert_allclose(logits, adapted(torch.tensor(floats)).detach(), atol=1e-5)

    np.savez(tmp_path / "data.npz", x=x, y=y)
    experiment = {
        "classes": ["a", "b"],
        "data": {"path": "data.npz"},
        "split": {"calibration": 20},
        "models": [{"file": str(out), "outputs": "classes"}],
        "smoothing": {"sigma": 0.4, "draws": 4},
    }
    (tmp_path / "experiment.yaml").write_text(json.dumps(experiment))
    with pytest.raises(colep.InputError, match="trained"):
        colep.run(tmp_path / "experiment.yaml", tmp_path / "run", progress=False)


@pytest.mark.parametrize(
    "then",
    [
        lambda z: {"features": z.repeat(1, 3), "logits": z},
        lambda z: (z[:, :, None, None], None),
        lambda z: (z.repeat(1, 3).detach(), z),
        lambda z: z.squeeze().double(),
        lambda z: z.softmax(1),
        lambda z: z.log_softmax(1),
        lambda z: z[:, 1] - z[:, 0],
        lambda z: (z[:, 1:] - z[:, :1]).sigmoid(),
        lambda z: torch.cat([z, torch.full_like(z[:, :1], -torch.inf)], 1),
    ],
)
def test_any_form_of_output_learns_and_is_exported(tmp_path, then):
    assert noisy_accuracy(Brittle().layer) < 0.6
    adapted = colep.adapt(Brittle(then), X, Y, out=tmp_path / "m.onnx", **QUICK)
    assert noisy_accuracy(adapted.layer) > 0.95


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize(
    "convert",
    [
        lambda model: torch.jit.trace(model, X),
        lambda model: torch.compile(model, backend="eager"),
        lambda model: nn.utils.weight_norm(model.layer),
    ],
)
def test_a_converted_module_learns_and_is_exported(tmp_path, convert):
    model = convert(Brittle())
    adapted = colep.adapt(model, X, Y, out=tmp_path / "m.onnx", **QUICK | {"epochs": 8})
    assert noisy_accuracy(adapted) > 0.95
    assert all(weight.grad is None for weight in model.parameters())


def test_probabilities_are_told_from_small_logits():
    logits = torch.full((4, 2), 0.1, requires_grad=True) @ torch.eye(2)
    assert not learner.are_probabilities(logits)
    assert not learner.are_probabilities(logits[:, :1])
    assert learner.are_probabilities(logits.sigmoid()[:, :1])
    assert learner.are_probabilities((logits.softmax(1) + logits.softmax(1)) / 2)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_the_copy_keeps_the_models_float_type(tmp_path, dtype):
    adapted = colep.adapt(Brittle().to(dtype), X, Y, out=tmp_path / "m.onnx", **QUICK)
    assert adapted.layer.weight.dtype == dtype
    assert noisy_accuracy(adapted) > 0.95


def test_loaders_and_names_teach_what_arrays_do():
    expected = colep.adapt(Brittle(), X, Y, **QUICK)
    assert same_weights(
        colep.adapt(Brittle(), DataLoader(TensorDataset(X, Y), 50), **QUICK), expected
    )
    names = np.array(["no", "yes"])
    assert same_weights(colep.adapt(Brittle(), X, names[Y], classes=names, **QUICK), expected)
    assert not same_weights(colep.adapt(Brittle(), X, Y, seed=1, **QUICK), expected)


def test_inputs_get_noise_and_nothing_else_unless_asked():
    seen = []
    model = nn.Sequential(nn.Flatten(), nn.Linear(12, 2))
    model.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    image = torch.arange(12.0).view(3, 2, 2)
    for augment, centre in (None, image), (torch.neg, -image):
        colep.adapt(model, image.expand(128, -1, -1, -1), Y, augment=augment, **QUICK)
        noise = torch.cat(seen[-32:]) - centre
        assert noise.mean(0).abs().max() < 0.1
        assert noise.std().item() == pytest.approx(0.4, abs=0.02)


@pytest.mark.parametrize("picky", [False, True])
def test_a_module_gets_only_the_speed_that_it_can_take(templates, monkeypatch, picky):
    class Network(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv, self.last = nn.Conv2d(3, 4, 3), nn.Linear(32, 5)

        def forward(self, x):
            x = self.conv(x)
            seen.append((x.dtype, x.is_contiguous()))
            if picky:
                x.detach().view(len(x), -1).numpy()
            return self.last(x.flatten(1))

    seen = []
    monkeypatch.setattr(noise, "has_bfloat16", lambda _: True)
    colep.adapt(Network(), *templates.sample(32), **QUICK)
    assert seen[-1] == ((torch.float32, True) if picky else (torch.bfloat16, False))
    colep.adapt(Network(), *templates.sample(32), **QUICK | {"radius": 0.001})
    assert seen[-1][0] == torch.float32  # rounding would drown this noise


def test_each_step_in_bfloat16_uses_the_weights_of_the_last(monkeypatch):
    class Watched(Brittle):
        def forward(self, x):
            logits = self.layer(x.flatten(1))
            if logits.dtype == torch.bfloat16:
                fresh = nn.functional.linear(x.flatten(1), 1 * self.layer.weight, self.layer.bias)
                errors.append((logits - fresh).abs().max().item())
            return logits

    errors = []
    monkeypatch.setattr(noise, "has_bfloat16", lambda _: True)
    colep.adapt(Watched(), X.view(-1, 1, 2, 2), Y, **QUICK)
    assert len(errors) > 30 and max(errors) == 0


def test_a_model_that_the_usual_rate_would_wreck_gets_a_lower_one(monkeypatch):
    class Delicate(Brittle):
        def forward(self, x):  # its function lies in a small difference between large weights
            return x @ (self.layer.weight - 300).T

    model = Delicate()
    model.layer.weight.data = 300 + torch.tensor([[0, -1.0, 0, 0], [0, 1, 0, 0]])
    labels = torch.where(torch.arange(128) % 5 == 0, 1 - Y, Y)  # so that gradients stay noisy
    settings = QUICK | {"learning_rate": None}
    assert noisy_accuracy(colep.adapt(model, X, labels, **settings)) > 0.95
    monkeypatch.setattr(rate, "RATES", (rate.USUAL_RATE,))
    assert noisy_accuracy(colep.adapt(model, X, labels, **settings)) < 0.95


@pytest.mark.parametrize(
    ("losses", "chosen"),
    [
        ([9, 9, 9, 1.2, 1.0, 1.6], 0.03),
        ([9, 9, 9, 1.2, 1.0, 0.9], 0.1),
        ([1, 1, 1, 1, 1.01, 1], 0.03),
        ([0.9, 0.5, 2.3, 2.3, 2.3, 2.3], 0.001),  # every higher rate wrecks the model alike
        ([0.5, np.inf, np.inf, np.inf, np.inf, np.inf], 0.0003),
    ],
)
def test_the_search_finds_the_best_rate(losses, chosen):
    assert rate.best_rate(dict(zip(rate.RATES, losses, strict=True)).get) == chosen


def test_the_same_call_resumes_after_ctrl_c(templates, cache, capsys):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    x, y = templates.sample(64)
    model, passes, stop_at = small_cnn(), [], None

    def count(*_):
        passes.append(None)
        if len(passes) == stop_at:
            os.kill(os.getpid(), signal.SIGINT)

    model.register_forward_hook(count)
    settings = QUICK | {"learning_rate": None, "progress": True}
    unbroken = colep.adapt(model, x, y, **settings)
    stop_at = 2 * len(passes) - learner.NORM_BATCHES - 5
    with pytest.raises(KeyboardInterrupt):
        colep.adapt(model, x, y, **settings)
    assert len(list(cache.iterdir())) == 1

    colep.adapt(model, x, y[::-1], **settings)
    assert "from step" not in capsys.readouterr().err
    passes.clear()
    assert same_weights(colep.adapt(model, x, y, **settings), unbroken)
    assert "from step 11 of 16" in capsys.readouterr().err
    assert len(passes) < 10 + learner.NORM_BATCHES and not list(cache.iterdir())


def test_an_unwritable_cache_costs_only_resuming(cache):
    cache.parent.touch()
    with pytest.warns(UserWarning, match="could not resume"):
        assert noisy_accuracy(colep.adapt(Brittle(), X, Y, **QUICK)) > 0.95


def test_what_cannot_be_exported_is_refused_before_training(tmp_path):
    passes = []
    model = Brittle(lambda z: passes.append(None) or z * float(z.detach().abs().sum()))
    with pytest.raises(colep.InputError, match="cannot be written as ONNX"):
        colep.adapt(model, X, Y, out=tmp_path / "m.onnx", **QUICK)
    assert len(passes) < 8 and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model": "model.onnx"}, "only a torch.nn.Module"),
        ({"model": nn.Flatten()}, "no weights"),
        ({"model": Brittle(torch.Tensor.detach)}, "no gradient"),
        ({"model": Brittle(lambda z: z * torch.nan)}, "NaN"),
        ({"model": Brittle(lambda z: (z.repeat(1, 3), z)), "y": None}, "give classes"),
        ({"x": X[:, :3]}, r"cannot take a batch of x, of shape \(16, 3\)"),
        ({"x": X / 0}, "x holds NaN"),
        ({"x": X[:2], "y": Y[:2]}, "too few"),
        ({"y": Y + 1}, "label 2"),
        ({"classes": 3}, "2 columns, but has 3 names"),
        ({"radius": None}, "give radius"),
        ({"radius": 0}, "radius must be a number above 0"),
        ({"sigma": "auto"}, "sigma must be a number"),
        ({"epochs": 1.5}, "epochs must be a whole number"),
        ({"learning_rate": 1e38}, "lower learning_rate"),
        ({"out": "model.pt"}, "ends in .onnx"),
    ],
)
def test_a_mistake_is_named(change, message):
    with pytest.raises(colep.InputError, match=message):
        colep.adapt(**{"model": Brittle(), "x": X, "y": Y} | QUICK | change)


def test_importing_colep_does_not_import_pytorch():
    script = "import colep, sys; colep.adapt; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)
