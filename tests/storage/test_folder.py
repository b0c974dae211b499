import os
import subprocess
import sys
from pathlib import Path

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem

from dask_frf import RandomForestClassifier
from dask_frf.storage.folder import Folder, file_system
from dask_frf.storage.scratch import Scratch
from dask_frf.training import fit
from tests.forests import mixed_table


def test_temporary_scratch_is_private_and_goes_with_its_owner():
    scratch = Scratch(None)
    path = scratch.folder.path
    assert os.stat(path).st_mode & 0o077 == 0
    del scratch
    assert not os.path.exists(path)


def test_a_forked_child_removes_nothing_of_its_parents(tmp_path):
    """The child leaves through every block that its parent is in, and then runs the finalizers."""
    script = """
import os, sys, dask, pandas as pd
from dask_frf.files.fetch import compute_together
from dask_frf.storage.heartbeat import beating
from dask_frf.storage.replace import Generations, replacing_file
from dask_frf.runtime.runner import Runner
from dask_frf.storage.folder import Folder
from dask_frf.storage.scratch import Scratch

folder = Folder.at(sys.argv[1])
scratch, parts = Scratch(folder), compute_together([dask.delayed(pd.DataFrame)([n]) for n in (1, 2)], Runner(1))
next(parts)
with beating(scratch.folder), replacing_file(folder / "file"), Generations(folder, "m.json", ()).replacing() as draft:
    if os.fork() == 0:
        sys.exit()
    os.wait()
    assert "alive" in scratch.folder.names()
    draft.commit(b"{}")
assert next(parts)[0].tolist() == [2]
"""
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)
    assert not list(tmp_path.glob("dask-frf-*"))


@pytest.mark.parametrize("protocol", ["s3", "gs", "gcs", "abfs", "abfss", "az"])
def test_an_object_store_remembers_no_listings(protocol, monkeypatch):
    monkeypatch.setattr(fsspec, "url_to_fs", lambda url, **options: (options, url))
    assert file_system(f"{protocol}://bucket/model", None)[0]["use_listings_cache"] is False


def test_removing_a_link_leaves_what_it_points_to(tmp_path):
    (tmp_path / "real/inner").mkdir(parents=True)
    (tmp_path / "link").symlink_to("real")
    Folder.at(tmp_path / "link").remove()
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["inner", "real"]


@pytest.mark.parametrize("method", ["ls", "cat_file"])
def test_finished_trees_outlive_storage_that_is_out_of_reach(method, tmp_path, monkeypatch):
    """A token expires as a fit ends, or as the next takes over its trees."""
    X, y, _ = mixed_table(300)
    forest = RandomForestClassifier(3, random_state=0, work_dir=f"memory://{tmp_path.name}")
    request = getattr(MemoryFileSystem, method)

    def refuse(fs, path, **options):
        if "/done" in path:
            raise PermissionError("The token has expired")
        return request(fs, path, **options)

    def stop(*_):
        patch.setattr(MemoryFileSystem, method, refuse)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(fit, "loaded_if_small", stop)
        with pytest.raises(KeyboardInterrupt):
            forest.fit(X, y)
        with pytest.raises(PermissionError, match="token has expired"):
            forest.fit(X, y)
    assert forest.fit(X, y).report_.resumed_trees == 3


def test_a_claim_that_a_power_cut_emptied_stops_no_fit(tmp_path):
    X, y, _ = mixed_table(300)
    (folder := tmp_path / f"dask-frf-{'0' * 32}").mkdir()
    (folder / "fit.json").touch()
    assert len(RandomForestClassifier(3, work_dir=tmp_path).fit(X, y)) == 3


def test_another_users_folder_in_the_work_dir_stops_no_fit(tmp_path, monkeypatch):
    X, y, _ = mixed_table(300)
    (theirs := tmp_path / f"dask-frf-{'0' * 32}").mkdir()
    read = Folder.read

    def refuse(folder, name):  # File modes would not stop a test that runs as root.
        if folder.name == theirs.name:
            raise PermissionError
        return read(folder, name)

    monkeypatch.setattr(Folder, "read", refuse)
    assert len(RandomForestClassifier(3, work_dir=tmp_path).fit(X, y)) == 3


def test_ctrl_c_at_random_moments_never_hangs_overlapping_calls():
    script = """
import random
from dask_frf.storage.folder import Folder
from tests.interruptions import interrupt

folder, delays = Folder.at("memory://folder"), random.Random(0)
for _ in range(800):
    interrupt(lambda: folder.overlap([int] * 60, 4), delays.uniform(1e-5, 2e-3))
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=Path(__file__).parents[2], timeout=120)
