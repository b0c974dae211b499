"""Input, scratch space, models and predictions on an S3 server."""

import gzip
import io
import json
import logging
import pickle
import subprocess
import sys
import traceback

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import s3fs

from dask_frf import RandomForestClassifier, load
from dask_frf.files import ReadOptions, read_table, write_table
from dask_frf.runtime.paged import Paged
from dask_frf.runtime.store import Folder, StoreError
from dask_frf.training import fit
from tests.forests import assert_same_forest, mixed_table

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
X, Y, _ = mixed_table(1500)
TABLE = X.assign(y=Y)


def forest(**parameters):
    return RandomForestClassifier(3, random_state=0, **parameters)


def assert_discreet(storage, *texts):
    for text in texts:
        for secret in storage["key"], storage["secret"]:
            assert (secret if isinstance(text, str) else secret.encode()) not in text


def test_a_fit_out_of_core_leaves_only_its_model_and_no_credential(
    storage, s3, objects, url, planned, caplog, tmp_path
):
    caplog.set_level(logging.INFO)
    with planned():
        fitted = forest(work_dir=f"{url}/work", storage_options=storage).fit(dd.from_pandas(TABLE, 3), "y")
    for _ in range(2):  # the second replaces the first
        fitted.save(f"{url}/model", storage)
    loaded = load(f"{url}/model", storage_options=storage)
    forest().fit(X, Y).save(tmp_path)
    assert_same_forest(load(tmp_path), loaded)
    assert not objects(f"{url}/work")
    assert len({path.split("/")[3] for path in objects(f"{url}/model")}) == 2  # a manifest, and one set of arrays
    shown = [repr(fitted), fitted._repr_html_(), repr(fitted.report_), repr(fitted.forest_), caplog.text]
    assert_discreet(storage, *shown, pickle.dumps(fitted), *s3.cat(objects(url)).values())


def test_a_forest_that_stays_on_s3_predicts_and_pickles_without_credentials(storage, url):
    fitted = forest().fit(X, Y)
    fitted.save(url, storage)
    loaded = load(url, storage_options=storage, memory_budget=fitted.forest_.nbytes)
    assert not loaded.forest_.trees.in_memory
    np.testing.assert_array_equal(loaded.set_params(memory_budget=None).predict_proba(X), fitted.predict_proba(X))
    assert_discreet(storage, repr(loaded.forest_), pickle.dumps(loaded))


def test_a_failed_fit_resumes(storage, objects, url, planned, monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    with planned():
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(fit, "loaded_if_small", stop)
            forest(work_dir=url, storage_options=storage).fit(X, Y)
        resumed = forest(work_dir=url, storage_options=storage).fit(X, Y)
    assert resumed.report_.resumed_trees == 3
    assert_same_forest(forest().fit(X, Y), resumed)
    assert not objects(url)


@pytest.mark.parametrize("name", ["table.parquet", "table.csv.gz", "table.zarr"])
def test_a_table_is_written_replaced_and_read(name, storage, objects, url):
    for rows in TABLE[["count", "town"]], TABLE[["count", "town"]][:700]:
        write_table(dd.from_pandas(rows, 2), f"{url}/{name}", storage)
        found = read_table(f"{url}/{name}", ReadOptions(storage_options=storage)).compute()
        pd.testing.assert_frame_equal(found.reset_index(drop=True), rows, check_dtype=False)
    assert {path.split("/")[2] for path in objects(url)} == {name}


def test_the_command_line_trains_and_predicts(storage, s3, url):
    def run(*words):
        command = [sys.executable, "-m", "dask_frf", *words, "--storage-options", json.dumps(storage)]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        assert "Traceback" not in done.stderr and "Unclosed" not in done.stderr
        assert_discreet(storage, done.stdout, done.stderr)

    s3.pipe_file(f"{url}/data.csv.gz", gzip.compress(TABLE.to_csv(index=False).encode()))
    run("convert", f"{url}/data.csv.gz", f"{url}/data.zarr")
    flags = ["--target=y", "--task=classification", "--trees=3", "--seed=0", f"--work-dir={url}/work"]
    run("train", f"{url}/data.zarr", f"--model={url}/model", *flags)
    run("predict", f"{url}/model", f"{url}/data.zarr", f"--output={url}/out.parquet", "--workers=1")
    predicted = pd.read_parquet(io.BytesIO(s3.cat_file(f"{url}/out.parquet")))
    np.testing.assert_array_equal(predicted["prediction"], forest().fit(X, Y).predict(X))


def test_what_others_write_is_seen(storage, s3, objects, url):
    folder = Folder.at(url, storage)
    s3.pipe_file(f"{url}/first", b"1")
    assert folder.names() == ["first"]
    s3.pipe_file(f"{url}/second", b"2")
    assert folder.fs.exists((folder / "second").path)
    folder.remove()
    assert not objects(url)


@pytest.mark.parametrize("size", [10, 20 << 20], ids=["one request", "many parts"])
def test_a_write_that_fails_leaves_the_old_object(size, storage, url):
    folder = Folder.at(url, storage)
    with folder.writing("file") as file:
        file.write(b"old")
    with pytest.raises(ZeroDivisionError), folder.writing("file") as file:
        file.write(bytes(size))
        raise ZeroDivisionError
    del file
    assert folder.read("file") == b"old"


def test_pages_read_back_from_any_row_and_a_missing_one_is_noticed(storage, s3, url):
    rows, array = np.arange(190).reshape(95, 2), Paged.create(Folder.at(url, storage), (200, 2), np.int64, 10)
    array.write(20, rows)
    out = np.empty((88, 2), np.int64)
    array.read_into(27, out)
    np.testing.assert_array_equal(out, rows[7:])
    s3.rm_file(f"{url}/c.5.0")
    with pytest.raises(StoreError, match="damaged") as caught:
        array.read_into(27, out)
    assert_discreet(storage, "".join(traceback.format_exception(caught.value)))


def test_parquet_is_not_fetched_again_for_each_column(storage, s3, url, monkeypatch):
    content = pd.DataFrame(np.random.default_rng(0).random((50_000, 20))).rename(columns=str).to_parquet()
    s3.pipe_file(f"{url}/wide.parquet", content)
    frame = read_table(f"{url}/wide.parquet", ReadOptions(storage_options=storage), ["0", "1"])
    fetched, fetch = [], s3fs.S3File._fetch_range
    monkeypatch.setattr(s3fs.S3File, "_fetch_range", lambda file, a, b: fetched.append(b - a) or fetch(file, a, b))
    assert frame.compute().shape == (50_000, 2)
    assert 0 < sum(fetched) < len(content) / 4


def test_a_mistyped_bucket_is_not_created(storage, s3):
    Folder.at("s3://forsts/work", storage).make()
    assert not s3.exists("forsts")


def test_credentials_in_a_url_are_refused_and_not_repeated(storage):
    with pytest.raises(ValueError, match="cannot hold credentials") as caught:
        Folder.at(f"s3://{storage['key']}:{storage['secret']}@forests/model", storage)
    assert_discreet(storage, str(caught.value))
