import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import zarr
from click.testing import CliRunner

from dask_frf import RandomForestClassifier, RandomForestRegressor, inspection, load
from dask_frf.cli import commands
from dask_frf.files import read_table
from tests.forests import assert_same_forest, mixed_table

X, Y, WEIGHTS = mixed_table(900)
X = X.round(3)
LABELS = np.array(["low", "mid", "high"])[Y]
TABLE = X.assign(id=[f"{k:05}" for k in range(len(X))], weight=WEIGHTS.round(3), label=LABELS)
TRAIN = "--target label --drop id --drop weight --model model --trees 20 --seed 0"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("table.csv", index=False)
    TABLE.to_parquet("table.parquet")


def run(line, fails=False):
    result = CliRunner().invoke(commands, line, catch_exceptions=False)
    assert (result.exit_code != 0) == fails, result.output
    return result.stderr if fails else result.stdout


@pytest.mark.quick
@pytest.mark.parametrize("data", ["table.csv", "table.parquet", "table.zarr"])
def test_train_predict_and_evaluate_agree_with_python(data):
    assert "900 rows of 11 columns" in run("convert table.parquet table.zarr")
    summary = run(f"train {data} {TRAIN}")
    forest = RandomForestClassifier(20, oob_score=True, random_state=0).fit(X, LABELS)
    assert_same_forest(load("model"), forest)
    for fact in "classification of label", "3 (high, low, mid)", "2 (colour, town)", "20, from seed 0", "This fit":
        assert fact in summary
    assert summary.count("Out of bag") == 1
    assert str(forest.oob_evaluation_) in summary
    assert f"{forest.oob_score_:.4f}" in summary

    run(f"predict model {data} --output out.parquet --proba --keep id")
    found = pd.read_parquet("out.parquet")
    assert list(found) == ["id", "prediction", "probability_high", "probability_low", "probability_mid"]
    assert found["id"].tolist() == TABLE["id"].tolist()
    assert found["prediction"].tolist() == forest.predict(X).tolist()
    np.testing.assert_array_equal(found.iloc[:, 2:], forest.predict_proba(X))

    expected = forest.evaluate(X, LABELS, TABLE["weight"])
    assert json.loads(run(f"evaluate model {data} --json --weight weight")) == expected.to_dict()
    assert "majority baseline" in run(f"evaluate model {data}")


@pytest.mark.parametrize("output", ["out.csv", "out.parquet", "out.zarr"])
def test_regression_from_a_users_own_zarr(output):
    features = X[["smooth", "twin", "count"]].to_numpy()
    group = zarr.open_group("own.zarr", mode="w")
    group.create_array("X", data=features, chunks=(200, 3))
    group.create_array("y", data=WEIGHTS, chunks=(300,))
    assert "regression of y" in run("train own.zarr --target y --model model --trees 3 --seed 0 --no-oob")
    run(f"predict model own.zarr --output {output}")
    expected = RandomForestRegressor(3, random_state=0).fit(features, WEIGHTS).predict(features)
    np.testing.assert_array_equal(read_table(output).compute()["prediction"], expected)


def test_a_model_trained_on_an_array_takes_the_columns_in_order():
    numbers = X[["twin", "smooth"]]
    forest = RandomForestClassifier(5, random_state=0).fit(numbers.to_numpy(), Y)
    forest.save("model")
    numbers.assign(y=Y)[["twin", "y", "smooth"]].to_csv("numbers.csv", index=False)
    assert "Pass --target" in run("evaluate model numbers.csv", fails=True)
    assert json.loads(run("evaluate model numbers.csv --target y --json"))["accuracy"] == forest.score(numbers, Y)
    run("predict model numbers.csv --keep y --output out.csv")
    assert pd.read_csv("out.csv")["prediction"].tolist() == forest.predict(numbers).tolist()


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--preset paper", {"n_estimators": 200, "max_bins": "sqrt", "redundancy": 1, "voting": "majority"}),
        ("--preset paper --trees 5 --redundancy -1", {"n_estimators": 5, "redundancy": -1, "max_bins": "sqrt"}),
        (
            "--preset fastrf",
            {"max_features": "fastrf", "features_per_tree": "fastrf", "categorical_split": "one_vs_rest"},
        ),
        ("--max-features 3 --min-samples-leaf 0.01", {"max_features": 3, "min_samples_leaf": 0.01}),
        ("--no-bootstrap --max-features all", {"bootstrap": False, "oob_score": False, "max_features": 1.0}),
        ("--sampling balanced --categorical count", {"sampling": "balanced", "categorical_features": ["count"]}),
    ],
)
def test_flags_become_parameters(flags, expected):
    run(f"train table.csv --target label --drop id --model model {flags}")
    assert load("model").get_params().items() >= expected.items()


def test_train_lists_more_categorical_features_than_describe_does():
    TABLE.assign(**{f"c{k}": X["colour"] for k in range(8)}).to_parquet("table.parquet")
    assert "10 (colour, town, c0, c1, c2, c3, c4, c5, c6, c7)" in run(f"train table.parquet {TRAIN} --no-oob")


def test_weights_and_groups():
    run("train table.parquet --target label --weight weight --group town --drop id --model model --trees 20 --seed 0")
    forest = RandomForestClassifier(20, random_state=0).fit(X.drop(columns="town"), LABELS, TABLE["weight"], X["town"])
    assert_same_forest(load("model"), forest)


def test_whole_numbers_need_a_task_unless_there_are_two():
    TABLE.assign(two=Y % 2).to_csv("table.csv", index=False)
    options = "--drop id --model model --trees 2 --no-oob"
    assert "Pass --task classification or --task regression" in run(
        f"train table.csv --target count {options}", fails=True
    )
    assert "regression" in run(f"train table.csv --target count --task regression {options}")
    assert "classification" in run(f"train table.csv --target two {options}")


