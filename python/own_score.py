"""Tries a score of your own on the draws that a run kept, clean and attacked.

    python own_score.py EXPERIMENT
    colep figures runs/original runs/margin --out figures

The experiment has an attack, and its first model's first columns are the classes.
"""

import sys
from pathlib import Path

import numpy as np

import colep

settings = {"smoothing.draws": 64, "conformal.methods": ["quorum", "rscp"]}
rows = colep.run(sys.argv[1], "runs/original", set=settings | {"smoothing.keep_draws": 64})


def score(outputs: np.ndarray) -> np.ndarray:
    """Each class's lead over its best rival, squeezed into [0, 1]. It must read one draw alone."""
    logits = outputs[..., : len(rows[0]["classes"])]
    second, first = np.split(np.sort(logits)[..., -2:], 2, axis=-1)
    return 0.5 + 0.5 * np.tanh((logits - np.where(logits == first, second, first)) / 8)


draws, mine = Path("runs/original/draws"), Path("runs/margin.npy").resolve()
np.save(mine, score(np.load(draws / "model-0.npy")))
for file in draws.glob("model-0.attack-*.npz"):
    kept, target = np.load(file), mine.with_name(file.name.replace("model-0", mine.stem))
    np.savez(target, outputs=score(kept["outputs"]), index=kept["index"], settings=kept["settings"])

model = {"recorded": str(mine), "outputs": "classes", "activation": "none"}
replay = settings | {"models": [model], "knowledge": None}
for row in colep.run(sys.argv[1], "runs/margin", set=replay, resample=True):
    print(*(row[key] for key in ("method", "radius", "input", "coverage", "set_size", "warnings")))
