"""`predict --keep` passes columns through with their values and types."""

import csv
import datetime as dt
import json
import subprocess
import sys
import uuid
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zarr
from click.testing import CliRunner

from dask_frf import RandomForestClassifier, load
from dask_frf.cli import commands
from dask_frf.files import read_table

LONG = [10**19 + 1, 10**19 + 2, 10**19 + 3]
UUIDS = [uuid.UUID(int=1), uuid.UUID(int=2**127), None]
FLAT = {  # Each column, and its cells in a CSV.
    "long": (pa.array(map(Decimal, LONG), pa.decimal128(38, 0)), list(map(str, LONG))),
    "price": (pa.array([Decimal("-0.1"), Decimal(0), None], pa.decimal128(30, 8)), ["-0.10000000", "0.00000000", ""]),
    "country": (pa.array(["NA", "007", None]), ["NA", "007", ""]),
    "phone": (pa.array(["+15550100", " é ", "null"]), ["+15550100", " é ", "null"]),
    "blob": (pa.array([b"\xff\x00", b"text", None]), ["\\xff00", "text", ""]),
    "uuid": (pa.array([each and each.bytes for each in UUIDS], pa.uuid()), [str(each or "") for each in UUIDS]),
    "day": (pa.array([dt.date(2024, 1, 31), dt.date(9999, 12, 31), None]), ["2024-01-31", "9999-12-31", ""]),
    "clock": (pa.array([dt.time(9, 30), dt.time(0), None], pa.time32("ms")), ["09:30:00.000", "00:00:00.000", ""]),
    "gappy": (pa.array([2**62 + 1, None, 0]), [str(2**62 + 1), "", "0"]),
    "hash": (pa.array([2**64 - 1, 1, 0], pa.uint64()), [str(2**64 - 1), "1", "0"]),
    "flag": (pa.array([True, None, False]), ["true", "", "false"]),
    "whole": (pa.array([12345678901.0, 1.0, None]), ["12345678901", "1", ""]),
    "wait": (pa.array([90, 0, None], pa.duration("s")), ["P0DT0H1M30S", "P0DT0H0M0S", ""]),
    "at": (
        pa.array([1, 0, None], pa.timestamp("ns", "UTC")),
        ["1970-01-01 00:00:00.000000001Z", "1970-01-01 00:00:00.000000000Z", ""],
    ),
}
NESTED = {
    "tags": pa.array([[1, None], [], None]),
    "point": pa.array([{"a": "é", "b": [1.5]}, None, {"a": None, "b": []}]),
    "pairs": pa.array([[("k", 1)], [], None], pa.map_(pa.string(), pa.int8())),
}
ODD = {
    "kind": pa.array(["b", "a", None]).dictionary_encode(),
    "nothing": pa.nulls(3),
    "half": pa.array(np.array([0.5, 1, 2], "f2")),
}
X = [1.0, 99.0, 2.0]


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fit(pd.DataFrame({"x": np.arange(100.0)}), np.arange(100) > 50)


def fit(features, labels):
    RandomForestClassifier(3, bootstrap=False, max_features=1.0, random_state=0).fit(features, labels).save("model")


