import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from dask_frf.cli import commands

X = np.random.default_rng(0).normal(size=200)
TRAIN = "train table.parquet --target y --model model --trees 25 --seed 0"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(line):
    return CliRunner().invoke(commands, line, catch_exceptions=False)


@pytest.mark.parametrize(
    ("labels", "typed", "meant"),
    [(["legit", "fraud"], "legit", "legit"), ([0, 1], "0", 0), ([0.0, 1.0], "0", 0.0), ([False, True], "false", False)],
)
def test_the_flag_names_a_class_of_any_type(labels, typed, meant):
    pd.DataFrame({"x": X, "y": np.where(X > 1, labels[1], labels[0])}).to_parquet("table.parquet")
    assert f"recall of {meant!r}" in run(f"{TRAIN} --pos-label {typed}").stdout
    assert f"recall of {meant!r}" in run("describe model").stdout
    assert json.loads(run("evaluate model table.parquet --json").stdout)["pos_label"] == labels[1]
    assert json.loads(run(f"evaluate model table.parquet --json --pos-label {typed}").stdout)["pos_label"] == meant
    assert "'7' is not one of the classes" in run("evaluate model table.parquet --pos-label 7").stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [("2", "which are 0, 1"), ("1 --task regression", "cannot be used for regression"), ("1 --no-oob", "out-of-bag")],
)
def test_train_refuses_it_before_the_fit(flags, message, tmp_path):
    pd.DataFrame({"x": X, "y": (X > 1).astype(int)}).to_parquet("table.parquet")
    assert message in run(f"{TRAIN} --pos-label {flags}").stderr
    assert not (tmp_path / "model").exists()
