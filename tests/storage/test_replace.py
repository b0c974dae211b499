"""Whatever happens to a write, one whole model, table or file is there afterwards."""

import json
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dask.array as da
import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem

from dask_frf import RandomForestRegressor
from dask_frf.storage import replace, writers
from dask_frf.storage.folder import Folder, StoreError
from dask_frf.storage.replace import Draft, replacing_file
from tests.interruptions import X, read, write

FOLDERS = {"m.frf": "model.json", "t.zarr": "zarr.json"}
NAMES = [*FOLDERS, "t.parquet", "t.csv.gz"]
FORMAT_1 = Path(__file__).parents[1] / "model/format_1"


@pytest.fixture(params=["local", "object store"])
def base(request, tmp_path):
    return str(tmp_path) if request.param == "local" else f"memory://{tmp_path.parent.name}/{tmp_path.name}"


def generations(path):
    return [name for name in Folder.at(path).names() if name.startswith("arrays-")]


def before_next_commit(monkeypatch, action):
    commit = Draft.commit

    def act_then_commit(*arguments):
        monkeypatch.setattr(Draft, "commit", commit)
        action()
        commit(*arguments)

    monkeypatch.setattr(Draft, "commit", act_then_commit)


def test_real_signals_at_random_moments_and_then_processes_that_write_at_once(tmp_path):
    script = """
import multiprocessing, sys
from tests.interruptions import interrupt, kill, read, stop_writes, write
for name, count in ("m.frf", 20), ("t.zarr", 5), ("t.parquet", 5):
    for stop in interrupt, kill:
        outcomes = stop_writes(stop, sys.argv[1], name, count)
        assert outcomes["stopped, own"] + outcomes["stopped, earlier"] == count
    path = f"{sys.argv[1]}/0/{name}"
    with multiprocessing.get_context("fork").Pool(3) as pool:
        pool.starmap(write, [(path, number) for number in range(100, 109)])
    assert read(path) in range(100, 109)
"""
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True, cwd=Path(__file__).parents[2], timeout=300)
    folder, names = tmp_path / "0", ["m.frf", "t.parquet", "t.zarr"]
    for name in names:  # The next write clears away what the stopped ones have left.
        write(folder / name, 0)
    assert sorted(os.listdir(folder)) == names
    assert len(os.listdir(folder / "m.frf")) == 2
    assert len(generations(folder / "t.zarr")) == 1


@pytest.mark.parametrize("is_first", [False, True])
@pytest.mark.parametrize("has_landed", [False, True])
@pytest.mark.parametrize("name", NAMES)
def test_an_interrupt_on_either_side_of_the_swap(name, has_landed, is_first, tmp_path, monkeypatch):
    path, rename = tmp_path / name, os.replace
    if not is_first:
        write(path, 1)

    def interrupted(source, target):
        is_swap = Path(target) == path / FOLDERS.get(name, "")
        if has_landed or not is_swap:
            rename(source, target)
        if is_swap:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(os, "replace", interrupted)
        write(path, 2)
    if is_first and not has_landed:
        assert not os.listdir(tmp_path)
    else:
        assert read(path) == (2 if has_landed else 1)
        if name == "t.zarr":
            assert set(da.from_zarr(str(path), "a").compute()) == {read(path)}
    write(path, 3)
    assert (read(path), len(generations(path))) == (3, name in FOLDERS)


@pytest.mark.parametrize("name", FOLDERS)
def test_a_request_that_failed_may_land_after_the_next_write(name, tmp_path, monkeypatch):
    path, held, put = f"memory://{tmp_path.name}/{name}", [], MemoryFileSystem.pipe_file

    def hold_the_manifest(fs, key, value):
        if key.endswith(f"{name}/{FOLDERS[name]}"):
            held.append((fs, key, value))
            raise OSError("500 Internal Server Error")
        put(fs, key, value)

    with monkeypatch.context() as patch, pytest.raises(StoreError, match="500"):
        patch.setattr(MemoryFileSystem, "pipe_file", hold_the_manifest)
        write(path, 1)
    write(path, 2)
    assert len(generations(path)) == 2
    put(*held[0])
    assert read(path) == 2
    monkeypatch.setattr(replace, "_LONGEST_REQUEST", -1)
    write(path, 3)
    assert (read(path), len(generations(path))) == (3, 1)