def test_a_late_fraction_makes_a_quantity(monkeypatch):
    monkeypatch.setattr("dask_frf.files.text.SPAN_CHARS", 10_000)
    TABLE.assign(late=[*Y[:-1], 0.5]).to_csv("table.csv", index=False)
    assert "regression" in run("train table.csv --target late --drop id --model model --dry-run")


def test_convert_imports_nothing_heavy():
    heavy = {"dask.array", "dask.dataframe", "distributed", "numba", "scipy", "sklearn"}
    script = "import sys, dask_frf.cli; dask_frf.cli.commands(standalone_mode=False); print(*sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", script, "convert", "table.csv", "t.zarr"], text=True)
    assert "900 rows" in printed
    assert not heavy.intersection(printed.split())


def test_a_model_path_that_cannot_be_written_stops_the_command_before_the_fit(monkeypatch, tmp_path):
    def refuse(folder, *args, **options):
        raise PermissionError(f"{folder.path} is read-only")

    monkeypatch.setattr("dask_frf.storage.folder.Folder.write", refuse)
    monkeypatch.setattr("dask_frf.estimators.base.fit_forest", lambda *args: pytest.fail("The fit began."))
    assert "is read-only" in run(f"train table.csv {TRAIN}", fails=True)
    assert not (tmp_path / "model").exists()


def test_a_dry_run_trains_nothing(tmp_path):
    assert "900 rows of 8 features" in run(f"train table.csv {TRAIN} --dry-run")
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"train absent.csv {TRAIN}", "absent.csv does not exist"),
        ("train table.csv --target lable --model new", "--target needs the column 'lable'"),
        (f"train table.csv {TRAIN} --drop nothing", "--drop needs the column 'nothing'"),
        ("train table.csv --target label --model table.parquet", "is not a dask-frf model"),
        ("train table.csv --target label --model table.csv/model", "table.csv"),
        (f"train table.csv {TRAIN} --max-features many", "'max_features' parameter"),
        (f"train table.csv {TRAIN} --memory-budget 1kB", "Set memory_budget to at least"),
        (f"train table.csv {TRAIN} --workers 1 --scheduler tcp://127.0.0.1:1", "not both"),
        ("train table.csv --target smooth --model new --preset paper", "cannot be used for regression"),
        ("train table.csv --target gappy --model new", "y contains NaN"),
        ("predict model table.csv --output table.csv", "--output is the data itself"),
        ("predict model table.csv --output out.xlsx", "--output must end in"),
        ("importance model narrow.csv --output out.xlsx", "--output must end in"),  # before the data is read
        ("predict model narrow.csv --output out.csv", "The model needs the column 'twin'"),
        ("predict table.csv table.csv --output out.csv", "is not a saved model"),
    ],
)
def test_bad_input_gets_a_message_and_loses_nothing(line, message, tmp_path):
    RandomForestClassifier(2).fit(X, LABELS).save("model")
    X.drop(columns="twin").to_csv("narrow.csv", index=False)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    assert message in run(line, fails=True)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before


def test_on_a_scheduler_and_on_local_workers(_cluster):
    def command(line):
        done = subprocess.run([sys.executable, "-m", "dask_frf", *line.split()], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        assert "Traceback" not in done.stderr
        return done.stderr

    assert "Growing trees: done" in command(f"train table.csv {TRAIN} --scheduler {_cluster.scheduler_address}")
    forest = RandomForestClassifier(20, random_state=0).fit(X, LABELS)
    assert_same_forest(load("model"), forest)
    assert command("predict model table.parquet --output out.csv --workers 1 --quiet") == ""
    assert pd.read_csv("out.csv")["prediction"].tolist() == forest.predict(X).tolist()
    command(f"convert table.csv table.zarr --scheduler {_cluster.scheduler_address}")
    pd.testing.assert_frame_equal(read_table("table.zarr").compute(), read_table("table.csv").compute())


@pytest.mark.parametrize(
    ("flags", "measure", "options"),
    [
        ("", "permutation_importance", {}),
        ("--held-out --scoring error", "permutation_importance", {"held_out": True, "scoring": "error"}),
        ("--method dropout --unadjusted", "dropout_importance", {"adjusted": False}),
        ("--interactions --feature town --feature twin", "permutation_interactions", {"features": ["town", "twin"]}),
        ("--interactions --method dropout", "dropout_interactions", {}),
    ],
)
def test_importances_as_a_table_and_as_a_file(flags, measure, options):
    run(
        "train table.csv --target label --weight weight --drop id --model model --trees 200 --features-per-tree dropout"
    )
    frame = TABLE.drop(columns=["weight"] if "held_out" in options else [])
    expected = getattr(inspection, measure)(load("model"), frame, "label", **options).reset_index()
    run(f"importance model table.csv {flags} --output found.csv")
    pd.testing.assert_frame_equal(pd.read_csv("found.csv"), expected, check_dtype=False)
    assert expected.iloc[0, 0] in run(f"importance model table.csv {flags}")


def test_train_can_prune():
    summary = run(f"train table.parquet {TRAIN} --prune")
    pruned = RandomForestClassifier(20, oob_score=True, random_state=0).fit(X, LABELS).prune(X, LABELS)
    assert_same_forest(load("model"), pruned)
    assert f"to --min-samples-split {pruned.min_samples_split}:" in summary
    assert f"{pruned.oob_score_:.4f}" in summary
    assert "--prune cannot follow" in run(f"train table.parquet {TRAIN} --prune --no-bootstrap", fails=True)
