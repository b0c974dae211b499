"""How the client and the scheduler bear many chunks and workers. The chunks are small, so they do all the waiting.

The scheduler and each worker are processes of their own on this machine, which takes about 250 MB for each. Linux only.
"""

import argparse
import time
import warnings

import cloudpickle
import larger_than_memory
from larger_than_memory import in_new_process, peak_mib

CHUNK_ROWS = 200


def run(n_chunks, n_workers):
    import dask.array as da
    from distributed import Client, SubprocessCluster

    from dask_frf import RandomForestClassifier

    cloudpickle.register_pickle_by_value(larger_than_memory)  # the scheduler cannot import it
    warnings.filterwarnings("ignore", "Some inputs do not have OOB scores")
    X = da.random.default_rng(0).standard_normal((n_chunks * CHUNK_ROWS, 18), chunks=(CHUNK_ROWS, 18)).astype("f4")
    y = X[:, 0] + X[:, 1] * X[:, 2] > 0
    cluster = SubprocessCluster(
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        n_workers=n_workers,
        threads_per_worker=1,
        worker_kwargs={"host": "127.0.0.1", "memory_limit": "2GiB"},
        silence_logs=40,
    )
    with cluster, Client(cluster) as client:
        client.wait_for_workers(n_workers)
        idle_mib, idle_seconds = peak_mib(), client.run_on_scheduler(time.process_time)
        forest = RandomForestClassifier(4, oob_score=True, random_state=0, memory_budget="36MB").fit(X, y)
        forest.predict(X).sum().compute()
        n_tasks = client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)
        seconds = client.run_on_scheduler(time.process_time) - idle_seconds
        scheduler_mib = client.run_on_scheduler(peak_mib)
        print(
            f"| {n_chunks:,} | {n_workers} | {not forest.report_.plan.table_in_memory} | {n_tasks:,} | {seconds:.0f} "
            f"| {1000 * seconds / n_tasks:.2f} | {scheduler_mib} | {idle_mib} | {peak_mib()} |",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chunks", type=int, nargs="+", default=[2_500, 10_000])
    parser.add_argument("--workers", type=int, default=32)
    options = parser.parse_args()
    print("| chunks | workers | out of core | tasks | scheduler CPU, s | for a task, ms | scheduler peak, MiB ", end="")
    print("| client before | client peak |\n" + "|---" * 9 + "|", flush=True)
    for chunks in options.chunks:
        in_new_process(run, chunks, options.workers)
