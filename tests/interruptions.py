"""Stop writes with real signals at random moments, and check what each leaves.

python -m tests.interruptions SIGINT|SIGKILL PATH COUNT [STORAGE_OPTIONS]

The suffix of PATH says what is written: a model (.frf), a converted table (.zarr) or a file (.parquet, .csv).
"""

import json
import os
import random
import signal
import sys
import time
from collections import Counter

import dask.dataframe as dd
import numpy as np
import pandas as pd

from dask_frf import RandomForestRegressor, load
from dask_frf.files import ReadOptions, read_parts, write_table
from dask_frf.runtime.runner import Runner

X = np.arange(40.0)[:, None]


def write(path, number, options=None):
    """Write a model or table whose every value is `number`. Tables differ in their columns too."""
    if str(path).endswith(".frf"):
        RandomForestRegressor(2).fit(X, np.full(len(X), number)).save(path, options)
    else:
        rows = pd.DataFrame(number, range(10 + number % 5), ["a", f"b{number % 3}"])
        write_table(dd.from_pandas(rows, 1), str(path), options, Runner(1))


def read(path, options=None):
    """Return the number that `write` was given, having checked that all of that write is there and no other."""
    if str(path).endswith(".frf"):
        (number,) = set(load(path, storage_options=options).predict(X))
        return int(number)
    rows = read_parts(str(path), ReadOptions(storage_options=options)).to_frame().compute(scheduler="sync")
    (number,) = set(rows.to_numpy().flat)
    assert (len(rows), list(rows)) == (10 + number % 5, ["a", f"b{number % 3}"])
    return int(number)


def writer(path, number, options):
    """Return the write as a call, with a model's fit already done."""
    if not path.endswith(".frf"):
        return lambda: write(path, number, options)
    forest = RandomForestRegressor(2).fit(X, np.full(len(X), number))
    return lambda: forest.save(path, options)


def interrupt(call, delay):
    """A timer's signal gets the handler of Ctrl-C, since nothing else can send one so exactly."""
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, delay)
        call()
        signal.setitimer(signal.ITIMER_REAL, 0)
    except BaseException as error:
        # A signal inside a library's lock can come out as another error.
        while not isinstance(error, KeyboardInterrupt):
            if (error := error.__context__) is None:
                raise
        return True
    return False


def kill(call, delay):
    if (pid := os.fork()) == 0:
        try:
            call()
            os._exit(0)
        finally:
            os._exit(1)
    time.sleep(delay)
    os.kill(pid, signal.SIGKILL)
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    assert status in (0, -signal.SIGKILL)
    return status != 0


def stop_writes(stop, path, count, options=None):
    """Return how many stopped writes left an earlier write in place, and how many their own."""
    rng, outcomes, number, longest = random.Random(0), Counter(earlier=0, own=0), 0, 0.02
    write(path, number, options)
    possible = {number}
    while outcomes.total() < count:
        number += 1
        stopped = stop(writer(path, number, options), rng.uniform(1e-5, longest))
        longest *= 1.05 if stopped else 0.8  # so that the delays span a whole write, on any machine
        found = read(path, options)
        assert found == number or (stopped and found in possible), (found, number)
        # On an object store, the request of any write that was stopped may yet land.
        possible = possible | {number} if stopped and options else {found}
        if stopped:
            outcomes["own" if found == number else "earlier"] += 1
    write(path, 0, options)
    assert read(path, options) == 0
    return outcomes


if __name__ == "__main__":
    name, path, count, *options = sys.argv[1:]
    stop = {"SIGINT": interrupt, "SIGKILL": kill}[name]
    print(json.dumps(stop_writes(stop, path, int(count), *map(json.loads, options))))
