"""Write and check a saved model's arrays, in one pass of tasks that each take a run of pages."""

import zlib
from collections.abc import Callable, Iterator, Mapping
from itertools import chain, islice
from typing import Any

import numpy as np
from dask.delayed import Delayed

from dask_frf.kernels.layouts import Array
from dask_frf.runtime.runner import Runner
from dask_frf.runtime.tasks import spans, task
from dask_frf.storage.chunked_array import METADATA, ChunkedArray, ConcatArray, Rows, Stored
from dask_frf.storage.folder import Folder
from dask_frf.storage.scratch import workers_without_access

Entry = dict[str, Any]  # an array's line in the manifest
Check = Callable[[Array, int], None]  # of some rows, given the number of the first

_PAGE_BYTES = 1 << 20
_FEWEST_PAGES = 4  # in a task
THREAD_BYTES = 6 * _PAGE_BYTES  # a page, and the copies that the codec and the checks make of it
_MOST_TASKS = 2048  # for one array


def write_arrays(arrays: Mapping[str, Rows], folder: Folder, runner: Runner) -> dict[str, Entry]:
    """Write each array to a subfolder, and return the entries for the manifest."""
    destinations = {name: _create(folder / name, rows) for name, rows in arrays.items()}
    runner = _runner_for(arrays, runner, *(destination.folder for destination in destinations.values()))
    tasks = {}
    for name, destination in destinations.items():
        rows = runner.share(name, arrays[name])
        tasks[name] = [
            task("save", _write, rows, destination=destination, run=run)
            for run in _runs(arrays[name], destination.page)
        ]
    crc32s = _crc32s(tasks, runner, "Saving")
    return {name: _entry(rows, destinations[name].page, crc32s[name]) for name, rows in arrays.items()}


def open_array(folder: Folder, entry: Entry) -> ConcatArray:
    array = ChunkedArray.open(folder)
    if array.page != entry["page"]:
        raise ValueError(f"{METADATA} has been altered")
    return ConcatArray([Stored(array, 0, entry["shape"][0])], array.blank(0))


def read_arrays(
    arrays: Mapping[str, ConcatArray],
    entries: Mapping[str, Entry],
    runner: Runner,
    into: Mapping[str, Array],
    checks: Mapping[str, Check],
) -> None:
    """Raise unless the arrays match their entries and pass their `checks`. Those that are in `into` are kept there."""
    runner = runner.local if into else _runner_for(arrays, runner)
    tasks = {}
    for name, rows in arrays.items():
        page = entries[name]["page"]
        tasks[name] = [
            task("check-model", _read, rows=rows, run=run, page=page, out=into.get(name), check=checks.get(name))
            for run in _runs(rows, page)
        ]
    for name, crc32 in _crc32s(tasks, runner, "Loading").items():
        if _entry(arrays[name], entries[name]["page"], crc32) != entries[name]:
            raise ValueError(f"its array {name!r} has been altered")


def stored_in(rows: Rows) -> set[Folder]:
    """Return the folders that an array reads."""
    return {part.array.folder for part in getattr(rows, "parts", ()) if isinstance(part, Stored)}


def _runner_for(arrays: Mapping[str, Rows], runner: Runner, *destinations: Folder) -> Runner:
    """Workers take stored arrays, if they all can reach the files. This process's threads take the rest."""
    sources = set().union(*map(stored_in, arrays.values()))
    if not (sources and runner.remote):
        return runner.local
    files = (folder / METADATA for folder in (*sources, *destinations))
    return runner.local if workers_without_access(runner, *files) else runner


def _create(folder: Folder, rows: Rows) -> ChunkedArray:
    row_bytes = max(rows.nbytes // max(len(rows), 1), 1)
    page = max(min(len(rows), _PAGE_BYTES // row_bytes), 1)
    return ChunkedArray.create(folder, rows.shape, rows.dtype, page, compressed=True)


def _runs(rows: Rows, page: int) -> list[range]:
    """Return each task's rows, which start on a page."""
    if page < 1:
        raise ValueError("a page has no rows")
    pages = range(-(-len(rows) // page))
    some = spans(pages, max(-(-len(pages) // _MOST_TASKS), _FEWEST_PAGES))
    return [range(each.start * page, min(each.stop * page, len(rows))) for each in some]


def _pages(rows: Rows, run: range, page: int) -> Iterator[tuple[int, Array]]:
    for start in run[::page]:
        yield start, rows[start : min(start + page, run.stop)]


def _write(rows: Rows, destination: ChunkedArray, run: range) -> list[int]:
    checksums = []
    for start, values in _pages(rows, run, destination.page):
        destination.write(start, values)
        checksums.append(zlib.crc32(values.data))
    return checksums


def _read(rows: Rows, run: range, page: int, out: Array | None, check: Check | None) -> list[int]:
    """Return each page's checksum. What `check` sees overlaps by a row, so that it has every pair of neighbours."""
    overlap = 1 if check and run.start else 0
    before = rows[run.start - overlap : run.start]
    checksums = []
    for start, values in _pages(rows, run, page):
        checksums.append(zlib.crc32(values.data))
        if out is not None:
            out[start : start + len(values)] = values
        if check:
            check(np.concatenate([before, values]), start - len(before))
            before = values[-1:]
    return checksums


def _crc32s(tasks: dict[str, list[Delayed]], runner: Runner, phase: str) -> dict[str, int]:
    """Run the tasks, and checksum each array's list of checksums. Zarr's own would miss two chunks that swapped."""
    results = iter(runner.compute(list(chain(*tasks.values())), phase))
    return {
        name: zlib.crc32(np.fromiter(chain(*islice(results, len(some))), "<u4").data) for name, some in tasks.items()
    }


def _entry(rows: Rows, page: int, crc32: int) -> Entry:
    return {"dtype": rows.dtype.str, "shape": list(rows.shape), "page": page, "crc32": crc32}