@pytest.mark.parametrize("name", FOLDERS)
def test_a_request_that_was_sent_twice_may_land_after_the_next_writes(name, tmp_path):
    folder = Folder.at(path := f"memory://{tmp_path.name}/{name}")
    write(path, 1)
    first = folder.read(FOLDERS[name])
    write(path, 2)
    write(path, 3)
    folder.write(FOLDERS[name], first)
    assert read(path) == 3
    write(path, 4)
    assert (read(path), len(generations(path))) == (4, 1)


@pytest.mark.parametrize("name", FOLDERS)
def test_a_late_request_does_not_undo_a_write_that_has_finished(name, tmp_path, monkeypatch):
    folder, commit = Folder.at(path := f"memory://{tmp_path.name}/{name}"), Draft.commit
    write(path, 1)
    first = folder.read(FOLDERS[name])

    def commit_then_land(*arguments):
        commit(*arguments)
        folder.write(FOLDERS[name], first)

    with monkeypatch.context() as patch:
        patch.setattr(Draft, "commit", commit_then_land)
        write(path, 2)
    assert read(path) == 2
    if name == "t.zarr":
        assert set(da.from_zarr(path, "a").compute()) == {2}


@pytest.mark.parametrize("name", FOLDERS)
def test_a_slow_writer_keeps_its_arrays_while_others_come_and_go(name, base, monkeypatch):
    path = f"{base}/{name}"
    before_next_commit(monkeypatch, lambda: [write(path, number) for number in (1, 2)])
    write(path, 3)
    assert read(path) == 3
    if name == "t.zarr":
        assert da.from_zarr(path, "b0").compute().tolist() == [3] * 13
        assert not {"b1", "b2"} & set(Folder.at(path).names())


@pytest.mark.parametrize("name", ["m.frf", "t.zarr", "t.parquet"])
def test_threads_write_to_one_path_while_another_loads(name, base):
    path = f"{base}/{name}"
    write(path, 0)
    with ThreadPoolExecutor(3) as pool:
        writes = [pool.submit(write, path, number) for number in range(1, 10)]
        while name == "m.frf" and not writes[-1].done():
            assert read(path) in range(10)
        for each in writes:
            each.result()
    number = read(path)
    assert number in range(1, 10)
    if name == "t.zarr":
        assert set(da.from_zarr(path, "a").compute()) == {number}
    write(path, 0)
    assert len(generations(path)) == (name in FOLDERS)


def test_a_write_removes_the_columns_of_one_whose_generation_has_gone_meanwhile(base, monkeypatch):
    path, commit = f"{base}/t.zarr", Draft.commit
    write(path, 0)

    def commit_among_others(draft, manifest):
        monkeypatch.undo()
        write(path, 1)
        commit(draft, manifest)
        for name in set(generations(path)) - {draft.folder.name}:  # as a third writer may
            (Folder.at(path) / name).remove()

    monkeypatch.setattr(Draft, "commit", commit_among_others)
    write(path, 2)
    assert [name for name in Folder.at(path).names() if name.startswith("b")] == ["b2"]
    write(path, 3)
    assert read(path) == 3


def test_a_load_starts_again_if_the_model_is_replaced_under_it(tmp_path, monkeypatch):
    path, read_file = tmp_path / "m.frf", Folder.read
    write(path, 1)

    def replace_then_read(folder, name):
        if folder.name == "details":
            monkeypatch.undo()
            write(path, 2)
        return read_file(folder, name)

    monkeypatch.setattr(Folder, "read", replace_then_read)
    assert read(path) == 2


