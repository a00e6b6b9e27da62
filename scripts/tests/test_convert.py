from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from conftest import Run
from torch import nn

import convert
from colep.training.checkpoints import load_weights, read_checkpoint
from colep.training.export import export
from colep.training.networks import Shape, build

SHAPE = Shape(32, 32, 3)


def assert_logits(path: Path, images: torch.Tensor, expected: torch.Tensor) -> None:
    logits = onnxruntime.InferenceSession(path).run(None, {"image": images.numpy()})[0]
    np.testing.assert_allclose(logits, expected.detach(), atol=1e-4, equal_nan=False)


def test_cohens_layout_needs_no_options(tmp_path: Path, run: Run) -> None:
    torch.manual_seed(0)
    network = build("resnet20", SHAPE, 10).eval()
    state = nn.Sequential(nn.Identity(), network).state_dict()
    checkpoint, out = tmp_path / "checkpoint.pth.tar", tmp_path / "main.onnx"
    saved = {"epoch": 90, "arch": "cifar_resnet20", "state_dict": state}
    torch.save(saved, checkpoint, _use_new_zipfile_serialization=False)
    # Newer PyTorch reads the old format only after the conversion that the refusal prints.
    torch.save(torch.load(checkpoint, map_location="cpu", weights_only=False), checkpoint)
    assert run(convert, checkpoint, "--out", out) == 0

    images = torch.rand(2, 3, 32, 32)
    mean = torch.tensor([0.4914, 0.4822, 0.4465]).view(3, 1, 1)
    std = torch.tensor([0.2023, 0.1994, 0.2010]).view(3, 1, 1)
    assert_logits(out, images, network((images - mean) / std))


def test_a_refused_old_checkpoint_is_not_called_damaged(tmp_path: Path) -> None:
    checkpoint = tmp_path / "old.pt"
    # Every PyTorch refuses a whole network, and newer ones anything in this format.
    torch.save(nn.Linear(1, 1), checkpoint, _use_new_zipfile_serialization=False)
    with pytest.raises(ValueError, match=r"before 1\.6.*weights_only=False"):
        read_checkpoint(checkpoint)

    checkpoint.write_bytes(b"not a checkpoint")
    with pytest.raises(ValueError, match="damaged"):
        read_checkpoint(checkpoint)


def test_a_users_own_network(tmp_path: Path, run: Run, capsys: pytest.CaptureFixture[str]) -> None:
    source, checkpoint, out = tmp_path / "net.py", tmp_path / "net.pt", tmp_path / "net.onnx"
    source.write_text(
        "from torch import nn\ndef make(): return nn.Sequential(nn.Flatten(), nn.Linear(4, 2))"
    )
    torch.manual_seed(0)
    network = nn.Sequential(nn.Flatten(), nn.Linear(4, 2))
    torch.save({f"module.{key}": value for key, value in network.state_dict().items()}, checkpoint)
    arguments = [convert, checkpoint, "--out", out, "--shape", 2, 2, 1, "--architecture"]
    assert run(*arguments, f"{source}:make") == 0
    images = torch.rand(5, 1, 2, 2)
    assert_logits(out, images, network(images))

    assert run(*arguments, "mlp") == 2
    assert "do not fit" in capsys.readouterr().err
    torch.save(network, checkpoint)
    assert run(*arguments, f"{source}:make") == 2
    assert "more than weights" in capsys.readouterr().err


def test_starting_weights_leave_out_the_last_layer(tmp_path: Path) -> None:
    source, network = build("resnet8", SHAPE, 100), build("resnet8", SHAPE, 3)
    torch.save(source.state_dict(), tmp_path / "start.pt")
    load_weights(network, "start.pt", tmp_path, last_layer=False)
    assert torch.equal(network.conv1.weight, source.conv1.weight)


def test_an_export_that_differs_is_not_written(tmp_path: Path) -> None:
    class Untraceable(nn.Module):
        def forward(self, x: torch.Tensor) -> torch.Tensor:
            return x.flatten(1) * float(x.sum())

    with pytest.raises(ValueError, match="differ from PyTorch's"):
        export(Untraceable(), Shape(2, 2, 1).examples(), tmp_path / "bad.onnx")
    assert not list(tmp_path.iterdir())
