"""Time `fit` on a LocalCluster of one-thread workers: beside threads, and as workers and rows grow. Linux only.

Speedup is one worker's time over two workers'. Scaleup is the same, but the two get twice the rows. Sizeup is the
time and peak memory at ten times the rows, under a budget that neither table fits in.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import dask.array as da
import dask.dataframe as dd
import peers
import tables
from larger_than_memory import in_new_process, peak_mib, workers, write_table
from measuring import command_line, header, race, row, run_each, scaled, times

ROWS, CHUNKS = 1_000_000, 8
SIZEUP_ROWS, SIZEUP_TREES, SIZEUP_CHUNK_ROWS, SIZEUP_BUDGET = 2_000_000, 4, 50_000, "64MB"


def open_table(folder):
    return [da.from_zarr(folder / "data.zarr", name) for name in ("X", "classification")]


def zarr_table(folder, n_rows, chunk_rows):
    write_table(folder, n_rows, chunk_rows)
    return open_table(folder)


def on(client, call, *args):
    with client.as_current():
        call(*args)


def fit(n_trees, X, y):
    peers.forest(peers.US, n_trees, threads=None).fit(X, y)


def beside_threads(source, folder, options):
    """The bare read is one pass over the source, though a fit makes more."""
    n_rows = scaled(ROWS, options.scale)
    X, y = zarr_table(folder, n_rows, n_rows // CHUNKS)
    arrays = da.compute(X, y)
    read = X.map_blocks(lambda block: block[:1].copy()).compute
    if source == "Parquet":
        path = folder / "data.parquet"
        tables.as_frame(arrays[0]).assign(y=arrays[1]).to_parquet(path, row_group_size=n_rows // CHUNKS)
        X, y = dd.read_parquet(path, split_row_groups=True), "y"
        read = X.map_partitions(lambda part: part.iloc[:1].copy()).compute
    threads = partial(peers.forest(peers.US, options.trees, threads=2).fit, *arrays)
    with workers(2, default=False) as client:
        calls = threads, partial(on, client, fit, options.trees, X, y), partial(on, client, read)
        in_threads, on_cluster, reading = race(calls, rounds=options.rounds)
    row(
        f"from {source}, {n_rows:,} rows, {options.trees} trees",
        f"threads on NumPy: {in_threads:.2f} s",
        f"2 workers: {on_cluster:.2f} s, less {reading:.2f} s to read",
        times((on_cluster - reading) / in_threads),
        "at most 1.25x",
    )


def two_workers(folder, options):
    n_rows = scaled(ROWS, options.scale)
    X, y = zarr_table(folder, 2 * n_rows, n_rows // CHUNKS)
    half = X[:n_rows], y[:n_rows]
    with workers(1, default=False) as one, workers(2, default=False) as two:
        calls = [
            partial(on, client, fit, options.trees, *data) for client, data in [(one, half), (two, half), (two, (X, y))]
        ]
        alone, shared, doubled = race(calls, rounds=options.rounds)
    work, base = f"{n_rows:,} rows, {options.trees} trees", f"1 worker: {alone:.2f} s"
    row(f"speedup, {work}", base, f"2 workers: {shared:.2f} s", times(alone / shared), "at least 1.8x")
    row(
        f"scaleup, {work}", base, f"2 workers, twice the rows: {doubled:.2f} s", times(alone / doubled), "at least 0.9x"
    )


def budgeted_fit(folder, n_rows, warm_up_rows):
    X, y = open_table(folder)
    forest = peers.forest(peers.US, SIZEUP_TREES, None, memory_budget=SIZEUP_BUDGET, work_dir=str(folder / "work"))
    with workers(2) as client:
        forest.fit(X[:warm_up_rows], y[:warm_up_rows])
        (seconds,) = race([partial(forest.fit, X[:n_rows], y[:n_rows])], rounds=1)
        where = "in memory" if forest.report_.plan.table_in_memory else "out of core"
        return f"{n_rows:,} rows {where}", seconds, max(client.run(peak_mib).values()), peak_mib()


def sizeup(folder, options):
    """Each size has processes of its own, for their peaks. A first run keeps the compiler's memory out of those."""
    n_rows = scaled(SIZEUP_ROWS, options.scale)
    write_table(folder, 10 * n_rows, SIZEUP_CHUNK_ROWS)
    _, small, large = (in_new_process(budgeted_fit, folder, size * n_rows, n_rows) for size in (1, 1, 10))
    measures = ("time", "s", "at most 13x"), ("worker's peak", "MiB", "flat"), ("client's peak", "MiB", "flat")
    for k, (what, unit, goal) in enumerate(measures, 1):
        figures = (f"{run[0]}: {run[k]:.4g} {unit}" for run in (small, large))
        row(f"sizeup, {SIZEUP_TREES} trees in {SIZEUP_BUDGET}: {what}", *figures, times(large[k] / small[k]), goal)


CASES = {
    "zarr": partial(beside_threads, "Zarr"),
    "parquet": partial(beside_threads, "Parquet"),
    "two_workers": two_workers,
    "sizeup": sizeup,
}

if __name__ == "__main__":
    parser = command_line(__doc__, CASES, "--rounds", "--scale", data=False)
    parser.add_argument("--trees", type=int, default=100, help="with fewer, a fit's fixed costs weigh more")
    options = parser.parse_intermixed_args()

    def measure(name):
        with tempfile.TemporaryDirectory() as folder:
            CASES[name](Path(folder), options)

    header("work", "baseline", "measured", "ratio", "goal")
    sys.exit(run_each(options.names, measure))
