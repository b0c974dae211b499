"""The cache of compiled kernels saves time, and no state of its folder stops a kernel from running."""

import resource
import shutil

import numba
import pytest

from dask_frf.kernels.jit.compiler import kernel

pytestmark = pytest.mark.skipif(numba.config.DISABLE_JIT, reason="Nothing is compiled.")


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
