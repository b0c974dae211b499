import subprocess
import sys
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import pytest

FOLDER = Path(__file__).parents[1] / "benchmarks"


@pytest.fixture
def measuring(monkeypatch):
    monkeypatch.syspath_prepend(FOLDER)
    return import_module("measuring")


def test_calls_take_turns_and_only_a_slow_peer_drops_out(measuring, monkeypatch):
    log = []
    monkeypatch.setattr(measuring, "time", SimpleNamespace(perf_counter=lambda: sum(cost for _, cost in log)))

    def call(name, *costs):
        remaining = iter(costs)
        return lambda: log.append((name, next(remaining)))

    best = measuring.race([call("ours", 50, 2, 3)], [call("slow", 20), call("fast", 4, 5, 1)], rounds=3, patience=10)
    assert best == [2, 20, 1]
    assert [name for name, _ in log] == ["ours", "slow", "fast", "ours", "fast", "ours", "fast"]


def test_a_failed_row_fails_the_run_but_spares_the_other_rows(measuring, capsys):
    assert measuring.run_each(["1", "bad", "2000"], lambda name: measuring.row(int(name))) == "Failed: bad"
    printed = capsys.readouterr()
    assert printed.out == "| 1 |\n| 2,000 |\n"
    assert "ValueError" in printed.err


def test_speed_prints_whole_rows_and_draws_its_chart(tmp_path):
    chart = tmp_path / "speed.png"
    options = "--peers", "scikit-learn", "--scale", "0.001", "--rounds", "1", "--chart", chart
    command = sys.executable, FOLDER / "speed.py", tmp_path, "many_classes", "friedman", *options
    printed = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    results, means = printed.strip().split("\n\n")
    for table, names in (results, ["many_classes", "friedman"]), (means, ["tuned on", "not tuned on"]):
        titles, _, *rows = (line.strip("| ").split(" | ") for line in table.splitlines())
        assert [cells[0] for cells in rows] == names
        assert all(len(cells) == len(titles) and all(cells) for cells in rows)
    assert chart.read_bytes().startswith(b"\x89PNG")


def test_error_rates_counts_each_side_of_zero(measuring):
    error_rates = import_module("error_rates")
    alone, pairs = error_rates.z_scores("mixed", "dropout", error_rates.RandomForestRegressor, seed=0, n_rows=300)
    alone[:], pairs[:] = 0, 0
    alone[["strong", "useless count 0", "useless rare 0", "useless rare 1"]] = 3, 3, -3, -3
    pairs[error_rates.WEAK_PAIR], pairs["weak", "useless count 0"] = 3, 3
    found = {title: share for title, share in error_rates.rates(alone, pairs).items() if share}
    expected = {"useless feature": 1 / 8, "below zero": 2 / 8, "useless pair": 1 / 76}
    assert found == pytest.approx(expected | {"strong feature": 1, "weak pair": 1})
