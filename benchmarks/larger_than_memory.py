"""Fit, score out of bag, save, load and predict on a Zarr table that is larger than the cluster's memory.

Two one-thread workers run the job with 1 GiB each, and the fit again with ample memory. Every run is a new
process with an empty Numba cache. The default size needs about 30 GB of free disk. Linux only.

`--fits-only` runs just the two classification fits, after compiling and with no out-of-bag pass.
"""

import multiprocessing
import os
import re
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from measuring import command_line, header, race, row, scaled, times

CHUNK_ROWS = 500_000
SMALL = "1GiB"
JOBS = {"tight": ("classification", 8), "ample": ("classification", 8), "regression": ("regression", 2)}


def write_table(folder, n_rows, chunk_rows=CHUNK_ROWS):
    import tables
    import zarr

    group = zarr.open_group(folder / "data.zarr", mode="w")
    X = group.create_array("X", shape=(n_rows, 18), chunks=(chunk_rows, 18), dtype="f4")
    labels = group.create_array("classification", shape=(n_rows,), chunks=(chunk_rows,), dtype="u1")
    targets = group.create_array("regression", shape=(n_rows,), chunks=(chunk_rows,), dtype="f4")
    for seed, start in enumerate(range(0, n_rows, chunk_rows)):
        rows = slice(start, min(start + chunk_rows, n_rows))
        X[rows], labels[rows] = tables.noisy(rows.stop - start, seed=seed)
        targets[rows] = tables.noisy(rows.stop - start, seed=seed, regression=True)[1]


def peak_mib():
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) // 1024


@contextmanager
def workers(count, memory_limit="6GiB", default=True):
    """A client of so many one-thread workers, on loopback."""
    from distributed import Client, LocalCluster

    local = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=count, threads_per_worker=1, memory_limit=memory_limit, **local) as cluster,
        Client(cluster, set_as_default=default) as client,
    ):
        yield client


def run(folder, job, options):
    """Prints the job's row, and returns the seconds of its fit."""
    (task, n_trees), memory_limit = JOBS[job], options.ample if job == "ample" else SMALL
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        os.environ["NUMBA_CACHE_DIR"] = f"{scratch}/numba"
        import dask.array as da

        import dask_frf

        with workers(2, memory_limit) as client:
            pids = client.run(os.getpid)
            X, y = (da.from_zarr(folder / "data.zarr", name) for name in ("X", task))
            kind = dask_frf.RandomForestRegressor if task == "regression" else dask_frf.RandomForestClassifier
            if options.fits_only:
                kind(1, random_state=0).fit(X[:CHUNK_ROWS], y[:CHUNK_ROWS])  # a lone tree has a trunk to compile too
            whole = not options.fits_only
            held = {"forest": kind(n_trees, oob_score=whole, random_state=0, work_dir=scratch, verbose=options.verbose)}

            def load():
                held.clear()
                held["forest"] = dask_frf.load(f"{scratch}/model.frf")

            steps = [
                lambda: held["forest"].fit(X, y),
                lambda: held["forest"].save(f"{scratch}/model.frf"),
                load,
                lambda: held["forest"].predict(X).to_zarr(f"{scratch}/predictions.zarr"),
            ]
            seconds = race(steps if whole and job != "ample" else steps[:1], rounds=1)

            events = [event for topic in client.get_events().values() for _, event in topic]
            pauses = sum(isinstance(event, dict) and event.get("status") == "paused" for event in events)
            restarts = len(set(client.run(os.getpid).values()) - set(pids.values()))
            row(
                *(task, n_trees, memory_limit, *seconds, *[""] * (len(steps) - len(seconds))),
                *(max(client.run(peak_mib).values()), peak_mib(), pauses, restarts),
                len(held["forest"].forest_.trees.nodes),
                f"{held['forest'].oob_score_:.6f}" if whole else "",
            )
            return seconds[0]


def in_new_process(function, *args):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


if __name__ == "__main__":
    parser = command_line(__doc__, JOBS, "--scale", data=False)
    parser.add_argument("--fits-only", action="store_true")
    parser.add_argument("--ample", default="10GiB", help="each worker's memory in the run to compare with")
    parser.add_argument("--scratch", help="where the table and all other files go for the while")
    parser.add_argument("--verbose", action="store_true")
    options = parser.parse_intermixed_args()
    jobs = [job for job in options.names if not (options.fits_only and job == "regression")]
    with tempfile.TemporaryDirectory(dir=options.scratch) as name:
        in_new_process(write_table, Path(name), scaled(60_000_000, options.scale))
        header(
            *("task", "trees", "worker limit", "fit, s" if options.fits_only else "fit with out-of-bag, s"),
            *("save", "load", "predict", "worker peak, MiB", "client peak", "pauses", "restarts", "nodes"),
            "out-of-bag score",
        )
        fits = {job: in_new_process(run, Path(name), job, options) for job in jobs}
    if {"tight", "ample"} <= fits.keys():
        print(f"\nThe fit with {SMALL} takes {times(fits['tight'] / fits['ample'])} as long. The goal is at most 1.5x.")
