"""Fit, score out of bag, save, load and predict on a Zarr table that is larger than the cluster's memory.

Two one-thread workers run the job with 1 GiB each, and the fit again with ample memory. Every run is a new
process with an empty Numba cache. The default size needs about 30 GB of free disk. Linux only.
"""

import argparse
import multiprocessing
import os
import re
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise
from pathlib import Path

CHUNK_ROWS = 500_000
SMALL = "1GiB"


def write_table(folder, n_rows):
    import tables
    import zarr

    group = zarr.open_group(folder / "data.zarr", mode="w")
    X = group.create_array("X", shape=(n_rows, 18), chunks=(CHUNK_ROWS, 18), dtype="f4")
    labels = group.create_array("classification", shape=(n_rows,), chunks=(CHUNK_ROWS,), dtype="u1")
    targets = group.create_array("regression", shape=(n_rows,), chunks=(CHUNK_ROWS,), dtype="f4")
    for seed, start in enumerate(range(0, n_rows, CHUNK_ROWS)):
        rows = slice(start, min(start + CHUNK_ROWS, n_rows))
        X[rows], labels[rows] = tables.noisy(rows.stop - start, seed=seed)
        targets[rows] = tables.noisy(rows.stop - start, seed=seed, regression=True)[1]


def peak_mib():
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) // 1024


def run(folder, task, n_trees, memory_limit, verbose):
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        os.environ["NUMBA_CACHE_DIR"] = f"{scratch}/numba"
        import dask.array as da
        from distributed import Client, LocalCluster

        import dask_frf

        warnings.filterwarnings("ignore", "Some inputs do not have OOB scores")
        local = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
        with (
            LocalCluster(n_workers=2, threads_per_worker=1, memory_limit=memory_limit, **local) as c,
            Client(c) as client,
        ):
            workers = client.run(os.getpid)
            X, y = (da.from_zarr(folder / "data.zarr", name) for name in ("X", task))
            kind = dask_frf.RandomForestRegressor if task == "regression" else dask_frf.RandomForestClassifier
            marks = [time.perf_counter()]
            forest = kind(n_trees, oob_score=True, random_state=0, work_dir=scratch, verbose=verbose).fit(X, y)
            marks.append(time.perf_counter())
            if memory_limit == SMALL:
                forest.save(f"{scratch}/model.frf")
                marks.append(time.perf_counter())
                del forest
                forest = dask_frf.load(f"{scratch}/model.frf")
                marks.append(time.perf_counter())
                forest.predict(X).to_zarr(f"{scratch}/predictions.zarr")
                marks.append(time.perf_counter())

            events = [event for topic in client.get_events().values() for _, event in topic]
            pauses = sum(isinstance(event, dict) and event.get("status") == "paused" for event in events)
            restarts = len(set(client.run(os.getpid).values()) - set(workers.values()))
            steps = " | ".join(f"{later - earlier:.0f}" for earlier, later in pairwise(marks)) + " |" * (5 - len(marks))
            print(
                f"| {task} | {n_trees} | {memory_limit} | {steps} | {max(client.run(peak_mib).values())} "
                f"| {peak_mib()} | {pauses} | {restarts} | {len(forest.forest_.trees.nodes):,} "
                f"| {forest.oob_score_:.6f} |",
                flush=True,
            )


def in_new_process(function, *args):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        pool.submit(function, *args).result()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=60_000_000)
    parser.add_argument("--ample", default="10GiB", help="each worker's memory in the run to compare with")
    parser.add_argument("--scratch", help="where the table and all other files go for the while")
    parser.add_argument("--verbose", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.scratch) as name:
        in_new_process(write_table, Path(name), options.rows)
        print(
            "| task | trees | worker limit | fit with out-of-bag, s | save | load | predict | worker peak, MiB ", end=""
        )
        print("| client peak | pauses | restarts | nodes | out-of-bag score |\n" + "|---" * 13 + "|", flush=True)
        for job in ("classification", 8, SMALL), ("classification", 8, options.ample), ("regression", 2, SMALL):
            in_new_process(run, Path(name), *job, options.verbose)
