from datetime import datetime, time
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zarr
from pandas.testing import assert_frame_equal

from dask_frf.files import column_names, read_table
from dask_frf.table.frames import TEXT_DTYPE

ARFF = """% A comment
@relation weather
@attribute 'sky cover' {clear, 'light rain', nuageux_é}
@attribute heat numeric
@data
"""


@pytest.mark.parametrize("statistics", [True, False])
@pytest.mark.parametrize("row_group_size", [7, 3000])
def test_parquet_is_cut_by_size(tmp_path, load, monkeypatch, row_group_size, statistics):
    monkeypatch.setattr("dask_frf.files.frames.PARTITION_BYTES", 10_000)
    expected = pd.DataFrame({"a": range(3000), "b": pd.array([2**60 + 1] * 2999 + [None], "Int64")})
    path = tmp_path / "data.parquet"
    expected.to_parquet(path, row_group_size=row_group_size, write_statistics=statistics)
    assert 3 < read_table(str(path)).npartitions < 30
    assert_frame_equal(load(path), expected)


def test_hive_folder(tmp_path, load):
    for month, value in [("10", 2.5), ("2", 1), ("__HIVE_DEFAULT_PARTITION__", 3)]:
        (tmp_path / f"month={month}").mkdir()
        pd.DataFrame({"a": [value]}, index=[7]).to_parquet(tmp_path / f"month={month}" / "0.parquet", index=True)
    (tmp_path / "_SUCCESS").touch()
    assert_frame_equal(load(tmp_path), pd.DataFrame({"a": [1, 2.5, 3], "month": pd.array([2, 10, None], "Int64")}))
    assert load(tmp_path, ["month"], text_columns=["month"])["month"].tolist()[:2] == ["2", "10"]


def test_parquet_types_and_refusals(tmp_path, load):
    path = tmp_path / "data.parquet"
    pq.write_table(pa.table({"price": [Decimal("1.5")], "kind": pa.array(["a"]).dictionary_encode(), "l": [[1]]}), path)
    assert load(path, ["kind", "price"]).to_dict("list") == {"price": [1.5], "kind": ["a"]}
    with pytest.raises(ValueError, match="'l' holds list"):
        load(path)
    with pytest.raises(ValueError, match="--delimiter"):
        load(path, delimiter=";")
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(ValueError, match="damaged"):
        load(path)


def test_arff_accents_apart_from_their_letters(tmp_path, load):
    path = tmp_path / "data.arff"
    path.write_text(ARFF + "nuageux_e\u0301,3\n", encoding="utf-8")
    assert load(path)["sky cover"].tolist() == ["nuageux_é"]


@pytest.mark.parametrize("row", ["'light rain' , 2", "'light rain'\t2", "'light rain',2,", "'light rain',2 % it's, so"])
def test_arff_rows_as_people_type_them(tmp_path, load, row):
    path = tmp_path / "data.arff"
    path.write_text(f"{ARFF}{row}\n", encoding="utf-8")
    assert load(path).to_numpy().tolist() == [["light rain", 2]]


def test_arff(tmp_path, load, small_parts):
    path = tmp_path / "data.arff"
    path.write_text(ARFF + "clear,1\n'light rain',?\n% note\n?,2.5\nnuageux_é,3\n" * 20, encoding="utf-8")
    levels = ["clear", "light rain", "nuageux_é"]
    sky = pd.Categorical.from_codes([0, 1, -1, 2] * 20, levels)
    assert_frame_equal(load(path), pd.DataFrame({"sky cover": sky, "heat": [1, None, 2.5, 3] * 20}))
    assert column_names(str(path)) == ["sky cover", "heat"]


@pytest.mark.parametrize(
    "row", ["snow,1", "clear", "clear,1,5", "{0 clear, 1 2}", "clear,1,{2}", "'clear,1", "clear,x"]
)
def test_bad_arff_rows(tmp_path, load, row):
    (tmp_path / "data.arff").write_text(ARFF + row, encoding="utf-8")
    with pytest.raises(ValueError, match="cannot be read as ARFF"):
        load(tmp_path / "data.arff")


