"""The cache of compiled kernels saves time, and no state of its folder stops a kernel or gives it the wrong code."""

import os
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

from dask_frf.kernels.jit import lanes
from dask_frf.kernels.jit.cache import source_code
from dask_frf.kernels.jit.compiler import inlined, kernel, uint64

pytestmark = [pytest.mark.quick, pytest.mark.skipif(numba.config.DISABLE_JIT, reason="Nothing is compiled.")]


def triple(number):
    return 3 * number


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return tmp_path


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def runs_from_the_cache():
    """Call the kernel as a new process would, and say whether its code came from the disk."""
    compiled = kernel(triple)
    assert compiled(14) == 42
    return bool(compiled.stats.cache_hits)


def test_each_signature_is_compiled_once(cache):
    assert not runs_from_the_cache()
    assert kernel(triple)(0.5) == 1.5
    assert runs_from_the_cache()
    assert len(files_in(cache)) == 2


def test_a_write_that_runs_out_of_room_leaves_nothing(cache):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        assert not runs_from_the_cache()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not files_in(cache)


def test_a_folder_that_becomes_unusable_is_done_without(cache):
    compiled = kernel(triple)
    shutil.rmtree(cache)
    cache.touch()
    assert compiled(14) == 42


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[:2],
        lambda content: content[: len(content) // 2],
        lambda content: bytes(len(content)),
        lambda content: content[:1000] + bytes(1000) + content[2000:],
    ],
    ids=["empty", "two bytes", "half", "zeros", "a hole"],
)
def test_a_damaged_file_is_replaced(damage, cache):
    assert not runs_from_the_cache()
    (path,) = files_in(cache)
    path.write_bytes(damage(path.read_bytes()))
    assert not runs_from_the_cache()
    assert runs_from_the_cache()


def test_code_for_other_compiler_settings_is_not_used(cache):
    program = cache / "program.py"
    program.write_text(
        f"from {kernel.__module__} import kernel\n"
        "@kernel\n"
        "def triple(number): return 3 * number\n"
        "triple(14)\n"
        "print(len(triple.stats.cache_hits))\n"
    )
    plain = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}

    def cache_hits(**settings):
        environment = plain | {"NUMBA_CACHE_DIR": str(cache), "PYTHONPATH": os.pathsep.join(sys.path)} | settings
        return int(subprocess.check_output([sys.executable, program], env=environment))

    assert cache_hits() == 0
    assert cache_hits(NUMBA_BOUNDSCHECK="1") == 0
    assert cache_hits(NUMBA_CPU_NAME="generic") == 0
    assert cache_hits() == 1


@inlined
def item_at(values, at):
    return values[uint64(at)]


def read_item(values, at):
    item_at(values, at)


def write_item(values, at):
    values[at] = 1


def read_lanes(values, at):
    lanes.load(values, at - lanes.WORD_LANES + 1)


def write_lanes(values, at):
    lanes.store(values, at - lanes.WORD_LANES + 1, 1.0)


@pytest.mark.parametrize("touch", [read_item, write_item, read_lanes, write_lanes])
def test_bounds_checks_catch_an_overrun_of_one_item(touch, cache, monkeypatch):
    monkeypatch.setattr(numba.config, "BOUNDSCHECK", 1)
    values = np.zeros(32)[:16]  # Without the checks, the overrun would still be in memory that we own.
    compiled = kernel(touch)
    compiled(values, 15)
    with pytest.raises(IndexError):
        compiled(values, 16)


@pytest.mark.parametrize("package", ["dask_frf", "dask_frf.kernels"])
def test_the_digests_of_kernels_and_checkpoints_cover_subfolders(package):
    assert Path(lanes.__file__).read_bytes() in source_code(package)
