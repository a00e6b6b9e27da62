import base64
import os
import signal
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from conftest import Exported, Run

import train
from colep.training import fit, images, loop
from colep.training.export import export
from colep.training.jobs import read_jobs
from colep.training.muon import orthogonalised
from colep.training.networks import Shape, build

CPU = torch.device("cpu")


@pytest.mark.parametrize(
    "training",
    [
        {},
        {"architecture": "coarse32", "optimizer": "muon"},
        {"architecture": "mlp", "bound_radius": 0.5},
    ],
)
def test_a_shared_trunk_learns_classes_and_concepts(
    exported: Exported, run: Run, caplog: pytest.LogCaptureFixture, training: dict[str, Any]
) -> None:
    model = exported.experiment["models"][0]
    model |= {"train": training, "normalize": {"mean": [0.5], "std": [0.25]}}
    exported.write()
    assert run(train, exported.folder) == 0
    assert "training accuracy 1.000" in caplog.text

    pixels = (exported.pixels.transpose(0, 3, 1, 2) / np.float32(255) - 0.5) / 0.25
    logits = onnxruntime.InferenceSession(exported.file).run(None, {"image": pixels})[0]
    assert (logits[:, 1:].argmax(1) == exported.labels).all()
    assert ((logits[:, 0] > 0) == (exported.labels < 2)).all()
    metadata = {entry.key: entry.value for entry in onnx.load(exported.file).metadata_props}
    assert metadata.get("colep.sigma") == (None if "bound_radius" in training else "0.25")
    assert base64.b64decode(metadata["colep.trained_on"]) == np.arange(96, dtype="<u8").tobytes()


def test_noise_precedes_normalisation_and_is_not_clipped(exported: Exported) -> None:
    exported.experiment["models"][0]["normalize"] = {"mean": [0.5], "std": [0.1]}
    exported.write()
    network, seen = build("tiny-cnn", Shape(8, 8, 1), 4), []
    network.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    job, pictures = read_jobs(exported.folder)[0], images.Images(exported.folder)
    margins = fit.Margins(network, job, pictures, CPU)
    margins.of(torch.zeros(500, 1, 8, 8), torch.zeros(500, dtype=torch.long), 0)
    assert seen[0].mean().item() == pytest.approx(-5, abs=0.1)
    assert seen[0].std().item() == pytest.approx(2.5, abs=0.1)


@pytest.mark.parametrize("optimizer", ["adamw", "muon"])
def test_a_resumed_run_equals_an_unbroken_one(
    exported: Exported, run: Run, monkeypatch: pytest.MonkeyPatch, optimizer: str
) -> None:
    exported.experiment["training"] |= {"shift": 1, "flip": True, "optimizer": optimizer}
    exported.write()
    assert run(train, exported.folder, "--device=cpu") == 0
    unbroken = exported.file.read_bytes()

    step, steps = loop.Trainer.step, []

    def killed_once(trainer: loop.Trainer, rows: torch.Tensor) -> tuple[float, float]:
        steps.append(trainer.done)
        if len(steps) == 15:
            raise SystemExit  # which, unlike Ctrl-C, saves nothing
        return step(trainer, rows)

    monkeypatch.setattr(loop.Trainer, "step", killed_once)
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(images, "RESIDENT_BYTES", 0)  # reading from disk must agree too
    with pytest.raises(SystemExit):
        run(train, exported.folder, "--device=cpu", "--force")
    assert run(train, exported.folder, "--device=cpu") == 0
    assert steps == [*range(15), *range(14, 36)]
    assert exported.file.read_bytes() == unbroken
    assert list(exported.file.parent.iterdir()) == [exported.file]


OWN_NETWORK = """
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.last = nn.Conv2d(1, 2, 3), nn.Linear(72, 4)

    def forward(self, x):
        return self.last(self.conv(x).view(-1, 72))
"""


