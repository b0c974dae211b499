"""Folders and globs give all of a table's rows and columns, or an error."""

import os

import fsspec
import pandas as pd
import pytest
import zarr
from fsspec.implementations.memory import MemoryFileSystem
from pandas.testing import assert_frame_equal

from dask_frf.files import column_names, convert, read_table
from dask_frf.table.frames import TEXT_DTYPE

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


class Guarded(MemoryFileSystem):
    """Refuses to read the files whose paths hold the text `refused`."""

    protocol, refused = "guarded", None

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(path.removeprefix("guarded://"))

    def _check(self, path):
        if self.refused and self.refused in path:
            raise PermissionError("The provided token has expired.")
        return path

    def cat_file(self, path, *arguments, **options):
        return super().cat_file(self._check(path), *arguments, **options)

    def _open(self, path, *arguments, **options):
        return super()._open(self._check(path), *arguments, **options)


@pytest.mark.parametrize(
    "refused", ["t.csv", "t.parquet", "t.zarr/zarr.json", "t.zarr/a/zarr.json", "t.zarr/a/c", "own/a/zarr", "own/a/c"]
)
def test_a_refusal_is_not_reported_as_damage(tmp_path, monkeypatch, refused):
    root, (name, *inside) = f"memory://{tmp_path.name}", refused.split("/", 1)
    put(f"{root}/t.csv", b"a,b\n1,2\n")
    put(f"{root}/t.parquet", ROWS)
    convert(read_table(f"{root}/t.csv"), f"{root}/t.zarr")
    zarr.open_group(f"{root}/own").create_array("a", data=ROWS["a"].to_numpy())
    fsspec.register_implementation("guarded", Guarded)
    monkeypatch.setattr(Guarded, "refused", inside[0] if inside else name)
    with pytest.raises(PermissionError, match="token has expired"):
        read_table(f"guarded://{tmp_path.name}/{name}").compute()


def write(frame, path):
    path.parent.mkdir(exist_ok=True)
    if path.suffix == ".arff":
        header = "".join(f"@attribute {name} {'string' if name == 'note' else 'real'}\n" for name in frame)
        path.write_text(f"{header}@data\n{frame.to_csv(index=False, header=False)}")
    else:
        getattr(frame, f"to_{path.suffix[1:]}")(path, index=False)


@pytest.mark.parametrize("suffix", ["parquet", "csv", "arff"])
def test_a_column_that_only_later_files_have(tmp_path, load, suffix):
    for number, frame in enumerate([ROWS, ROWS.assign(count=7, note="x"), ROWS]):
        write(frame.assign(b=0.5), tmp_path / f"{number}.{suffix}")
    gaps = [None] * 2
    count = pd.array([*gaps, 7, 7, *gaps], "float64" if suffix == "arff" else "Int64")
    expected = pd.DataFrame({"count": count, "note": pd.array([*gaps, "x", "x", *gaps], TEXT_DTYPE)})
    assert column_names(str(tmp_path)) == ["a", "b", "count", "note"]
    assert_frame_equal(load(tmp_path).drop(columns=["a", "b"]), expected)
    assert_frame_equal(load(tmp_path, ["count", "note"]), expected)

    write(ROWS.assign(B=0.5), tmp_path / f"3.{suffix}")
    with pytest.raises(ValueError, match=r"different columns.*'b'"):
        load(tmp_path)


def test_files_without_names_must_be_as_wide_as_each_other(tmp_path, load):
    (tmp_path / "1.csv").write_text("1.5,2\n3.5,4\n")
    (tmp_path / "2.csv").write_text("9,1.5,2\n9,3.5,4\n")
    with pytest.raises(ValueError, match="different columns"):
        load(tmp_path)


@pytest.mark.parametrize("suffix", ["parquet", "csv", "arff"])
def test_keys_of_any_format_become_columns(tmp_path, load, suffix):
    for month in "2024-01", "2024-02":
        write(ROWS.assign(b=0.5), tmp_path / f"month={month}" / f"0.{suffix}")
    expected = pd.to_datetime(["2024-01-01", "2024-01-01", "2024-02-01", "2024-02-01"]).tolist()
    assert load(tmp_path)["month"].tolist() == load(tmp_path, ["month"])["month"].tolist() == expected
    (tmp_path / "month=2024-02").rename(tmp_path / "month=01-02-2024")
    with pytest.raises(ValueError, match="hold dates"):
        load(tmp_path)
