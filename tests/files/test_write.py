import csv
import json

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from pandas.testing import assert_frame_equal

from dask_frf.files import convert, read_table, write_table
from dask_frf.table.frames import TEXT_DTYPE

SIMPLE = pd.DataFrame({"id": range(120), "label": pd.array(["a", "b", None] * 40, TEXT_DTYPE), "p": [-0.5, 0.25] * 60})
OUTPUTS = ["out.parquet", "out.csv", "out.csv.gz", "out.zarr"]


def lazy(frame, npartitions=3):
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_pandas(frame, npartitions=npartitions)


def failing():
    def fail_late(part):
        if part["id"].max() > 100:
            raise RuntimeError("late")
        return part

    return lazy(SIMPLE, 10).map_partitions(fail_late, meta=SIMPLE.iloc[:0])


@pytest.mark.quick
def test_convert_keeps_everything(tmp_path, load, small_parts):
    columns = {
        "big": np.array([2**64 - 1, 0, 1], "uint64"),
        "a/b": np.array([0.1, np.nan, np.inf], "float32"),
        "zarr.json": pd.array([2**62 + 1, None, 0], "Int64"),
        "flag": [False, False, False],
        "Flag": pd.array([True, None, False], "boolean"),
        "text": pd.array(["", None, "é\n"], TEXT_DTYPE),
        "when": pd.to_datetime(["2020-01-01 00:00:00.000000001", None, "1960-01-01 00:00:00.0"]),
        "zoned": pd.to_datetime(["2020-01-01", None, "2020-07-01"]).tz_localize("Europe/Paris"),
        "grade": pd.Categorical(["low", None, "high"], ["low", "unused", "high"], ordered=True),
        "code": pd.Categorical([3, None, 1]),
    }
    expected = pd.concat([pd.DataFrame(columns)] * 20, ignore_index=True)
    assert convert(lazy(expected), str(tmp_path / "t.zarr")) == 60
    assert read_table(str(tmp_path / "t.zarr")).npartitions > 1
    assert_frame_equal(load(tmp_path / "t.zarr"), expected, check_exact=True)
    assert list(load(tmp_path / "t.zarr", ["code", "big"])) == ["big", "code"]


@pytest.mark.quick
@pytest.mark.parametrize("dtype", [object, "string", TEXT_DTYPE, "category"], ids=str)
def test_convert_keeps_missing_text_apart_from_the_word_none(tmp_path, load, dtype):
    frame = pd.DataFrame({"text": pd.Series(["None", None, "nan", np.nan, ""], dtype=dtype)})
    convert(lazy(frame, 2), str(tmp_path / "t.zarr"))
    text = load(tmp_path / "t.zarr")["text"]
    assert text.isna().tolist() == [False, True, False, True, False]
    assert text.dropna().tolist() == ["None", "nan", ""]


def test_categories_that_differ_between_partitions(tmp_path, load):
    frame = pd.DataFrame({"kind": ["b", "b", "a", "c"]}, dtype=TEXT_DTYPE)
    convert(lazy(frame, 2).astype("category"), str(tmp_path / "t.zarr"))
    assert_frame_equal(load(tmp_path / "t.zarr"), frame.astype("category"))


def test_wide_tables_share_an_array(tmp_path, load):
    expected = pd.DataFrame(np.arange(1000, dtype="float32").reshape(5, 200)).add_prefix("x")
    expected.insert(7, "y", range(5))
    convert(lazy(expected), str(tmp_path / "t.zarr"))
    assert len(list((tmp_path / "t.zarr").iterdir())) == 3
    assert_frame_equal(load(tmp_path / "t.zarr"), expected)


@pytest.mark.parametrize("damage", ["remove", "flip"])
def test_a_bad_chunk_is_an_error(tmp_path, load, damage):
    convert(lazy(SIMPLE), str(tmp_path / "t.zarr"))
    chunk = tmp_path / "t.zarr/p/c/0"
    if damage == "remove":
        chunk.unlink()
    else:
        chunk.write_bytes(b"\xff" + chunk.read_bytes()[1:])
    with pytest.raises(ValueError, match="damaged"):
        load(tmp_path / "t.zarr")