def test_a_users_own_network(
    exported: Exported, run: Run, caplog: pytest.LogCaptureFixture
) -> None:
    source = exported.folder / "net.py"
    source.write_text(OWN_NETWORK)
    training = exported.experiment["training"]
    training |= {"architecture": "net.py:Net", "learning_rate": 0.03}
    exported.write()
    assert run(train, exported.folder) == 0
    pixels = {"image": exported.pixels.transpose(0, 3, 1, 2) / np.float32(255)}
    logits = onnxruntime.InferenceSession(exported.file).run(None, pixels)[0]
    assert (logits[:, 1:].argmax(1) == exported.labels).all()

    start = build("net.py:Net", Shape(8, 8, 1), 4, exported.folder)
    torch.save(start.state_dict(), exported.folder / "start.pt")
    training |= {"weights": "start.pt", "learning_rate": 1e-9, "epochs": 1, "seed": 1}
    exported.write()
    assert run(train, exported.folder, "--force") == 0
    logits = onnxruntime.InferenceSession(exported.file).run(None, pixels)[0]
    np.testing.assert_allclose(logits, start(torch.tensor(pixels["image"])).detach(), atol=1e-4)

    source.write_text(OWN_NETWORK.replace("(72, 4)", "(72, 5)"))
    assert run(train, exported.folder) == 2
    assert "was trained with architecture net.py:Net" in caplog.text
    assert run(train, exported.folder, "--force") == 2
    assert "gives (3, 5) for 3 images, not 4 logits" in caplog.text


@pytest.mark.parametrize("shape", [(16, 48), (48, 16)])
def test_muon_keeps_directions_and_evens_out_their_sizes(shape: tuple[int, int]) -> None:
    torch.manual_seed(0)
    left, _, right = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    gradient = left @ torch.diag(torch.logspace(-1, 1, 16)) @ right
    step = left.T @ orthogonalised(gradient) @ right.T
    assert step.diag().min() > 0.6
    assert step.diag().max() < 1.3
    assert (step - torch.diag(step.diag())).abs().max() < 1e-3


def test_sigterm_leaves_no_exported_images(
    tmp_path: Path, run: Run, monkeypatch: pytest.MonkeyPatch
) -> None:
    def export_until_terminated(_: object, folder: Path) -> None:
        (folder / "x.npy").touch()
        assert signal.getsignal(signal.SIGTERM) != signal.SIG_DFL  # which would end pytest
        os.kill(os.getpid(), signal.SIGTERM)

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(train, "export_images", export_until_terminated)
    with pytest.raises(SystemExit) as stopped:
        run(train, "experiment.yaml")
    assert stopped.value.code == 143
    assert not list(tmp_path.iterdir())


def test_a_sweep_lists_each_file_once(
    exported: Exported, run: Run, capsys: pytest.CaptureFixture[str]
) -> None:
    other = exported.folder / "other.onnx"
    exported.write(exported.member(0.25, exported.file), exported.member(0.5, other))
    assert run(train, exported.folder, "--only", 1) == 0
    assert run(train, exported.folder, "--list") == 0
    assert capsys.readouterr().out.splitlines() == [
        f"0\tmissing\ttiny-cnn\t{exported.file}",
        f"1\ttrained\ttiny-cnn\t{other}",
    ]
    assert run(train, exported.folder, "--only", 2) == 2

    exported.write(exported.member(0.5, exported.file))
    with pytest.raises(ValueError, match="trained in two ways"):
        read_jobs(exported.folder)


def test_a_later_run_may_read_fewer_heads(exported: Exported) -> None:
    classes_only = exported.member(0.25, exported.file)
    del classes_only["models"][0]["heads"][1]
    exported.write(classes_only)
    assert [len(job.heads) for job in read_jobs(exported.folder)] == [2]

    classes_only["models"][0]["heads"][0]["columns"] = [3, 2, 1]
    exported.write(classes_only)
    with pytest.raises(ValueError, match="trained in two ways"):
        read_jobs(exported.folder)


