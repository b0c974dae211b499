"""A fit's scratch folder. In a named `work_dir`, a fit that fails leaves its finished trees for the next to resume."""

import errno
import hashlib
import json
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any

from dask_frf.runtime.runner import Runner
from dask_frf.storage.folder import Folder, StoreError
from dask_frf.storage.heartbeat import LastBeats, abandoned, beating
from dask_frf.storage.scratch import Scratch
from dask_frf.table.table import Table
from dask_frf.training.params import ForestParams
from dask_frf.training.scratch.checkpoints import DONE

_CLAIM = "fit.json"  # This is present while a fit is unfinished.
_TEMPORARY = re.compile(r"bins|buckets-\d+")  # the subfolders that are of no use to a later fit
_NO_EFFECT_ON_A_TREE = {"n_estimators", "oob_score", "voting", "work_dir", "storage_options"}


@dataclass
class WorkDir:
    """The scratch space of one fit."""

    params: ForestParams  # with the seed of the fit that this one resumes, if that drew its own
    runner: Runner
    cleanup: ExitStack
    scratch: Scratch | None = None  # Without a named `work_dir`, there is none until the plan needs one.
    previous_runs: LastBeats = field(default_factory=dict)  # the folders of unfinished fits like this one

    def ensure_scratch(self, n_bytes: int) -> None:
        """Make the scratch folder if there is none, and check that its disk has so many bytes free."""
        if self.scratch is None:
            self.scratch = self.cleanup.enter_context(open_scratch(None, self.runner))
        self.scratch.check_free_space(n_bytes)
        self.cleanup.enter_context(_explaining_a_full_disk(self.folder))

    @property
    def folder(self) -> Folder:
        assert self.scratch is not None
        return self.scratch.folder

    @property
    def bins(self) -> Folder:
        return self.folder / "bins"

    def buckets(self, wave: int) -> Folder:
        return self.folder / f"buckets-{wave}"


@contextmanager
def open_work_dir(params: ForestParams, table: Table, runner: Runner) -> Iterator[WorkDir]:
    parent = params.work_folder
    with ExitStack() as cleanup:
        if parent is None:
            yield WorkDir(params, runner, cleanup)
            return
        call = _call_digest(params, table)
        claims = {folder: claim for folder, claim in _read_claims(parent) if claim["call"] == call}
        previous_runs = abandoned(list(claims))
        if previous_runs:
            params = replace(params, seed=claims[next(iter(previous_runs))]["seed"])

        scratch = cleanup.enter_context(open_scratch(parent, runner))
        cleanup.enter_context(beating(scratch.folder))
        cleanup.enter_context(_claiming(scratch, {"call": call, "seed": params.seed}))
        yield WorkDir(params, runner, cleanup, scratch, previous_runs)


@contextmanager
def open_scratch(parent: Folder | None, runner: Runner) -> Iterator[Scratch]:
    """Make a scratch folder. It goes at once if the work fails, and otherwise lasts while a forest reads it."""
    scratch = Scratch(parent)
    try:
        scratch.check_workers_reach(runner)
        yield scratch
    except BaseException:
        with suppress(OSError):  # The error that stopped the work is the one to report.
            scratch.remove()
        raise


@contextmanager
def _claiming(scratch: Scratch, claim: dict[str, Any]) -> Iterator[None]:
    """Mark the folder as that of an unfinished fit, and leave it so if the fit fails."""
    scratch.folder.write(_CLAIM, json.dumps(claim).encode())
    try:
        yield
    except BaseException:
        _keep_finished_trees(scratch)
        raise
    (scratch.folder / _CLAIM).remove_file()
    (scratch.folder / DONE).remove()


@contextmanager
def _explaining_a_full_disk(folder: Folder) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise StoreError(
            f"The disk of {folder.path} is full. Free some space, or set work_dir to a larger one."
        ) from error


def _call_digest(params: ForestParams, table: Table) -> str:
    """Hash what is known of a fit before it reads the data. This only finds candidates: checkpoints match on more."""
    ignored = _NO_EFFECT_ON_A_TREE | ({"seed"} if params.seed_was_drawn else set())
    deciding = {name: value for name, value in vars(params).items() if name not in ignored}
    return hashlib.sha256(repr((deciding, table.schema, table.n_rows)).encode()).hexdigest()


def _read_claims(parent: Folder) -> Iterator[tuple[Folder, dict[str, Any]]]:
    for name in sorted(parent.names()):
        if Scratch.NAME.fullmatch(name):
            # The folder may be another user's, and a power cut can leave a claim empty.
            with suppress(FileNotFoundError, PermissionError, ValueError):
                yield parent / name, json.loads((parent / name).read(_CLAIM))


def _keep_finished_trees(scratch: Scratch) -> None:
    if os.getpid() != scratch.pid:  # This is a forked child, whose parent is still at work.
        return
    with suppress(OSError):  # If the storage cannot be listed just now, it may well hold trees.
        if not (scratch.folder / DONE).names():
            return
    scratch.disown()
    with suppress(OSError):  # The error that stopped the fit is the one to report.
        for name in filter(_TEMPORARY.fullmatch, scratch.folder.names()):
            (scratch.folder / name).remove()
