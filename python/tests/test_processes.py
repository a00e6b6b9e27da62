import os
import signal
import subprocess
import sys
import threading
import time
import tracemalloc
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import HalfSpace, Then, answers_rightly, margins, quickly

import colep
from colep import _command, _inputs


def calibrate_until(patience, out, **options):
    """Returns the number of passes."""
    passes = 0

    def count(logits):
        nonlocal passes
        passes += len(logits)
        if passes > patience:
            raise KeyboardInterrupt
        return logits

    colep.calibrate(Then(count), *margins(1000), sigma=0.1, out=out, **options)
    return passes


def test_an_interrupted_recording_resumes_to_the_same_bytes_after_a_move(half_space_run, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        calibrate_until(200_000, tmp_path / "old")
    out = (tmp_path / "old").rename(tmp_path / "new")
    recording = out / "python/logits-0.npy"
    os.truncate(recording, recording.stat().st_size - 3)  # as after a kill
    assert 56_000 < calibrate_until(np.inf, out) < 60_000  # what was left, and a few batches
    assert recording.read_bytes() == (half_space_run / "python/logits-0.npy").read_bytes()
    out = out.rename(tmp_path / "newer")
    assert answers_rightly(colep.load(out, model=HalfSpace()))
    assert calibrate_until(np.inf, out, alpha=0.05) < 1000

    # The old predictor stays up until its successor has been recorded.
    with pytest.raises(KeyboardInterrupt):
        calibrate_until(5000, out, draws=8, resample=True)
    assert colep.load(out, model=HalfSpace()).alpha == 0.05
    assert 3000 < calibrate_until(np.inf, out, draws=8, resample=True) < 6000
    assert len(list((out / "python").iterdir())) == 5


def test_memory_holds_a_batch_not_the_logits_nor_a_stream(tmp_path):
    def stream():
        for _ in range(100):
            yield np.random.default_rng().random((5, 20_000), np.float32), np.arange(5)

    tracemalloc.start()
    quickly(torch.nn.Linear(4, 500).eval(), *margins(50), draws=400, batch_size=128, out=tmp_path)
    assert (
        tracemalloc.get_traced_memory()[1] < (tmp_path / "python/logits-0.npy").stat().st_size / 8
    )
    inputs = _inputs.read(stream())
    assert tracemalloc.get_traced_memory()[1] < inputs.x.shape[0] * 20_000 * 4 / 8
    tracemalloc.stop()


def test_a_second_writer_is_refused(tmp_path):
    second = f"import colep; colep.run('absent.yaml', out={str(tmp_path)!r})"
    refusals = []

    def intrude(logits):
        if len(logits) > 100 and not refusals:
            refusals.append(subprocess.run([sys.executable, "-c", second], capture_output=True))
            with pytest.raises(colep.InputError, match="another call is writing"):
                quickly(HalfSpace(), *margins(50), out=tmp_path, resample=True)
        return logits

    assert answers_rightly(quickly(Then(intrude), *margins(50), out=tmp_path))
    assert b"another call is writing" in refusals[0].stderr


def test_resample_mends_a_folder(tmp_path):
    quickly(HalfSpace(), *margins(50), out=tmp_path)
    whole = (tmp_path / "python/logits-0.npy").read_bytes()
    for name, content in [
        ("logits-0.npy", whole + whole[128:]),
        ("logits-0.npy", whole[:128] + whole[132:] + bytes(4)),
        ("source.json", b'{"sett'),
    ]:
        (tmp_path / "python" / name).write_bytes(content)
        with pytest.raises(colep.InputError, match="damaged.*resample=True"):
            quickly(HalfSpace(), *margins(50), out=tmp_path)
        assert answers_rightly(quickly(HalfSpace(), *margins(50), out=tmp_path, resample=True))
        assert (tmp_path / "python/logits-0.npy").read_bytes() == whole


FORKS_AND_IS_KILLED = """
import os, subprocess, sys, time, colep, numpy
x = numpy.random.default_rng(0).random((40, 3, 4, 6))
y = numpy.arange(40) % 5
predictor = colep.calibrate(sys.argv[1], x, y, sigma=0.1, draws=1, progress=False)
if (fork := os.fork()) == 0:
    sys.exit()  # which must leave the predictor and its folder alone
os.waitpid(fork, 0)
assert predictor.results and predictor.predict(x).shape == (40, 5)
if (fork := os.fork()) == 0:
    time.sleep(60)  # holding the predictor's pipes open
    os._exit(0)
class Announced(subprocess.Popen):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        print(fork, predictor._child.process.pid, self.pid, flush=True)
subprocess.Popen = Announced
colep.calibrate(sys.argv[1], x, y, sigma=0.1, draws=8_000_000, classes=5, threads=1, progress=False)
"""


def is_running(pid):
    with suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    return False


def test_children_end_when_python_is_killed(templates, tmp_path):
    command = [sys.executable, "-c", FORKS_AND_IS_KILLED, templates.file]
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as python:
        fork, *children = map(int, python.stdout.readline().split())
        python.kill()
    for _ in range(300):
        if not (left := list(filter(is_running, children))):
            break
        time.sleep(0.05)
    for pid in (fork, *left):
        os.kill(pid, signal.SIGKILL)
    assert not left


def test_an_importable_onnx_runtime_is_found(monkeypatch):
    pytest.importorskip("onnxruntime")
    monkeypatch.delenv("COLEP_ONNXRUNTIME", raising=False)
    assert Path(_command.environment()["COLEP_ONNXRUNTIME"]).name.startswith("libonnxruntime.")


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
    x, y = np.array([[0.15] * 4, [-0.15] * 4]), [0, 1]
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
