"""How the client and the scheduler bear many chunks and workers. The rows are the same however many the chunks.

The job is an out-of-core fit with an out-of-bag score, and then a prediction. The scheduler and each worker are
processes of their own on this machine, which takes about 250 MB for each. Linux only.
"""

import argparse
import multiprocessing
import os
import re
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import psutil

N_ROWS, BUDGET = 1_000_000, "36MB"  # so that the binned table does not fit
# Else the idle housekeeping of 32 workers would take both cores of a small machine. Heartbeats stay as they are.
QUIET = {
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "10s",
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.worker.memory.monitor-interval": "5s",
    "distributed.worker.profile.enabled": False,
}
COLUMNS = (
    "Chunks",
    "Workers",
    "Tasks",
    "Scheduler's CPU, ms a task",
    "Scheduler's MiB, idle to peak",
    "Client's CPU, s",
    "Client's MiB, idle to peak",
)


def usage(pid):
    """Seconds of CPU, and peak MiB."""
    peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]
    return sum(psutil.Process(pid).cpu_times()[:2]), int(peak) // 1024


def job(n_rows, n_chunks):
    import dask.array as da

    from dask_frf import RandomForestClassifier

    random = da.random.default_rng(0)
    X = random.standard_normal((n_rows, 18), chunks=(n_rows // n_chunks, 18), dtype="f4")
    y = random.integers(2, size=n_rows, chunks=X.chunks[:1])
    forest = RandomForestClassifier(4, min_samples_leaf=20, oob_score=True, random_state=0, memory_budget=BUDGET)
    forest.fit(X, y).predict(X).sum().compute()


def run(n_chunks, n_workers):
    import dask
    from distributed import Client, SubprocessCluster

    dask.config.set(QUIET)
    os.environ["DASK_INTERNAL_INHERIT_CONFIG"] = dask.config.serialize(QUIET)
    warnings.filterwarnings("ignore", "Some inputs do not have OOB scores")
    cluster = SubprocessCluster(
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        n_workers=n_workers,
        threads_per_worker=1,
        worker_class="distributed.Worker",
        worker_kwargs={"host": "127.0.0.1", "memory_limit": "2GiB"},
        silence_logs=40,
    )
    with cluster, Client(cluster) as client:
        client.wait_for_workers(n_workers)
        job(400, 2)  # so that the idle figures include the imports

        def measure():
            n_tasks = client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)
            return n_tasks, *usage(client.run_on_scheduler(os.getpid)), *usage(os.getpid())

        before = measure()
        job(N_ROWS, n_chunks)
        after = measure()
    tasks, scheduler, _, own, _ = (end - start for start, end in zip(before, after, strict=True))
    print(
        f"| {n_chunks:,} | {n_workers} | {tasks:,} | {1000 * scheduler / tasks:.2f} | {before[2]} to {after[2]} "
        f"| {own:.0f} | {before[4]} to {after[4]} |",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chunks", type=int, nargs="+", default=[2_500, 10_000])
    parser.add_argument("--workers", type=int, default=32)
    options = parser.parse_args()
    print("| " + " | ".join(COLUMNS) + " |\n" + "|---" * len(COLUMNS) + "|", flush=True)
    for chunks in options.chunks:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:  # each has a peak of its own
            pool.submit(run, chunks, options.workers).result()