def run(line):
    result = CliRunner().invoke(commands, line, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def predict(data, output, keep=()):
    run(["predict", "model", data, "--output", output, *(f"--keep={name}" for name in keep)])
    if output.endswith(".csv"):
        with open(output, newline="", encoding="utf-8") as file:
            return {name: cells for name, *cells in zip(*csv.reader(file), strict=True)}
    return pq.read_table(output) if output.endswith(".parquet") else read_table(output).compute()


@pytest.fixture
def stored():
    columns = {name: values for name, (values, _) in FLAT.items()} | NESTED | ODD
    pq.write_table(pa.table(columns | {"x": X}), "new.parquet", row_group_size=2)
    return pq.read_table("new.parquet").drop_columns("x")


def test_parquet_to_parquet(stored):
    found = predict("new.parquet", "out.parquet", stored.column_names)
    assert found.schema.types[:-1] == stored.schema.types
    assert found.to_pydict() == stored.to_pydict() | {"prediction": [False, True, False]}
    by_pandas = pd.read_parquet("out.parquet", columns=["gappy", "hash"])
    assert by_pandas.dtypes.tolist() == ["Int64", "uint64"]
    assert by_pandas["gappy"][0] == 2**62 + 1


def test_parquet_to_csv(stored):
    found = predict("new.parquet", "out.csv", stored.column_names)
    assert {name: found[name] for name in FLAT} == {name: cells for name, (_, cells) in FLAT.items()}
    assert [json.loads(cell or "null") for cell in found["point"]] == NESTED["point"].to_pylist()
    assert [found[name] for name in ODD] == [["b", "a", ""], ["", "", ""], ["0.5", "1", "2"]]


def test_parquet_to_zarr_and_on(stored):
    found = predict("new.parquet", "out.zarr", [*stored.column_names, "x"])
    assert found["long"].tolist() == LONG
    assert found["tags"].tolist()[:2] == ["[1, null]", "[]"]
    again = predict("out.zarr", "out.parquet", FLAT)
    assert again.drop_columns("prediction").to_pydict() == stored.select(list(FLAT)).to_pydict()


def test_on_a_cluster(stored, _cluster):
    keep = [f"--keep={name}" for name in stored.column_names]
    line = ["predict", "model", "new.parquet", "--output=out.parquet", f"--scheduler={_cluster.scheduler_address}"]
    subprocess.run([sys.executable, "-m", "dask_frf", *line, *keep], check=True)
    assert pq.read_table("out.parquet").drop_columns("prediction").to_pydict() == stored.to_pydict()


@pytest.mark.parametrize("output", ["out.parquet", "out.csv", "out.zarr"])
def test_no_rows(stored, output):
    pq.write_table(pq.read_table("new.parquet").slice(0, 0), "none.parquet")
    found = predict("none.parquet", output, stored.column_names)
    assert len(found["long"]) == len(found["prediction"]) == 0


MAX_CELLS = {
    "long": list(map(str, LONG)),
    "zip": ["007", "7", "070"],
    "country": ["NA", "FR", "DE"],
    "price": ["1.10", "12345678901234567.89", "3"],
    "count": ["1", "2", "3"],
}


@pytest.mark.parametrize("are_features", [False, True])
@pytest.mark.parametrize("output", ["out.parquet", "out.csv", "out.zarr"])
@pytest.mark.parametrize("data", ["new.csv", "new.zarr"])
def test_the_cells_of_a_csv(data, output, are_features):
    pd.DataFrame(MAX_CELLS).assign(x=X, y=["a", "b", "a"]).to_csv("new.csv", index=False)
    run("convert new.csv new.zarr")
    if are_features:
        run(f"train {data} --target y --model model --trees 2 --no-oob")
        assert list(load("model").feature_names_in_) == [*MAX_CELLS, "x"]
    found = predict(data, output, MAX_CELLS)
    found = found.to_pydict() if output == "out.parquet" else found
    is_typed = output != "out.csv" and (are_features or data == "new.zarr")
    assert {name: list(found[name]) for name in MAX_CELLS} == MAX_CELLS | ({"count": [1, 2, 3]} if is_typed else {})


def test_kept_features_of_parquet(stored):
    names = [name for name in FLAT if name not in ("country", "phone")]
    pq.write_table(stored.select(names).append_column("y", pa.array(["a", "b", "a"])), "train.parquet")
    run("train train.parquet --target y --model model --trees 2 --no-oob")
    assert predict("new.parquet", "out.parquet", names).select(names).equals(stored.select(names))
    run("convert train.parquet train.zarr")
    exact = ["long", "price", "blob", "gappy"]
    assert predict("train.zarr", "out.parquet", exact).select(exact).equals(stored.select(exact))


def test_periods_in_a_process_that_has_not_met_one():
    months = pd.period_range("2024-01", periods=3, freq="M")
    pd.DataFrame({"x": X, "month": months}).to_parquet("new.parquet")
    line = "-m dask_frf predict model new.parquet --output out.parquet --keep month"
    subprocess.run([sys.executable, *line.split()], check=True)
    assert pd.read_parquet("out.parquet")["month"].tolist() == list(months)
    assert predict("new.parquet", "out.csv", ["month"])["month"] == ["2024-01", "2024-02", "2024-03"]
    assert read_table("new.parquet").compute()["month"].diff().tolist()[1:] == [1, 1]


def test_arff():
    header = "@attribute id numeric\n@attribute land {NA,'?'}\n@attribute note string\n@attribute x real\n@data\n"
    Path("new.arff").write_text(f"{header}{LONG[0]},NA,007,1.5\n{LONG[1]},'?','it\\'s',99\n{LONG[2]},?,?,2\n")
    expected = {"id": MAX_CELLS["long"], "land": ["NA", "?", None], "note": ["007", "it's", None], "x": [1.5, 99, 2]}
    assert predict("new.arff", "out.parquet", expected).drop_columns("prediction").to_pydict() == expected


def test_a_users_own_zarr():
    group = zarr.open_group("new.zarr", mode="w", zarr_format=2)
    columns = {"x": X, "id": [2**62 + 1, 2, 3], "blob": [b"\xff", b"a", b"b"], "land": ["NA", "", "007"]}
    for name, values in columns.items():
        group.create_array(name, data=np.array(values))
    assert predict("new.zarr", "out.parquet", columns).drop_columns("prediction").to_pydict() == columns


def test_partition_keys_and_a_column_that_came_later():
    for folder, columns in {"shop=007/year=2023": {}, "shop=7/year=2024": {"id": [2**62 + 1]}}.items():
        Path("new", folder).mkdir(parents=True)
        pq.write_table(pa.table({"x": [1.0], **columns}), f"new/{folder}/0.parquet")
    expected = {"shop": ["007", "7"], "year": [2023, 2024], "id": [None, 2**62 + 1]}
    assert predict("new", "out.parquet", expected).drop_columns("prediction").to_pydict() == expected


@pytest.mark.parametrize("last", [dt.datetime(9999, 12, 31), pd.Timestamp(1)])
def test_sparks_times_keep_their_range_or_their_nanoseconds(last):
    table = pa.table({"x": [1.0], "at": pa.array([last], pa.timestamp(getattr(last, "unit", "us")))})
    pq.write_table(table, "new.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    assert predict("new.parquet", "out.parquet", ["at"])["at"].to_pylist() == [last]


def test_a_kept_feature_of_a_model_without_names():
    fit(np.c_[np.zeros(100), np.arange(100)], np.arange(100) > 50)
    Path("new.csv").write_text("a,b\n007,1\n008,99\n")
    expected = {"b": [1, 99], "a": ["007", "008"], "prediction": [False, True]}
    assert predict("new.csv", "out.parquet", ["b", "a"]).to_pydict() == expected


@pytest.mark.parametrize("data", ["new.csv", "new.zarr"])
def test_categories_that_look_like_markers_or_numbers(data):
    known = pd.DataFrame({"land": ["NA", None, "Chad", "Chad"] * 9, "zip": ["7", "7", "007", "7"] * 9})
    fit(known.astype("category"), ["NA", "b", "c", "d"] * 9)
    Path("new.csv").write_text("land,zip,x,y\nNA,7,1,NA\n,7,2,b\nChad,007,3,c\nChad,7,4,d\n")
    run("convert new.csv new.zarr")
    assert predict(data, "out.csv")["prediction"] == ["NA", "b", "c", "d"]
    assert json.loads(run(f"evaluate model {data} --target y --json"))["accuracy"] == 1


def test_a_kept_column_cannot_be_named_as_the_scores_are():
    Path("new.csv").write_text("prediction,x\n1,2.5\n")
    result = CliRunner().invoke(commands, "predict model new.csv --output out.csv --keep prediction")
    assert "More than one column is named 'prediction'" in result.stderr