def test_newer_and_unfinished_tables_are_refused(tmp_path, load):
    convert(lazy(SIMPLE), str(tmp_path / "t.zarr"))
    manifest = tmp_path / "t.zarr/zarr.json"
    group = json.loads(manifest.read_text())
    group["attributes"]["dask_frf_table"]["version"] = 2
    manifest.write_text(json.dumps(group))
    with pytest.raises(ValueError, match="Upgrade"):
        load(tmp_path / "t.zarr")
    manifest.unlink()
    with pytest.raises(ValueError, match="not a complete"):
        load(tmp_path / "t.zarr")


def test_convert_replaces_only_converted_tables(tmp_path, load, small_parts):
    path = str(tmp_path / "t.zarr")
    convert(lazy(SIMPLE), path)
    convert(read_table(path), path)
    assert_frame_equal(load(path), SIMPLE)
    (tmp_path / "t.zarr/notes.txt").write_text("mine")
    for output in (path, str(tmp_path), f"{path}/notes.txt"):
        with pytest.raises(ValueError, match="another output"):
            convert(lazy(SIMPLE), output)
    assert (tmp_path / "t.zarr/notes.txt").read_text() == "mine"


@pytest.mark.parametrize("write, name", [(convert, "t.zarr"), *((write_table, name) for name in OUTPUTS)])
def test_a_failure_leaves_the_earlier_output(tmp_path, load, small_parts, write, name):
    write(lazy(SIMPLE), str(tmp_path / name))
    with pytest.raises(RuntimeError, match="late"):
        write(failing(), str(tmp_path / name))
    assert_frame_equal(load(tmp_path / name), SIMPLE)
    assert [path.name for path in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize("name", OUTPUTS)
def test_urls_empty_partitions_and_empty_frames(tmp_path, load, name):
    url, frame = f"memory://{tmp_path.name}/{name}", lazy(SIMPLE)
    write_table(frame[frame["id"] < 0], url)
    assert load(url).shape == (0, 3)
    write_table(frame[frame["id"] >= 50], url)
    assert_frame_equal(load(url), SIMPLE.iloc[50:].reset_index(drop=True))


def test_shared_work_runs_once(tmp_path):
    calls = []
    offset = dask.delayed(lambda: calls.append(1) or 1)()
    frame = lazy(SIMPLE[["id"]], 12).map_partitions(lambda part, n: part + n, offset, meta={"id": "int64"})
    write_table(frame, str(tmp_path / "out.zarr"))
    assert calls == [1]
    assert da.from_zarr(str(tmp_path / "out.zarr"), "id").compute().tolist() == list(range(1, 121))


def test_csv_text_is_not_a_formula(tmp_path):
    frame = pd.DataFrame({"=h": pd.Categorical(["=1+1", "@a", "-2+3", "-1", "+", "a=b"]), "n": -1.5})
    write_table(lazy(frame), str(tmp_path / "out.csv"))
    rows = list(csv.reader((tmp_path / "out.csv").read_text().splitlines()))
    assert [row[0] for row in rows] == ["'=h", "'=1+1", "'@a", "'-2+3", "-1", "+", "a=b"]
    assert rows[1][1] == "-1.5"


def test_unknown_suffix(tmp_path):
    with pytest.raises(ValueError, match="--output must end"):
        write_table(lazy(SIMPLE), str(tmp_path / "out.xlsx"))


def test_on_a_cluster(tmp_path, load, small_parts):
    SIMPLE.to_csv(tmp_path / "in.csv.gz", index=False)
    cluster = LocalCluster(n_workers=1, host="127.0.0.1", protocol="tcp://", dashboard_address="127.0.0.1:0")
    with cluster, Client(cluster):
        convert(read_table(str(tmp_path / "in.csv.gz")), str(tmp_path / "t.zarr"))
        write_table(read_table(str(tmp_path / "t.zarr")), str(tmp_path / "out.parquet"))
        assert_frame_equal(load(tmp_path / "out.parquet"), SIMPLE)
