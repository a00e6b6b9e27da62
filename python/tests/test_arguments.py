"""What users have: kinds of data, of class lists, and of models."""

import enum
import pickle
import re

import numpy as np
import onnx
import pandas
import pytest
import torch
from conftest import HalfSpace, Then, answers_rightly, files_in, margins, quickly
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC
from torch.utils.data import DataLoader, TensorDataset

import colep
from colep import _inputs, _provenance, _summary
from colep._classes import Classes
from colep._outputs import logits_in

X, Y = margins(100)
X = X.astype(np.float32)
PAIRS = TensorDataset(torch.from_numpy(X), torch.from_numpy(Y))
NUMBERS = {"ship": 2, "cat": 0, "dog": 1}


@pytest.mark.parametrize(
    "classes",
    [
        NUMBERS,
        NUMBERS.keys(),
        NUMBERS.items(),
        {str(number): name for name, number in NUMBERS.items()},
        {number: name for name, number in NUMBERS.items()}.values(),
        [(number, name) for name, number in NUMBERS.items()],
        enumerate(["cat", "dog", "ship"]),
        pandas.Series(NUMBERS),
        pandas.Series(list(NUMBERS), index=NUMBERS.values()),
        pandas.DataFrame(NUMBERS.items()),
        enum.IntEnum("Classes", NUMBERS),
        np.array(["cat", "dog", "ship"]),
    ],
)
def test_class_numbers_are_honoured(classes):
    known = Classes.of(classes)
    assert known.names == ["cat", "dog", "ship"]
    assert known.columns_of(np.array(["ship", "cat"])).tolist() == [2, 0]


def test_labels_are_numbers_or_names():
    assert Classes.of({"10": 1, "2": 2, "1": 0}).names == ["1", "10", "2"]
    assert Classes.of({2: "b", 1: "a"}).columns_of(np.array([2.0, 1.0])).tolist() == [1, 0]
    assert Classes.of([7, 3]).columns_of(np.array([3, 7])).tolist() == [1, 0]
    assert Classes.of(["b", "a"], ["a", "b"]).columns_of(np.array([0, 1])).tolist() == [1, 0]
    with pytest.raises(colep.InputError, match="several classes"):
        Classes.of(["a", "b", "a"]).columns_of(np.array(["a"]))
    with pytest.raises(colep.InputError, match="number of its own"):
        Classes.of({"a": 0, "b": 0})


@pytest.mark.parametrize(
    ("x", "y"),
    [
        (PAIRS, None),
        (DataLoader(PAIRS, 33), None),
        (DataLoader(PAIRS, None), None),
        (list(zip(X, Y, strict=True)), None),
        (({"image": X[i : i + 7], "label": Y[i : i + 7]} for i in range(0, 100, 7)), None),
        (DataLoader(X, 8), list(Y)),
        (np.asfortranarray(X), pandas.Series(Y)),
        (pandas.DataFrame(X).astype({0: "Float64", 1: object}), pandas.DataFrame(Y)),
    ],
)
def test_every_holder_gives_the_same_inputs(x, y):
    inputs = _inputs.read(x, y)
    assert np.array_equal(inputs.x[:], X) and np.array_equal(inputs.y, Y)


def test_a_shuffling_loader_resumes_but_gives_no_sets(tmp_path):
    for _ in range(2):
        predictor = quickly(HalfSpace(), DataLoader(PAIRS, 32, shuffle=True), out=tmp_path)
    assert answers_rightly(predictor) and predictor.predict(PAIRS)[range(100), Y].mean() > 0.8
    with pytest.raises(colep.InputError, match="shuffles"):
        predictor.predict(DataLoader(PAIRS, 32, shuffle=True))


def test_logits_are_found_in_any_output():
    z, features = torch.rand(3, 2), torch.rand(3, 8)
    for output in ((z, None), [features, z], {"a": features, "logits": z}, z[..., None, None]):
        assert torch.equal(logits_in(output, 3, classes=2), z)
    assert np.array_equal(logits_in(z.tolist(), 3), z)


def with_a_double_first():
    model = torch.nn.Sequential(HalfSpace()).eval()
    model.temperature = torch.nn.Parameter(torch.ones((), dtype=torch.float64))
    return model


@pytest.mark.parametrize(
    "model",
    [
        Then(torch.squeeze),
        Then(lambda z: torch.nn.functional.pad(z, (0, 1), value=-torch.inf)),
        Then(lambda z: z[:, 1].sigmoid()),
        with_a_double_first(),
        lambda x: HalfSpace()(x).softmax(1),
    ],
    ids=["squeezed", "masked", "one probability", "mixed types", "function of tensors"],
)
def test_odd_models_give_their_sets(model):
    assert answers_rightly(quickly(model, X[:33], Y[:33], batch_size=1055))


