"""Input, scratch space, models and predictions on an S3 server."""

import gzip
import io
import json
import logging
import os
import pickle
import random
import subprocess
import sys
import traceback
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count, cycle
from pathlib import PurePosixPath

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import s3fs

from dask_frf import RandomForestClassifier, load
from dask_frf.files import ReadOptions, read_table, write_table
from dask_frf.storage.chunked_array import ChunkedArray
from dask_frf.storage.folder import Folder, StoreError
from dask_frf.training import fit
from tests.deploy.hosts import ROOT
from tests.deploy.proxy import DENIED, EXPIRED, FAILS, LANDS_AND_FAILS, LANDS_LATE, Proxy
from tests.forests import assert_same_forest, mixed_table
from tests.interruptions import read, write

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
X, Y, _ = mixed_table(1500)
TABLE = X.assign(y=Y)
NAMES = ["m.frf", "t.zarr", "t.parquet"]
READS = ("GET", "HEAD")


@pytest.fixture
def proxy(storage):
    with Proxy(storage["endpoint_url"]) as server:
        yield server


@pytest.fixture
def proxied(storage, proxy):
    """Options for a client that sends each request once, through the proxy."""
    return storage | {"endpoint_url": proxy.url, "config_kwargs": {"retries": {"total_max_attempts": 1}}}


def forest(**parameters):
    return RandomForestClassifier(3, random_state=0, **parameters)


def is_swap(method, key):
    """Say whether a request puts a manifest or a file in place."""
    return method == "PUT" and key.endswith(("m.frf/model.json", "t.zarr/zarr.json", "/t.parquet"))


def error_of(call):
    try:
        call()
    except Exception as error:
        return error
    return None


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
    rows, array = np.arange(190).reshape(95, 2), ChunkedArray.create(Folder.at(url, storage), (200, 2), np.int64, 10)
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


@pytest.mark.parametrize("fault", [FAILS, LANDS_AND_FAILS, LANDS_LATE])
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.filterwarnings("ignore:.*old files remain")
def test_a_500_for_each_request_of_a_write_in_turn(name, fault, storage, proxy, proxied, url):
    for position in count():
        path, changes = f"{url}/{position}/{name}", count()
        write(path, 1, storage)
        proxy.fault = lambda method, _, k=position, seen=changes: method not in READS and next(seen) == k and fault
        try:
            write(path, 2, proxied)
            expected = {2}
        except OSError:
            expected = {1, 2}
        if next(changes) <= position:
            break
        assert read(path, storage) in expected
        write(path, 3, storage)
        proxy.land_late_requests()
        assert read(path, storage) == 3
    assert proxy.faults[fault] == position > 1


@pytest.mark.parametrize("name", NAMES)
def test_a_request_is_sent_again_after_a_500_and_the_first_lands_after_later_writes(name, storage, proxy, url):
    path = f"{url}/{name}"
    proxy.fault = lambda method, key: is_swap(method, key) and not proxy.faults and LANDS_LATE
    for number in 1, 2, 3:
        write(path, number, storage | {"endpoint_url": proxy.url})
    proxy.land_late_requests()
    assert (proxy.faults[LANDS_LATE], read(path, storage)) == (1, 3)


@pytest.mark.parametrize("how", ["interrupt", "kill"])
def test_real_signals_at_random_moments_with_late_requests_and_500s(how, storage, proxy, url):
    """STOPPED_SAVES=1000 makes this the full experiment, and pytest's -s shows its counts."""
    rng, n_stopped = random.Random(0), os.environ.get("STOPPED_SAVES", "20")

    def fault(method, key):
        if rng.random() < 0.01:
            proxy.land_late_requests()
        # No request fails twice running, so that the client's second try goes through.
        return is_swap(method, key) and next(turns) and rng.choice([FAILS, LANDS_AND_FAILS, LANDS_LATE, LANDS_LATE])

    proxy.fault, turns = fault, cycle([True, False, False])
    options = json.dumps(storage | {"endpoint_url": proxy.url})
    command = [sys.executable, "-m", "tests.interruptions", how, url, "m.frf", n_stopped, options]
    outcomes = Counter(json.loads(subprocess.check_output(command, cwd=ROOT)))
    print(how, dict(outcomes), dict(proxy.faults))
    assert outcomes["stopped, own"] + outcomes["stopped, earlier"] == int(n_stopped)
    assert proxy.faults


