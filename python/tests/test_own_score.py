import csv
import json
import runpy
import sys
from pathlib import Path

import numpy as np

from colep._command import call

EXPERIMENT = """
name: templates
classes: [a, b, c, d, e]
data: {path: images.npz}
split: {calibration: 200}
models: [{file: templates.onnx, outputs: classes}]
smoothing: {sigma: 0.1}
conformal: {radii: [0.1]}
attack: {steps: 3, draws: 2, limit: 100}
seed: 1
"""


def test_the_example_puts_its_score_into_the_same_table(templates, tmp_path, monkeypatch, capsys):
    x, y = templates.sample(300)
    np.savez(tmp_path / "images.npz", x=x.astype(np.float32), y=y)
    (tmp_path / "e.yaml").write_text(EXPERIMENT)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["own_score.py", "e.yaml"])
    runpy.run_path(str(Path(__file__).parents[1] / "own_score.py"))
    assert "aimed at the original model's score" in capsys.readouterr().out

    rows = json.loads(Path("runs/margin/results.json").read_text())["results"]
    coverage = {row["input"]: row["coverage"] for row in rows if row["method"] == "quorum"}
    assert 0.8 < coverage["attacked"] < coverage["clean"]

    call("figures", tmp_path / "runs/original", tmp_path / "runs/margin", f"--out={tmp_path}/f")
    with Path("f/table1.csv").open() as file:
        table = {
            (r["data_set"], r["series"], r["models"]): r["value"] for r in csv.DictReader(file)
        }
    assert float(table["templates", "quorum", "margin"]) == coverage["attacked"]
    assert ("templates", "quorum", "") in table
    assert "In margin, the attack is replayed" in Path("f/table1.tex").read_text()
