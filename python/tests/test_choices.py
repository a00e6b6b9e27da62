"""What calibrate chooses by itself: σ, and whether to use the rules."""

import base64
import json

import numpy as np
import pytest
from conftest import BLIND_WITH_RULES, HalfSpace, answers_rightly, margins, quickly

import colep
from colep import _calibrate, _choose, _command, _provenance

X, Y = margins(300)


def stored(out):
    experiment = json.loads((out / "manifest.json").read_text())["experiment"]
    tuned_on = np.frombuffer(base64.b64decode(experiment.get("tuned_on", "")), "<u8")
    return experiment["smoothing"]["sigma"], set(tuned_on.tolist())


def test_a_choice_is_cheap_and_outlasts_an_interruption(tmp_path, monkeypatch, capsys):
    passes, limit = [], [1.5 * 300 * 32]

    def model(x):
        passes.append(len(x))
        if sum(passes) > limit[0]:
            raise KeyboardInterrupt
        return x.sum(1, keepdims=True) * [10, -10]

    choose_sigma, costs = _calibrate.choose_sigma, []

    def counted(*arguments):
        before, chosen = sum(passes), choose_sigma(*arguments)
        costs.append(sum(passes) - before)
        return chosen

    monkeypatch.setattr(_calibrate, "choose_sigma", counted)
    options = {"sigma": None, "out": tmp_path, "batch_size": 512}
    with pytest.raises(KeyboardInterrupt):
        quickly(model, X, Y, **options)
    limit[0] = np.inf
    assert answers_rightly(quickly(model, X, Y, **options, radius=0.01))
    assert "σ stays as it was chosen" in capsys.readouterr().err
    assert len(costs) == 1 and costs[0] <= 300 * 32 and len(stored(tmp_path)[1]) == 60
    monkeypatch.setattr(_calibrate, "choose_sigma", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):  # only resampling chooses anew
        quickly(model, X, Y, **options, radius=0.01, resample=True)


def test_a_chosen_sigma_that_comes_back_keeps_its_inputs_aside(tmp_path, monkeypatch):
    x, y = margins(200)
    quickly(HalfSpace(), x, y, sigma=None, out=tmp_path / "first")
    sigma, chose = stored(tmp_path / "first")
    quickly(HalfSpace(), x, y, sigma=float(f"{sigma:g}"), out=tmp_path / "again")
    assert len(chose) == 40 and stored(tmp_path / "again")[1] == chose
    with pytest.raises(colep.InputError, match="tuned on"):
        quickly(HalfSpace(), x, y, sigma=sigma, set={"split.tuning": 0})
    monkeypatch.setattr(_calibrate, "CHOICES", _choose.Choices())  # as in another process
    quickly(HalfSpace(), x, y, sigma=sigma, out=tmp_path / "first", resample=True)
    assert stored(tmp_path / "first")[1] == chose


def test_copies_and_groups_of_what_calibrates_choose_nothing(tmp_path):
    x, y = np.concatenate([X, X[:100]]), np.concatenate([Y, Y[:100]])
    np.savetxt(tmp_path / "groups.txt", np.arange(400) // 2, "%d")
    groups = {"split.groups": tmp_path / "groups.txt"}
    with pytest.warns(colep.GuaranteeWarning, match="copies"):
        quickly(HalfSpace(), x, y, sigma=None, out=tmp_path / "run", set=groups)
    chose = np.isin(_provenance.fingerprints(x), np.array([*stored(tmp_path / "run")[1]], "<u8"))
    # A copy of one that calibrates would be marked along with it, and pass the 80 set aside.
    assert 30 < chose.sum() < 80 and (chose[::2] == chose[1::2]).all()


def test_every_kind_of_model_gets_about_the_same_sigma(templates, tmp_path, monkeypatch):
    x, y = templates.sample(600)

    def choice(model, name):
        """Stops before the run, and gives the σ that the run would have."""
        with pytest.raises(KeyboardInterrupt):
            quickly(model, x, y, sigma=None, radius=0.08, classes=5, out=tmp_path / name)
        experiment = json.loads((tmp_path / name / "python/experiment.yaml").read_text())
        return experiment["smoothing"]["sigma"]

    def call(command, *arguments, **options):
        if command == "run":
            raise KeyboardInterrupt
        return _command.call(command, *arguments, **options)

    monkeypatch.setattr(_calibrate, "call", call)
    of_file = choice(templates.file, "file")
    of_probabilities = choice(lambda x: templates.module(x).softmax(1), "function")
    assert of_probabilities != 0.08 and of_file == pytest.approx(of_probabilities, rel=0.4)
    monkeypatch.delattr(_calibrate, "choose_sigma")
    assert choice(templates.file, "file") == of_file


def test_rules_are_used_only_if_tuning_keeps_them(tmp_path, capsys):
    false = BLIND_WITH_RULES | {"model": HalfSpace(), "rules": ["light => dim", "dark => bright"]}
    assert quickly(x=X[::6], y=Y[::6], **false).method == "quorum"
    assert "could not be tuned: it takes 100 inputs" in capsys.readouterr().err
    dropped = quickly(x=X, y=Y, **false)
    dropped.save(tmp_path / "saved")
    for folder in (dropped.folder, tmp_path / "saved"):
        predictor = colep.load(folder, model=HalfSpace())
        assert predictor.method == "quorum" and answers_rightly(predictor)


@pytest.mark.filterwarnings("ignore::colep.GuaranteeWarning")
def test_noise_is_blamed_once_for_an_onnx_file(templates, capsys):
    quickly(templates.file, *templates.sample(100), sigma=2, radius=1)
    said = capsys.readouterr().err
    assert said.count("colep.adapt(") == 1 and "noise is why" in said and "order" not in said