@pytest.mark.quick
@pytest.mark.parametrize("version", [2, 3])
def test_plain_zarr(tmp_path, load, small_parts, version):
    X = np.arange(600, dtype="float32").reshape(200, 3)
    group = zarr.open_group(tmp_path / "g.zarr", mode="w", zarr_format=version)
    group.create_array("y", shape=(200,), dtype=str)[:] = np.array(["a", "b"] * 100)
    group.create_array("weight", data=np.arange(200))
    vectors = pd.DataFrame({"weight": range(200), "y": pd.array(["a", "b"] * 100, TEXT_DTYPE)})
    assert_frame_equal(load(tmp_path / "g.zarr"), vectors)

    group.create_array("X", data=X, chunks=(30, 2))
    matrix = pd.DataFrame(X, columns=["x0", "x1", "x2"])
    assert_frame_equal(load(tmp_path / "g.zarr"), matrix.join(vectors))
    assert_frame_equal(load(tmp_path / "g.zarr" / "X"), matrix)

    group.create_array("short", data=np.arange(5))
    assert list(load(tmp_path / "g.zarr", ["x1", "y"])) == ["x1", "y"]
    with pytest.raises(ValueError, match="'short' has 5 rows"):
        load(tmp_path / "g.zarr")


def test_sparks_far_dates(tmp_path, load):
    times = [datetime(1, 1, 1), datetime(2024, 1, 31, 1, 2, 3, 4), datetime(9999, 12, 31)]
    path = tmp_path / "data.parquet"
    pq.write_table(pa.table({"until": times}), path, use_deprecated_int96_timestamps=True, store_schema=False)
    assert load(path)["until"].tolist() == times


@pytest.mark.parametrize("statistics", [True, False])
def test_whole_decimals_stay_exact(tmp_path, load, statistics):
    expected = {"fits": [2**62 + 1, -1], "long": [10**19 + 1, 10**19 + 2]}
    table = pa.table({name: pa.array(map(Decimal, values), pa.decimal128(38, 0)) for name, values in expected.items()})
    pq.write_table(table, tmp_path / "data.parquet", write_statistics=statistics)
    found = load(tmp_path / "data.parquet")
    assert found.to_dict("list") == expected
    assert found["fits"].dtype == "int64"


def test_times_of_day_are_quantities(tmp_path, load):
    pq.write_table(pa.table({"at": [time(9, 30)]}), tmp_path / "data.parquet")
    assert load(tmp_path / "data.parquet")["at"].tolist() == [pd.Timedelta(minutes=570)]
    assert load(tmp_path / "data.parquet", text_columns=["at"])["at"].tolist() == ["09:30:00.000000"]


@pytest.mark.parametrize(
    ("written", "value"),
    [
        (r"'it\'s'", "it's"),
        ('"it\'s"', "it's"),
        (r"'say \"a, b\"'", 'say "a, b"'),
        (r"'\'(-inf-5]\''", "'(-inf-5]'"),
        (r"'C:\\new'", "C:\\new"),
        (r"'a\tb\nc'", "a\tb\nc"),
        (r"'50\% {x}'", "50% {x}"),
        ("' padded '", " padded "),
        ("'?'", "?"),
        ("a&amp;b", "a&amp;b"),
    ],
)
def test_arff_quotes_and_escapes(tmp_path, load, written, value):
    header = f"@attribute 'K' string\n@attribute {written} {{b, {written}}}\n"
    (tmp_path / "data.arff").write_text(f"{header}@data\n{written},{written}\n?,b\n")
    found = load(tmp_path / "data.arff").astype(object).fillna("missing")
    assert found.to_dict("list") == {"K": [value, "missing"], value: [value, "b"]}


@pytest.mark.parametrize(
    ("pattern", "written", "expected"),
    [
        ("", "2001-04-03T12:13:14", "2001-04-03 12:13:14"),
        ('"dd/MM/yyyy hh:mm a"', '"03/04/2001 01:13 PM"', "2001-04-03 13:13"),
        ("'yyyy-MM-dd HH:mmZ'", "'2001-04-03 12:13+0100'", "2001-04-03 11:13Z"),
    ],
)
def test_arff_dates(tmp_path, load, pattern, written, expected):
    (tmp_path / "data.arff").write_text(f"@attribute at date {pattern}\n@data\n{written}\n?\n")
    assert load(tmp_path / "data.arff")["at"].tolist() == [pd.Timestamp(expected), pd.NaT]
