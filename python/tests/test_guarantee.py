import json
import re
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import BLIND_WITH_RULES, HalfSpace, Then, answers_rightly, margins

import colep
from colep import _command
from colep._models import Model

QUERIES = 4000
SLACK = 3 * np.sqrt(0.1 * 0.9 / QUERIES)


def worst_case_coverage(run, **options):
    x, y = margins(QUERIES, push=0.08)
    with colep.load(run, model=HalfSpace(), **options) as predictor:
        assert (predictor.method, predictor.guarantee) == ("quorum", "certified")
        return predictor.predict(x)[range(QUERIES), y].mean()


def test_the_worst_attack_leaves_the_promised_coverage(half_space_run, known_secrets):
    assert 0.9 - SLACK <= worst_case_coverage(half_space_run) <= 0.92 + SLACK


@pytest.mark.parametrize("method", ["quorum", "colep-quorum"])
def test_so_it_does_with_sigma_chosen_and_rules_tuned(method, known_secrets):
    # With rules, only the concept sees the input, so the same push is still the worst.
    models = {"model": HalfSpace()} if method == "quorum" else BLIND_WITH_RULES
    (x, y), (pushed, labels) = margins(1000), margins(QUERIES, push=0.08)
    with colep.calibrate(x=x, y=y, radius=0.08, draws=32, progress=False, **models) as predictor:
        assert (predictor.method, predictor.guarantee) == (method, "certified")
        sets = predictor.predict(pushed)
    assert 0.9 - SLACK <= sets[range(QUERIES), labels].mean() <= 0.94 + SLACK


def test_that_attack_defeats_radius_0_and_queries_without_noise(
    half_space_run, known_secrets, monkeypatch
):
    assert worst_case_coverage(half_space_run, radius=0) < 0.8
    noisy = Model.noisy
    monkeypatch.setattr(Model, "noisy", lambda m, x, rows, _, *rest: noisy(m, x, rows, 0, *rest))
    assert worst_case_coverage(half_space_run) < 0.8


def test_a_module_and_its_onnx_file_give_sets_of_one_size(templates, tmp_path):
    (x, y), (x_new, y_new) = templates.sample(1000), templates.sample(4000)
    sizes = []
    for name, model in {"module": templates.module, "onnx": templates.file}.items():
        out = tmp_path / name
        with colep.calibrate(model, x, y, sigma=0.1, radius=0.08, out=out) as p:
            sets = p.predict(torch.from_numpy(x_new))
            assert p.predict((255 * x_new[:2]).astype(np.uint8)).shape == (2, 5)
        assert sets[range(len(sets)), y_new].mean() > 0.9
        sizes.append(sets.sum(1).mean())
    assert 1.2 < sizes[0] < 3 and sizes[0] == pytest.approx(sizes[1], rel=0.06)

    with colep.load(tmp_path / "onnx") as predictor:
        with pytest.raises(colep.InputError, match=r"\[0, 1\]"):
            predictor.predict(x_new - 0.5)
        with pytest.raises(colep.InputError, match="first axis"):
            predictor.predict(x_new[0])
        assert predictor.predict(x_new[:0]).shape == (0, 5)
    with pytest.raises(colep.InputError, match="ONNX"):
        colep.load(tmp_path / "onnx", model=templates.module)


class Spy(HalfSpace):
    """Remembers its inputs, and then spoils them."""

    def __init__(self):
        super().__init__()
        self.seen = seen = []
        self.note = lambda x: seen.append(x)  # which a copy shares

    def forward(self, x):
        self.note(x.clone())
        logits = super().forward(x)
        x.zero_()
        return logits


