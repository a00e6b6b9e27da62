import numpy as np
import pytest
import torch
from conftest import HalfSpace, margins

import colep


class Wrapped(HalfSpace):
    def __init__(self, change):
        super().__init__()
        self.change = change

    def forward(self, x):
        return self.change(super().forward(x))


X, Y = margins(50)


@pytest.mark.parametrize(
    ("cause", "changes"),
    [
        ("training mode", {"model": HalfSpace().train()}),
        (
            "training mode",
            {"model": torch.nn.Sequential(HalfSpace()).eval().append(torch.nn.Dropout())},
        ),
        ("rest of its batch", {"model": Wrapped(lambda z: z - 0.01 * z.mean(0))}),
        ("rest of its batch", {"model": Wrapped(lambda z: z * len(z))}),
        ("same inputs", {"model": Wrapped(lambda z: z + torch.rand_like(z))}),
        ("NaN", {"model": Wrapped(torch.sqrt)}),
        ("not logits", {"model": Wrapped(lambda z: (z, z))}),
        ("not a torch.nn.Module", {"model": len}),
        ("cannot mix", {"concepts": {"bright": "bright.onnx"}}),
        ("x holds NaN", {"x": np.where(X > 0.1, np.nan, X)}),
        ("y has shape", {"y": np.eye(2)[Y]}),
        ("class numbers", {"y": Y - 1}),
        ("label 2", {"y": Y + 1}),
        ("3 names", {"classes": 3}),
        ("2 names", {"concepts": {("a", "b"): Wrapped(lambda z: z[:, 0])}}),
        ("alpha", {"alpha": 10}),
        (
            'did you mean "bright"',
            {
                "concepts": {("bright", "dim"): HalfSpace()},
                "classes": ["a", "b"],
                "rules": ["a => brigt"],
            },
        ),
    ],
)
def test_a_fault_is_named_before_anything_is_recorded(cause, changes, tmp_path):
    arguments = {"model": HalfSpace(), "x": X, "y": Y, "sigma": 0.1, "out": tmp_path} | changes
    with pytest.raises(colep.InputError, match=cause):
        colep.calibrate(**arguments)
    assert not list(tmp_path.iterdir())


def test_only_the_calibrated_function_answers(half_space_run):
    nudged, steeper = HalfSpace(), HalfSpace()
    nudged.weight.data[0] += 1e-6
    steeper.slope = 21
    for cause, model in {
        "weights of model differ": nudged,
        "computes something else": steeper,
        "training mode": HalfSpace().train(),
        "pass that module as model": None,
    }.items():
        with pytest.raises(colep.InputError, match=cause):
            colep.load(half_space_run, model=model)
    with pytest.raises(colep.InputError, match="no such calibration"):
        colep.load(half_space_run, model=HalfSpace(), radius=3)

    model = HalfSpace()
    predictor = colep.load(half_space_run, model=model)
    for cause, x in {"first axis": X[:, :3], "give floats": np.ones((1, 4), np.uint8)}.items():
        with pytest.raises(colep.InputError, match=cause):
            predictor.predict(x)
    with pytest.raises(colep.InputError, match="training mode"):
        model.train()
        predictor.predict(X)
    model.eval().load_state_dict(HalfSpace().state_dict())
    predictor.predict(X)
    model.load_state_dict(nudged.state_dict())
    with pytest.raises(colep.InputError, match="has been changed"):
        predictor.predict(X)
    predictor.close()
    model.load_state_dict(HalfSpace().state_dict())
    with pytest.raises(colep.Error, match="closed"):
        predictor.predict(X)


def test_earlier_work_and_users_files_are_not_replaced(half_space_run, tmp_path):
    recording = (half_space_run / "python/logits-0.npy").read_bytes()
    with pytest.raises(colep.InputError, match="other x, sigma.*resample=True"):
        colep.calibrate(HalfSpace(), X, Y, sigma=0.2, out=half_space_run)
    assert (half_space_run / "python/logits-0.npy").read_bytes() == recording

    (tmp_path / "python").mkdir()
    (tmp_path / "python/data.npz").write_text("mine")
    with pytest.raises(colep.InputError, match="did not write"):
        colep.calibrate(HalfSpace(), X, Y, sigma=0.1, out=tmp_path, resample=True)
    assert (tmp_path / "python/data.npz").read_text() == "mine"
