"""Stop writes with real signals at random moments, and check what each leaves.

python -m tests.interruptions interrupt|kill FOLDER NAME COUNT [STORAGE_OPTIONS]

The suffix of NAME says what is written: a model (.frf), a converted table (.zarr) or a file (.parquet, .csv).
"""

import json
import os
import random
import signal
import sys
import time
from collections import Counter

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd

from dask_frf import RandomForestRegressor, load
from dask_frf.files import ReadOptions, read_parts, write_table
from dask_frf.runtime.runner import Runner
from dask_frf.storage.folder import Folder

X = np.arange(40.0)[:, None]
_WRITES_TO_A_PATH = 50  # What a stopped write leaves on an object store stays for an hour, and slows later ones.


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


def stop_writes(stop, folder, name, count, options=None):
    """Stop `count` writes. Count how writes ended, and whether they left their own data in place or an earlier's."""
    rng, outcomes, number, longest = random.Random(0), Counter(), 0, 0.02
    _held = Folder.at(folder, options)  # Else a forked child would finalize it, and close our connections.
    for done in range(0, count, _WRITES_TO_A_PATH):
        path = f"{folder}/{done}/{name}"
        write(path, number, options)
        possible = {number}
        while outcomes["stopped, own"] + outcomes["stopped, earlier"] < min(done + _WRITES_TO_A_PATH, count):
            number += 1
            stopped = stop(writer(path, number, options), rng.uniform(1e-5, longest))
            # The delays come to span a whole write, on any machine.
            longest *= 0.8 if not stopped else 1.05 if outcomes["finished"] else 1.5
            found = read(path, options)
            assert found == number or (stopped and found in possible), (found, number)
            if stop is interrupt and name.endswith(".zarr") and not options:
                assert set(da.from_zarr(path, "a").compute(scheduler="sync")) == {found}
            # On an object store, the request of any write that was stopped may yet land.
            possible = possible | {number} if stopped and options else {found}
            outcomes["finished" if not stopped else "stopped, own" if found == number else "stopped, earlier"] += 1
    return outcomes


if __name__ == "__main__":
    how, folder, name, count, *options = sys.argv[1:]
    stop = {"interrupt": interrupt, "kill": kill}[how]
    print(json.dumps(stop_writes(stop, folder, name, int(count), *map(json.loads, options)), sort_keys=True))