def test_files_are_not_replaced_unasked(
    exported: Exported, run: Run, caplog: pytest.LogCaptureFixture
) -> None:
    assert run(train, exported.folder) == 0
    exported.experiment["smoothing"]["sigma"] = 0.5
    exported.write()
    assert run(train, exported.folder) == 2
    assert "sigma 0.25 (now 0.5)" in caplog.text

    export(build("mlp", Shape(8, 8, 1), 4), Shape(8, 8, 1).examples(), exported.file)
    users_own = exported.file.read_bytes()
    assert run(train, exported.folder, "--force") == 0
    assert exported.file.read_bytes() == users_own


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"epoch": 3}, "did you mean 'epochs'"),
        ({"architecture": "resnet-56"}, "did you mean 'resnet56'"),
        ({"epochs": 0}, "above 0"),
        ({"epochs": True}, "whole number"),
        ({"learning_rate": float("nan")}, "must be from 0"),
        ({"bound_radius": 0.1}, "needs architecture: mlp"),
        ({"learning_rate": 1e9, "optimizer": "sgd", "architecture": "mlp"}, "not finite"),
    ],
)
def test_bad_settings_are_named(
    exported: Exported, run: Run, caplog: pytest.LogCaptureFixture, setting: Any, message: str
) -> None:
    exported.experiment["models"][0]["train"] = setting
    exported.write()
    assert run(train, exported.folder) == 2
    assert message in caplog.text
    assert not exported.file.exists()


def with_a_fourth_class(exported: Exported) -> None:
    """Add images that are bright on both sides, of a class that is not certified."""
    both = np.maximum(exported.pixels[exported.labels == 0], exported.pixels[exported.labels == 1])
    exported.pixels = np.concatenate([exported.pixels, both])
    exported.labels = np.concatenate([exported.labels, np.full(32, 3)])
    np.save(exported.folder / "x.npy", exported.pixels)
    np.save(exported.folder / "y.npy", exported.labels)
    np.save(exported.folder / "fingerprints.npy", np.arange(128, dtype=np.uint64))
    exported.experiment["training"] |= {"others": {"keep": ["7"]}, "per_class": 8, "epochs": 12}


def trained_on(file: Path) -> list[int]:
    metadata = {entry.key: entry.value for entry in onnx.load(file).metadata_props}
    return np.frombuffer(base64.b64decode(metadata["colep.trained_on"]), "<u8").tolist()


@pytest.mark.parametrize("have", [{"side": [7]}, {}])
def test_other_classes_teach_concepts(exported: Exported, run: Run, have: Any) -> None:
    with_a_fourth_class(exported)
    exported.experiment["training"]["others_have"] = have
    exported.write()
    assert run(train, exported.folder) == 0
    pixels = {"image": exported.pixels.transpose(0, 3, 1, 2) / np.float32(255)}
    logits = onnxruntime.InferenceSession(exported.file).run(None, pixels)[0]
    assert logits.shape == (128, 4)
    assert (logits[:96, 1:].argmax(1) == exported.labels[:96]).all()
    assert ((logits[96:, 0] > 0) == bool(have)).all()
    assert trained_on(exported.file) == [*range(24), *range(96, 128)]


def test_a_model_may_leave_other_classes_out(
    exported: Exported, run: Run, caplog: pytest.LogCaptureFixture
) -> None:
    with_a_fourth_class(exported)
    exported.experiment["models"][0]["train"] = {"learn_others": False, "epochs": 1}
    exported.write()
    assert run(train, exported.folder) == 0
    assert trained_on(exported.file) == [*range(24)]

    for have, message in ({"sid": 7}, "did you mean 'side'"), ({"side": 8}, "8 is not in"):
        exported.experiment["training"]["others_have"] = have
        exported.write()
        assert run(train, exported.folder) == 2
        assert message in caplog.text