def test_what_another_machine_is_writing_stays_until_it_has_been_idle_for_a_day(tmp_path, monkeypatch):
    path, two_days_ago = tmp_path / "m.frf", (time.time() - 48 * 3600,) * 2

    def save_from_another_machine():
        monkeypatch.setattr(writers, "_machine", lambda: "0" * 12)
        monkeypatch.setattr(writers, "_under_way", set())
        (paused,) = path.glob("arrays-*")
        *older, newest = (file for file in paused.rglob("*") if file.is_file())
        for files, is_kept in (older, True), ([newest], False):
            for file in files:
                os.utime(file, two_days_ago)
            write(path, 2)
            assert paused.exists() == is_kept

    before_next_commit(monkeypatch, save_from_another_machine)
    with pytest.raises(StoreError, match="was removed while it was being written"):
        write(path, 1)
    assert read(path) == 2


@pytest.mark.parametrize("name", NAMES)
def test_all_is_on_the_disk_before_the_swap_and_the_swap_before_the_old_goes(name, tmp_path, monkeypatch):
    path, events, fsync, rename = tmp_path / name, [], os.fsync, os.replace
    swapped = path / FOLDERS.get(name, "")
    monkeypatch.setattr(os, "fsync", lambda descriptor: events.append(os.fstat(descriptor).st_ino) or fsync(descriptor))
    monkeypatch.setattr(os, "replace", lambda old, new: events.append(Path(new)) or rename(old, new))
    write(path, 1)
    swap = events.index(swapped)
    assert {each.stat().st_ino for each in (swapped, *path.glob("arrays-*/*/**/*"))} <= set(events[:swap])
    assert events[swap + 1] == swapped.parent.stat().st_ino


@pytest.mark.parametrize(("name", "saved"), [("m.frf", "regressor.frf"), ("t.zarr", "table.zarr")])
def test_what_the_first_release_wrote_is_replaced(name, saved, tmp_path):
    shutil.copytree(FORMAT_1 / saved, tmp_path / name)
    write(tmp_path / name, 1)
    assert read(tmp_path / name) == 1
    assert set(os.listdir(tmp_path / name)) - {"a", "b1"} == {FOLDERS[name], *generations(tmp_path / name)}
    assert len(generations(tmp_path / name)) == 1


def test_a_backup_that_is_copied_over_a_later_model_is_the_one_that_loads(tmp_path):
    write(tmp_path / "backup.frf", 1)
    for number in 2, 3:
        write(tmp_path / "m.frf", number)
    shutil.copytree(tmp_path / "backup.frf", tmp_path / "m.frf", dirs_exist_ok=True)
    assert read(tmp_path / "m.frf") == 1


@pytest.mark.parametrize("pattern", ["exp[1]", "exp*", "exp?"])
def test_a_path_is_never_a_pattern(pattern, base):
    for name in NAMES:
        write(f"{base}/exp1/{name}", 1)
    neighbours = {file.path: file.parent.read(file.name) for file in Folder.at(f"{base}/exp1").files()}
    for name in NAMES:
        for number in 2, 3:
            write(f"{base}/{pattern}/{name}", number)
        assert read(f"{base}/{pattern}/{name}") == 3
    forest = RandomForestRegressor(2, work_dir=f"{base}/{pattern}").fit(X, X[:, 0])
    model = forest.to_onnx(f"{base}/{pattern}/m.onnx")
    assert Folder.at(f"{base}/{pattern}").read("m.onnx") == model.SerializeToString()
    assert Folder.at(f"{base}/{pattern}").names() == sorted([*NAMES, "m.onnx"])
    Folder.at(f"{base}/{pattern}").remove()
    assert Folder.at(base).names() == ["exp1"]
    assert neighbours == {file.path: file.parent.read(file.name) for file in Folder.at(f"{base}/exp1").files()}


