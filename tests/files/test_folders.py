"""Folders and globs give all of a table's rows and columns, or an error."""

import os

import fsspec
import pandas as pd
import pytest

from dask_frf.files import read_table

ROWS = pd.DataFrame({"a": [1, 2]})
LOGS = {"Delta Lake": "_delta_log/0.json", "Hudi": ".hoodie/hoodie.properties", "Iceberg": "metadata/v1.metadata.json"}


@pytest.fixture(params=["local", "memory"])
def root(request, tmp_path):
    return str(tmp_path) if request.param == "local" else f"memory://{tmp_path.name}"


def put(url, content):
    with fsspec.open(url, "wb") as file:
        file.write(content if isinstance(content, bytes) else content.to_parquet())


@pytest.mark.parametrize("kind", LOGS)
@pytest.mark.parametrize("location", ["", "/t", "/t/data/day=1", "/t/data/*/*.parquet", "/*/data/**/*.parquet"])
def test_tables_that_have_a_log_are_refused(root, kind, location):
    put(f"{root}/t/data/day=1/0.parquet", ROWS)
    assert len(read_table(root + location)) == 2
    put(f"{root}/t/{LOGS[kind]}", b"{}")
    with pytest.raises(ValueError, match=f"/t is an? {kind} table"):
        read_table(root + location)


def test_markers_are_not_data(root, load):
    put(f"{root}/t/day=1/0.parquet", ROWS)
    for marker in "t_$folder$", "t/day=1_$folder$", "t/_SUCCESS", "t/day=1/.0.parquet.crc", "t/_temporary/1.parquet":
        put(f"{root}/{marker}", b"")
    for location in "t", "t/*", "t/**":
        assert load(f"{root}/{location}").to_dict("list") == {"a": [1, 2], "day": [1, 1]}


@pytest.mark.parametrize("location", ["", "/*/*.parquet"])
def test_a_partition_that_cannot_be_listed(tmp_path, monkeypatch, location):
    for day in 1, 2:
        put(f"{tmp_path}/day={day}/0.parquet", ROWS)
    listdir = os.listdir

    def refuse(path):
        if str(path).endswith("day=2"):
            raise PermissionError(13, "Permission denied", path)
        return listdir(path)

    monkeypatch.setattr(os, "listdir", refuse)
    with pytest.raises(PermissionError, match="day=2 was refused"):
        read_table(f"{tmp_path}{location}")


def test_links_to_partitions(tmp_path, load):
    put(f"{tmp_path}/t/day=1/0.parquet", ROWS)
    put(f"{tmp_path}/archive/0.parquet", ROWS + 2)
    (tmp_path / "t/day=2").symlink_to(tmp_path / "archive")
    (tmp_path / "t/latest").symlink_to(tmp_path / "t/day=1")
    assert load(tmp_path / "t").to_dict("list") == {"a": [1, 2, 3, 4], "day": [1, 1, 2, 2]}
    (tmp_path / "archive").rename(tmp_path / "moved")
    with pytest.raises(FileNotFoundError, match="day=2 is a link"):
        load(tmp_path / "t")