@pytest.mark.parametrize(
    "classifier", [LogisticRegression(), LinearSVC(), RandomForestClassifier(3, random_state=0)]
)
def test_a_classifier_brings_its_labels_and_columns(classifier, tmp_path):
    noisy = X + np.random.default_rng(0).normal(0, 0.03, X.shape)
    table, names = pandas.DataFrame(noisy, columns=list("abcd")), np.array(["above", "below"])[Y]
    predictor = quickly(classifier.fit(table, names), X, names, sigma=0.03, radius=0.01)
    predictor.save(tmp_path)
    assert answers_rightly(colep.load(tmp_path, model=pickle.loads(pickle.dumps(classifier))))
    classifier.fit(table, names[::-1])
    assert answers_rightly(predictor)
    assert (predictor.classes, predictor.columns) == (["above", "below"], list("abcd"))
    with pytest.raises(colep.InputError, match="weights of model differ"):
        colep.load(tmp_path, model=classifier)


def test_a_saved_predictor_stands_alone_and_holds_no_data(templates, tmp_path):
    network = onnx.load(templates.file)
    onnx.helper.set_model_props(network, {"colep.sigma": "0.1"})
    onnx.save(network, templates.file, save_as_external_data=True, location="weights")
    x, y = templates.sample(50)
    secret = {"slurm.setup": ["export TOKEN=secret"]}
    run = quickly(templates.file, x, y, sigma=None, radius=[0, 0.02, 0.04], set=secret)
    colep.load(run.folder, radius=0.02).save(tmp_path / "saved")
    with pytest.raises(TypeError, match=r"predictor\.save"):
        pickle.dumps(run)
    with pytest.raises(colep.InputError, match="is a run folder"):
        run.save(run.folder)
    templates.file.unlink()
    saved = (tmp_path / "saved").rename(tmp_path / "moved")
    assert {path.name for path in files_in(saved)} == {
        "calibration.json",
        "templates.onnx",
        "weights",
    }
    text = (saved / "calibration.json").read_text()
    assert "secret" not in text and "/" not in text.replace("cpu/", "")
    predictor = colep.load(saved)
    assert predictor.radius == 0.02 and predictor.predict(x)[range(50), y].mean() > 0.8


def test_an_adapted_module_brings_its_sigma_and_its_training_inputs(capsys):
    model = HalfSpace()
    model.colep_metadata = _provenance.metadata(0.07, _provenance.fingerprints(X[:3]))
    with pytest.raises(colep.InputError, match=r"trained on 2 of these inputs, such as x\[0\]"):
        quickly(model, X[1:], Y[1:], sigma=None)
    quickly(model, X[3:], Y[3:], sigma=None, progress=True)
    said = capsys.readouterr().err
    assert "σ = 0.07; averaged over 20 splits" in said and "95% interval" in said
    assert "warning" not in said


@pytest.mark.filterwarnings("ignore::colep.GuaranteeWarning")
def test_the_commands_needless_lines_are_left_out(templates, tmp_path, capsys, monkeypatch):
    """They are known by their wording, which must therefore not drift."""
    x, y = templates.sample(40)
    said = []
    for alpha, needless in enumerate([_summary.NEEDLESS] * 2 + [re.compile("$^")], start=1):
        monkeypatch.setattr(_summary, "NEEDLESS", needless)
        quickly(templates.file, x, y, alpha=alpha / 10, out=tmp_path / "a", progress=True).close()
        said.append(capsys.readouterr().err)
    for word in ("skipped", "experiment file"):
        assert word in said[2] and word not in said[0] + said[1]


def test_large_sets_are_explained(capsys):
    quickly(HalfSpace(), X, Y, sigma=5, radius=1)
    said = capsys.readouterr().err
    assert "noise is why the sets are large. model is right on 100% of x" in said
    assert "colep.adapt(model, x_train, y_train, radius=1)" in said and "order" not in said
    quickly(HalfSpace(), X, 1 - Y)
    assert "order of its outputs" in capsys.readouterr().err


def test_copies_among_a_modules_inputs_count_once():
    with pytest.warns(colep.GuaranteeWarning):
        predictor = quickly(HalfSpace(), np.repeat(X[-5:], 20, 0), np.repeat(Y[-5:], 20))
    assert predictor.predict(X[:2]).all()  # five inputs are too few for any threshold


def test_rows_of_a_table_are_held_to_its_columns():
    table = pandas.DataFrame(X, columns=list("abcd"))
    predictor, row = quickly(HalfSpace(), table, Y), table.iloc[0]
    assert predictor.predict([row, row]).shape == (2, 2)
    for rows in ([row[::-1]], [row, row[::-1]]):
        with pytest.raises(colep.InputError, match="column"):
            predictor.predict(rows)
