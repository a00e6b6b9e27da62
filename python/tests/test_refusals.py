import numpy as np
import pandas
import pytest
import torch
from conftest import HalfSpace, Then, answers_rightly, files_in, margins, quickly

import colep

X, Y = margins(50)


@pytest.mark.parametrize(
    ("cause", "changes"),
    [
        ("training mode", {"model": HalfSpace().train()}),
        (
            "training mode",
            {"model": torch.nn.Sequential(HalfSpace()).eval().append(torch.nn.Dropout())},
        ),
        ("rest of its batch", {"model": Then(lambda z: z - 0.01 * z.mean(0))}),
        ("rest of its batch", {"model": Then(lambda z: z * len(z))}),
        ("same inputs", {"model": Then(lambda z: z + torch.rand_like(z))}),
        ("NaN", {"model": Then(torch.sqrt)}),
        ("not logits", {"model": Then(lambda z: z.sum())}),
        ("not logits", {"model": lambda x: (x[:, 0] < 0).astype(int)}),
        ("model is a dict, not", {"model": dict(HalfSpace().state_dict())}),
        ("model fails on a batch of shape", {"x": X[:, :3]}),
        ("sigma is missing: give a radius", {"sigma": None}),
        ("too few inputs to spare.*give sigma", {"sigma": None, "radius": 0.1}),
        (
            "too few inputs to spare.*give sigma",
            {"sigma": None, "radius": 0.1, "set": {"split.tuning": 5}},
        ),
        ("^sigma", {"sigma": -1}),
        ("^radius", {"radius": [0.1, 0.1]}),
        (r"^x\[0\]: .* would lose noise", {"x": X + 1.7e9}),
        ("classes is a set", {"classes": {"a", "b"}}),
        ("'a', which is not among the classes", {"y": np.array(["a", "b"])[Y]}),
        ("y is missing", {"y": None}),
        ("without noise", {"method": "cp"}),
        ("cannot mix", {"concepts": {"bright": "bright.onnx"}}),
        ("x holds NaN", {"x": np.where(X > 0.1, np.nan, X)}),
        ("y has shape", {"y": np.eye(2)[Y]}),
        ("class numbers", {"y": Y - 1}),
        ("label 2", {"y": Y + 1}),
        ("3 names", {"classes": 3}),
        ("2 names", {"concepts": {("a", "b"): Then(lambda z: z[:, 0])}}),
        ("^alpha", {"alpha": 10}),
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
    with pytest.raises(colep.InputError, match=cause) as refusal:
        colep.calibrate(**arguments)
    assert "/" not in str(refusal.value)
    assert not list(tmp_path.iterdir())


def test_earlier_work_and_users_files_are_not_replaced(half_space_run, tmp_path):
    recording = (half_space_run / "python/logits-0.npy").read_bytes()
    with pytest.raises(colep.InputError, match="other x, sigma.*resample=True"):
        colep.calibrate(HalfSpace(), X, Y, sigma=0.2, out=half_space_run)
    assert (half_space_run / "python/logits-0.npy").read_bytes() == recording

    (tmp_path / "results.csv").write_text("mine")
    with pytest.raises(colep.InputError, match="results.csv"):
        colep.calibrate(HalfSpace(), X, Y, sigma=0.1, out=tmp_path)
    (tmp_path / "results.csv").unlink()
    (tmp_path / "python").mkdir()
    (tmp_path / "python/data.npz").write_text("mine")
    with pytest.raises(colep.InputError, match="did not write"):
        colep.calibrate(HalfSpace(), X, Y, sigma=0.1, out=tmp_path, resample=True)
    assert (tmp_path / "python/data.npz").read_text() == "mine"


def test_a_refusal_leaves_a_working_folder_as_it_was(templates, tmp_path):
    quickly(HalfSpace(), X, Y, out=tmp_path / "module")
    x, y = templates.sample(50)
    quickly(templates.file, x, y, out=tmp_path / "onnx")
    before = files_in(tmp_path)
    fails_late = Then(lambda z: z * (np.nan if len(z) > 100 else 2))
    for folder, model, inputs, options in [
        ("module", fails_late, (X, Y), {"resample": True}),
        ("module", HalfSpace(), (X + 1e9, Y), {"resample": True}),
        ("module", templates.file, (x, y), {"resample": True, "classes": 6}),
        ("onnx", templates.file, (x, y[::-1]), {"sigma": 0.2}),
        ("onnx", templates.file, (x[::-1], y), {"resample": True, "alpha": 2}),
        ("new/folder", fails_late, (X, Y), {}),
    ]:
        with pytest.raises(colep.InputError):
            quickly(model, *inputs, out=tmp_path / folder, **options)
        assert files_in(tmp_path) == before
    assert answers_rightly(colep.load(tmp_path / "module", model=HalfSpace()))


@pytest.mark.parametrize("kind", ["module", "file"])
def test_a_query_is_held_to_the_scale_that_calibrated(templates, kind):
    (x, y), new = templates.sample(100), templates.sample(40)[0]
    unit = quickly(getattr(templates, kind), x, y, radius=0.08)
    attacked = new.copy()
    attacked[:, 0, 0, :2] = -0.05, 1.05
    assert len(unit.predict(attacked)) == 40
    for query in (255 * new[:1], (new[:1] - 0.5) / 0.1, (255 * new).astype(int)):
        with pytest.raises(colep.InputError, match=r"calibrated were in \[0, 1\]"):
            unit.predict(query)
    normalised = quickly(getattr(templates, kind), (x - 0.5) / 0.1, y)
    assert len(normalised.predict((new - 0.5) / 0.1)) == 40
    for cause, query in {
        "far larger": 255 * new[:1],
        r"only values in \[0, 1\]": new,
        "give floats": (255 * new).astype(np.uint8),
        "would lose noise": new + 1e9,
    }.items():
        with pytest.raises(colep.InputError, match=cause):
            normalised.predict(query)


def test_a_table_is_held_to_its_columns():
    table = pandas.DataFrame(X, columns=list("abcd"))
    predictor = quickly(HalfSpace(), table, Y)
    assert answers_rightly(predictor) and len(predictor.predict(table)) == 50
    for other in (table[list("badc")], table.rename(columns={"d": "e"}), table[list("abc")]):
        with pytest.raises(colep.InputError, match="predictor.columns"):
            predictor.predict(other)
