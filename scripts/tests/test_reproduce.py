import csv
import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
RADII = ["0.125", "0.25", "0.5"]


@pytest.fixture(scope="module")
def environment(tmp_path_factory: pytest.TempPathFactory) -> dict[str, str]:
    if "COLEP_TEST_DATA" not in os.environ:
        pytest.skip("COLEP_TEST_DATA is not set")
    colep = tmp_path_factory.mktemp("bin") / "colep"
    subprocess.run(["go", "build", "-o", colep, "./cmd/colep"], cwd=ROOT, check=True)
    return os.environ | {"COLEP": str(colep)}


def values(figure: Path, quantity: str, source: str = "measured") -> dict[tuple[str, str], float]:
    with figure.open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["quantity"] == quantity]
    return {(r["series"], r["radius"]): float(r["value"]) for r in rows if source in r["source"]}


def settings(*pairs: str) -> list[str]:
    return [f"--set={pair}" for pair in pairs]


@pytest.mark.parametrize(("name", "folder"), [("gtsrb", "gtsrb12"), ("cifar10", "cifar10")])
def test_the_trained_networks_give_the_papers_tables(
    name: str, folder: str, environment: dict[str, str], tmp_path: Path
) -> None:
    data = Path(environment["COLEP_TEST_DATA"], folder, "test.npz")
    command = [ROOT / "scripts/reproduce.sh", name, "--trained", "--data", data, "--out", tmp_path]
    few = settings("data.keep=null", "data.sample=140", "split.calibration=100", "split.repeats=2")
    quick = settings("smoothing.draws=8", "attack={steps: 3, draws: 1}")
    subprocess.run([*command, *few, *quick], env=environment | {"PYTHON": "false"}, check=True)
    figures = tmp_path / "figures"

    table = values(figures / "table1.csv", "coverage")
    assert {(row, r) for row in ("cp", "smoothed-cp", "colep") for r in RADII} <= set(table)
    assert table["cp", "0.5"] < table["smoothed-cp", "0.5"] <= table["colep", "0.5"]
    published = values(figures / "table1.csv", "coverage", "published")
    assert len(published) == (9 if name == "gtsrb" else 0)

    worst = values(figures / "figure2.csv", "worst_case_coverage")
    assert {(row, r) for row in ("rscp", "colep") for r in RADII} <= set(worst)
    printed = values(figures / "figure2.csv", "theorem3_as_printed")
    assert set(printed) == {(row, r) for row in ("rscp-paper", "colep-paper") for r in RADII}

    for quantity in "coverage", "set_size":
        rows = values(figures / "figure3.csv", quantity)
        assert {(row, "0.25") for row in ("cp", "rscp", "colep")} <= set(rows)
