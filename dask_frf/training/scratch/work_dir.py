"""A fit's scratch folder. In a named `work_dir`, a fit that fails leaves its finished trees for the next to take."""

import errno
import hashlib
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any, NamedTuple

from dask_frf.runtime.runner import Runner
from dask_frf.storage.folder import Folder, Scratch, StoreError
from dask_frf.storage.heartbeat import abandoned, beating
from dask_frf.table.table import Table
from dask_frf.training.params import ForestParams
from dask_frf.training.scratch.checkpoints import DONE

_CLAIM = "fit.json"  # present while a fit is unfinished
_PASSING = re.compile(r"bins|buckets-\d+")  # no use to a later fit
_NO_EFFECT_ON_A_TREE = {"n_estimators", "oob_score", "voting", "work_dir", "storage_options"}


class Workplace(NamedTuple):
    params: ForestParams  # with the seed of the fit that this one continues, if it had drawn its own
    scratch: Scratch | None  # only in a named work_dir: other fits make theirs if the plan needs it
    previous_runs: list[Folder]  # of unfinished fits like this one


@contextmanager
def workplace(params: ForestParams, table: Table, runner: Runner) -> Iterator[Workplace]:
    parent = params.work_folder
    if parent is None:
        yield Workplace(params, None, [])
        return
    call = _call_digest(params, table)
    claims = {folder: claim for folder, claim in _claims(parent) if claim["call"] == call}
    previous_runs = abandoned(list(claims))
    if previous_runs:
        params = replace(params, seed=claims[previous_runs[0]]["seed"])

    with scratch_space(parent, runner, needed=True) as scratch, beating(scratch.folder):
        scratch.folder.write(_CLAIM, json.dumps({"call": call, "seed": params.seed}).encode())
        try:
            yield Workplace(params, scratch, previous_runs)
        except BaseException:
            _keep_finished_trees(scratch)
            raise
        (scratch.folder / _CLAIM).remove_file()
        (scratch.folder / DONE).remove()


@contextmanager
def scratch_space(parent: Folder | None, runner: Runner, needed: bool) -> Iterator[Any]:
    """A `Scratch` if one is needed. It goes at once if the work fails, and else lasts while a forest reads it."""
    if not needed:
        yield None
        return
    scratch = Scratch(parent)
    try:
        scratch.check_reach(runner)
        yield scratch
    except BaseException:
        with suppress(OSError):  # the error that stopped the work is the one to report
            scratch.remove()
        raise


@contextmanager
def explaining_a_full_disk(folder: Folder) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise StoreError(
            f"The disk of {folder.path} is full. Free some space, or set work_dir to a larger one."
        ) from error


def _call_digest(params: ForestParams, table: Table) -> str:
    """What is known of a fit before it reads the data. It only finds candidates: trees are matched on far more."""
    ignored = _NO_EFFECT_ON_A_TREE | ({"seed"} if params.seed_was_drawn else set())
    shaping = {name: value for name, value in vars(params).items() if name not in ignored}
    return hashlib.sha256(repr((shaping, table.schema, table.n_rows)).encode()).hexdigest()


def _claims(parent: Folder) -> Iterator[tuple[Folder, dict[str, Any]]]:
    for name in sorted(parent.names()):
        if Scratch.NAME.fullmatch(name):
            # The folder may be another user's, and a power cut can leave a claim empty.
            with suppress(FileNotFoundError, PermissionError, ValueError):
                yield parent / name, json.loads((parent / name).read(_CLAIM))


def _keep_finished_trees(scratch: Scratch) -> None:
    if os.getpid() != scratch.pid:  # a forked child, whose parent is still at work
        return
    with suppress(OSError):  # If the storage cannot be listed just now, it may well hold trees.
        if not (scratch.folder / DONE).names():
            return
    scratch.disown()
    with suppress(OSError):  # the error that stopped the fit is the one to report
        for name in filter(_PASSING.fullmatch, scratch.folder.names()):
            (scratch.folder / name).remove()