def test_noise_is_fresh_shared_and_secret(tmp_path):
    main, concept = Spy(), Spy()
    concepts = {("bright", "dim"): concept}
    x, y = margins(100)
    predictor = colep.calibrate(
        main,
        x,
        y,
        sigma=0.1,
        draws=64,
        batch_size=100,
        classes=["light", "dark"],
        concepts=concepts,
        rules=["light => bright", "dark => dim"],
        method="colep-quorum",
        out=tmp_path,
    )

    def noise_of(inputs, draws):
        copies, shared = (torch.cat([x[:100] for x in spy.seen]) for spy in (main, concept))
        assert torch.equal(copies, shared)
        return copies.numpy() - np.repeat(inputs, draws, axis=0)

    recorded = np.load(tmp_path / "python/logits-0.npy")[..., 0]
    noise = [(recorded / main.slope - (x @ main.direction)[:, None]).ravel()]
    for _ in range(2):
        torch.manual_seed(0)
        np.random.seed(0)
        main.seen.clear()
        concept.seen.clear()
        predictor.predict(x)
        assert 32 * len(x) <= sum(map(len, main.seen)) < 1.01 * 32 * len(x)
        noise.append(noise_of(x, 32) @ main.direction)
    for part in noise:
        assert abs(part.mean()) < 0.01 and part.std() == pytest.approx(0.1, rel=0.06)
    # Repeated noise would show as near-equal neighbours; chance makes about 3% so close.
    gaps = np.diff(np.sort(np.concatenate(noise)))
    assert (gaps < 1e-6).mean() < 0.06

    explained = predictor.explain([[0.02] * 4])[0]
    assert (explained["method"], explained["guarantee"]) == ("colep-quorum", "certified")
    assert any(reason["rules"] for reason in explained["reasons"])
    with pytest.raises(colep.InputError, match=r"concepts\['bright', 'dim'\]"):
        colep.load(tmp_path, model=main, method="colep-quorum")


def test_all_of_x_calibrates():
    # At α = 0.1 the lowest of nine scores is the threshold, and eight give none.
    with pytest.warns(colep.GuaranteeWarning, match="clean-only"):
        predictor = colep.calibrate(HalfSpace(), *margins(9), sigma=0.1, method="smoothed-cp")
    calibration = json.loads((predictor.folder / "calibration.json").read_text())
    assert None not in calibration["thresholds"][0]["classes"]
    assert not predictor.caveats


def test_an_exported_program_with_one_column_gives_two_classes():
    x, y = (torch.from_numpy(array) for array in margins(200))
    network = torch.nn.Linear(4, 1, bias=False).eval()
    network.weight.data[:] = -10
    any_batch = ({0: torch.export.Dim.AUTO},)
    model = torch.export.export(network, (x.float(),), dynamic_shapes=any_batch).module()
    predictor = colep.calibrate(model, x, y, sigma=0.1, draws=32, radius=0.01)
    assert predictor.predict([[0.5] * 4, [-0.5] * 4]).tolist() == [[True, False], [False, True]]


def test_the_advice_on_rules_leads_to_a_predictor(tmp_path, capsys):
    # The main model reads one weak value, and the concept all four.
    x, y = margins(1500)
    x[:, 0] += np.random.default_rng(0).normal(0, 0.1, 1500)
    models = {
        "model": lambda x: x[:, :1] * [20, -20],
        "concepts": {"bright": lambda x: 20 * x.sum(1)},
    }
    rules = {"classes": ["light", "dark"], "rules": ["light => bright"]}
    untuned = {"conformal.methods": ["quorum", "colep-quorum"]}
    out = tmp_path / "here" / "a run"
    colep.calibrate(x=x, y=y, sigma=0.1, draws=32, out=out, set=untuned, **models, **rules)
    command = re.search("colep tune .*-tuned'?", capsys.readouterr().err)[0]
    program = f'colep() {{ {shlex.quote(_command.executable())} -q "$@"; }}; {command}'
    subprocess.run(["/bin/sh", "-c", program], check=True)
    moved = out.parent.rename(tmp_path / "there")
    tuned = colep.load(moved / "a run-tuned", **models)
    assert (tuned.method, tuned.guarantee, tuned.tries) == ("colep-quorum", "certified", 1)
    assert answers_rightly(tuned)


def test_a_copy_that_an_earlier_release_deployed_answers():
    """Its module gave one column, which that release recorded as two."""
    folder = Path(__file__).parent / "deployed-0.2"
    predictor = colep.load(folder, model=Then(lambda z: z[:, 1]))
    assert predictor.guarantee == "certified" and answers_rightly(predictor)
    with pytest.raises(colep.InputError, match="would lose noise"):
        predictor.predict([[1e9] * 4])
    with pytest.raises(colep.InputError, match="something else"):
        colep.load(folder, model=Then(lambda z: z[:, 0]))