@pytest.mark.parametrize("error", [PermissionError("token expired"), ValueError("token expired")])
@pytest.mark.parametrize("name", FOLDERS)
def test_a_refused_request_is_reported_as_one(name, error, tmp_path, monkeypatch):
    path = f"memory://{tmp_path.name}/{name}"
    write(path, 1)

    def refuse(*_, **__):
        raise error

    for method in "cat_file", "ls", "info":
        with monkeypatch.context() as patch, pytest.raises(OSError, match=r"(failed|refused): token expired"):
            patch.setattr(MemoryFileSystem, method, refuse)
            write(path, 2)
    assert read(path) == 1


def test_old_arrays_that_cannot_be_removed_do_not_fail_a_save(tmp_path, monkeypatch):
    write(path := f"memory://{tmp_path.name}/m.frf", 1)

    def refuse(*_):
        raise PermissionError("Access Denied")

    monkeypatch.setattr(MemoryFileSystem, "rm", refuse)
    monkeypatch.setattr(MemoryFileSystem, "rm_file", refuse)
    with pytest.warns(UserWarning, match="old files remain.*Access Denied"):
        write(path, 2)
    assert read(path) == 2


def test_a_table_has_copies_of_its_columns_on_a_disk_without_links(tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError

    monkeypatch.setattr(os, "symlink", refuse)
    for number in 1, 2:
        write(tmp_path / "t.zarr", number)
    assert da.from_zarr(str(tmp_path / "t.zarr"), "a").compute().tolist() == [2] * 12
    assert not (tmp_path / "t.zarr/b1").exists()


def test_a_users_array_is_not_taken_for_a_column_that_the_table_once_had(base):
    for number in 1, 2:
        write(f"{base}/t.zarr", number)
    da.ones(12).to_zarr(f"{base}/t.zarr/b1")
    with pytest.raises(ValueError, match="holds 'b1'"):
        write(f"{base}/t.zarr", 3)


def test_a_table_reads_after_it_is_moved_or_uploaded(tmp_path):
    write(tmp_path / "t.zarr", 1)
    moved = (tmp_path / "t.zarr").rename(tmp_path / "moved.zarr")
    assert da.from_zarr(str(moved), "a").compute().tolist() == [1] * 11
    manifest = json.loads((moved / "zarr.json").read_text())["attributes"]["dask_frf_table"]
    assert da.from_zarr(str(moved), manifest["blocks"][0]["values"]).compute().tolist() == [1] * 11
    for file in Folder.at(moved).files():  # which leaves the links out
        target = f"/{tmp_path.name}/t.zarr/{Path(file.path).relative_to(moved)}"
        fsspec.filesystem("memory").put_file(file.path, target)
    assert read(f"memory://{tmp_path.name}/t.zarr") == 1


def test_a_file_keeps_its_mode_and_its_links_and_a_device_is_refused(tmp_path):
    file, link = tmp_path / ("é" * 127), tmp_path / "link"
    file.touch(0o600)
    link.symlink_to(file)
    with replacing_file(Folder.at(link)) as stream:
        stream.write(b"new")
    assert (file.read_bytes(), file.stat().st_mode & 0o777, link.is_symlink()) == (b"new", 0o600, True)
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(ValueError, match="not a file"), replacing_file(Folder.at(tmp_path / "pipe")):
        pass


def test_a_file_is_renamed_into_place_on_a_server_that_cannot_copy(tmp_path, monkeypatch):
    def rename(fs, source, target):
        fs.store[target] = fs.store.pop(source)

    monkeypatch.setattr(MemoryFileSystem, "cp_file", fsspec.AbstractFileSystem.cp_file)
    monkeypatch.setattr(MemoryFileSystem, "mv", rename)
    for number in 1, 2:
        write(path := f"memory://{tmp_path.name}/t.parquet", number)
    assert (read(path), Folder.at(path).parent.names()) == (2, ["t.parquet"])
