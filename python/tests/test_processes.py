import os
import signal
import subprocess
import threading
import time
import tracemalloc

import numpy as np
import pytest
import torch
from conftest import HalfSpace, margins

import colep
from colep._modules import Module
from colep._workspace import Workspace


class Interrupted(HalfSpace):
    def __init__(self, patience):
        super().__init__()
        self.patience, self.passes = patience, 0

    def forward(self, x):
        self.passes += len(x)
        if self.passes > self.patience:
            raise KeyboardInterrupt
        return super().forward(x)


def test_an_interrupted_recording_resumes_to_the_same_bytes(half_space_run, tmp_path):
    def calibrate(model, **options):
        colep.calibrate(model, *margins(1000), sigma=0.1, out=tmp_path, **options)
        return model.passes

    with pytest.raises(KeyboardInterrupt):
        calibrate(Interrupted(200_000))
    recording = tmp_path / "python/logits-0.npy"
    os.truncate(recording, recording.stat().st_size - 3)  # as after a kill
    assert 56_000 < calibrate(Interrupted(np.inf)) < 58_100  # what was left, and two batches
    assert recording.read_bytes() == (half_space_run / "python/logits-0.npy").read_bytes()
    assert calibrate(Interrupted(np.inf), alpha=0.05) < 100
    assert calibrate(Interrupted(np.inf), draws=4, resample=True) > 4000


def test_recording_holds_a_batch_in_memory_not_the_logits(tmp_path):
    modules, x = [Module(torch.nn.Linear(4, 500).eval(), "model")], margins(50)[0]
    workspace = Workspace(tmp_path)
    workspace.claim({"sigma": 0.1, "draws": 400, "seed": 0}, modules, x, resample=False)
    tracemalloc.start()
    workspace.record(modules, x, batch_size=128, progress=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < workspace.recording(0).stat().st_size / 20


@pytest.fixture
def children(monkeypatch):
    started = []

    class Noted(subprocess.Popen):
        def __init__(self, *arguments, **options):
            super().__init__(*arguments, **options)
            started.append(self)

    monkeypatch.setattr(subprocess, "Popen", Noted)
    return started


def test_one_child_serves_until_it_is_lost(half_space_run, children, monkeypatch):
    x, y = np.array([[0.5] * 4, [-0.5] * 4]), [0, 1]
    predictor = colep.load(half_space_run, model=HalfSpace())
    for _ in range(3):
        assert predictor.predict(x).argmax(1).tolist() == y
    assert len(children) == 1

    def interrupt():
        raise KeyboardInterrupt

    monkeypatch.setattr(children[0].stdout, "readline", interrupt)
    with pytest.raises(KeyboardInterrupt):
        predictor.predict(x[::-1])
    assert predictor.predict(x).argmax(1).tolist() == y  # not the reply that was left unread
    del predictor
    assert [child.poll() is None for child in children] == [False, False]


def test_run_gives_rows_errors_and_progress_and_saves_on_ctrl_c(
    templates, tmp_path, children, capsys
):
    x, y = templates.sample(64)
    np.savez(tmp_path / "data.npz", x=x, y=y)
    experiment = tmp_path / "experiment.yaml"
    experiment.write_text(
        "classes: [a, b, c, d, e]\ndata: {path: data.npz}\nsplit: {calibration: 40}\n"
        "models: [{file: templates.onnx, outputs: classes}]\nsmoothing: {sigma: 0.1}\n"
    )
    settings = {"smoothing.draws": np.int64(8), "conformal.methods": ["quorum"], "name": "é: #1"}
    rows = colep.run(experiment, out=tmp_path / "a", set=settings)
    assert [(row["method"], row["radius"]) for row in rows] == [("quorum", 0.05)]
    assert "\nsampling: " in capsys.readouterr().err
    with pytest.raises(colep.InputError, match="(?s)changed: sigma.*resample=True"):
        colep.run(experiment, out=tmp_path / "a", set=settings | {"smoothing.sigma": 0.2})

    def press_ctrl_c():
        while not (tmp_path / "b/manifest.json").exists():
            time.sleep(0.01)
        time.sleep(0.5)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    threading.Thread(target=press_ctrl_c, daemon=True).start()
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        colep.run(experiment, out=tmp_path / "b", set={"smoothing.draws": 8_000_000}, threads=1)
    signal.signal(signal.SIGINT, earlier)
    assert children[-1].returncode == 1
    assert list(tmp_path.glob("b/statistics/clean/*.npz"))