@pytest.mark.parametrize("name", NAMES)
def test_threads_write_to_one_path(name, storage, url):
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda number: write(f"{url}/{name}", number, storage), range(6)))
    assert (number := read(f"{url}/{name}", storage)) in range(6)
    if name == "t.zarr":
        assert set(da.from_zarr(f"{url}/{name}", "a", storage).compute()) == {number}


@pytest.mark.parametrize("pattern", ["exp[1]", "exp*", "exp?"])
def test_a_path_is_never_a_pattern(pattern, storage, s3, objects, proxy, proxied, url, planned):
    for name in NAMES:
        write(f"{url}/exp1/{name}", 1, storage)
    neighbours = s3.cat(objects(url))
    for name in NAMES:
        path = f"{url}/{pattern}/{name}"
        proxy.fault = lambda method, key: (is_swap(method, key) or key.endswith("nodes/c.0.0")) and FAILS
        with pytest.raises(OSError, match="internal error"):
            write(path, 2, proxied)
        for number in 3, 4:
            write(path, number, storage)
        assert read(path, storage) == 4
    with planned():
        forest(work_dir=f"{url}/{pattern}", storage_options=storage).fit(X, Y)
    Folder.at(f"{url}/{pattern}", storage).remove()
    assert s3.cat(objects(url)) == neighbours


@pytest.mark.filterwarnings("ignore:.*old files remain")
@pytest.mark.parametrize("fault", [DENIED, EXPIRED])
def test_a_refusal_is_not_called_damage(fault, storage, proxy, proxied, url):
    fitted = forest().fit(X, Y)
    fitted.save(url, storage)
    paged = load(url, storage_options=proxied, memory_budget=fitted.forest_.nbytes).set_params(memory_budget=None)
    for call in (
        partial(load, url, storage_options=proxied),
        partial(paged.predict, X[:2]),
        partial(fitted.save, url, proxied),
        partial(write, f"{url}.zarr", 1, proxied),
        partial(write, f"{url}.parquet", 1, proxied),
    ):
        for position in range(25):  # The token expires before each of the first requests in turn.
            requests = count()
            proxy.fault = lambda *_, k=position, seen=requests: next(seen) >= k and fault
            if (error := error_of(call)) is None:
                break
            assert isinstance(error, PermissionError) and "damaged" not in str(error), repr(error)
        assert position > 0
    assert_same_forest(fitted, load(url, storage_options=storage))


def test_a_model_loads_with_no_right_to_list_the_bucket(storage, s3, proxy, proxied, url):
    write(f"{url}/m.frf", 1, storage)
    proxy.fault = lambda _, key: key.strip("/") == "forests" and DENIED
    assert read(f"{url}/m.frf", proxied) == 1
    s3.rm(f"{url}/m.frf/arrays-*/model.json")  # as if the save had been stopped just after its swap
    assert read(f"{url}/m.frf", proxied) == 1


@pytest.mark.parametrize("marker", ["/", "_$folder$"])
@pytest.mark.parametrize("name", ["m.frf", "t.zarr"])
def test_folder_markers_break_neither_loading_nor_saving(name, marker, storage, s3, objects, url):
    path = f"{url}/{name}"

    def mark(folder):
        s3.call_s3("put_object", Bucket="forests", Key=folder.partition("forests/")[2] + marker)

    mark(path)
    mark(f"{path}/emptied/inner")
    for number in 1, 2, 3:
        write(path, number, storage)
        files = (PurePosixPath(key) for key in objects(path) if not key.endswith(marker))
        for folder in {parent for file in files for parent in file.parents[:-2]}:
            mark(str(folder))
        assert read(path, storage) == number
    assert len({key.split("/")[3] for key in objects(path) if "/arrays-" in key and "$" not in key}) == 1


def test_a_forked_child_leaves_a_forest_on_s3_alone(storage, objects, url):
    script = """
import json, os, sys, numpy as np, dask_frf
X = np.random.default_rng(0).normal(size=(30_000, 5))
options = {"work_dir": sys.argv[1], "storage_options": json.loads(sys.argv[2])}
forest = dask_frf.RandomForestRegressor(8, memory_budget="16MB", n_jobs=1, **options).fit(X[:, :4], X[:, 4])
assert not forest.forest_.trees.in_memory
expected = forest.predict(X[:2, :4])
if os.fork() == 0:
    sys.exit()
os.wait()
assert (forest.predict(X[:2, :4]) == expected).all()
"""
    subprocess.run([sys.executable, "-c", script, url, json.dumps(storage)], check=True)
    assert not objects(url)
