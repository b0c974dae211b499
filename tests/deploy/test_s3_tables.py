"""Folders of tables on an S3 server."""

import io

import pandas as pd
import pytest

from dask_frf.files import ReadOptions, read_table

ROWS = pd.DataFrame({"a": [1, 2]})
LOCATIONS = ["", "/", "/*", "/**", "/*/*.parquet"]


@pytest.fixture
def table(s3, url):
    for day in 1, 2:
        s3.pipe_file(f"{url}/t/day={day}/0.parquet", ROWS.to_parquet())
    return f"{url}/t"


@pytest.mark.parametrize("marker", ["/", "_$folder$"])
def test_folder_markers_are_not_data(storage, s3, table, marker):
    for folder in table, f"{table}/day=1":
        bucket, key, _ = s3.split_path(folder)
        s3.call_s3("put_object", Bucket=bucket, Key=key + marker, Body=io.BytesIO())
    for location in LOCATIONS:
        found = read_table(table + location, ReadOptions(storage_options=storage)).compute()
        assert found.to_dict("list") == {"a": [1, 2, 1, 2], "day": [1, 1, 2, 2]}


def test_a_delta_table_is_refused(storage, s3, table):
    s3.pipe_file(f"{table}/_delta_log/0.json", b"{}")
    for location in *LOCATIONS, "/day=1":
        with pytest.raises(ValueError, match="is a Delta Lake table"):
            read_table(table + location, ReadOptions(storage_options=storage))
