from datetime import datetime, time
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pandas.testing import assert_frame_equal

from dask_frf.files import read_table


@pytest.mark.parametrize("statistics", [True, False])
@pytest.mark.parametrize("row_group_size", [7, 3000])
def test_parquet_is_divided_by_size(tmp_path, load, monkeypatch, row_group_size, statistics):
    monkeypatch.setattr("dask_frf.files.parts.PARTITION_BYTES", 10_000)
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
