import os

from dask_frf.runtime.store import Scratch


def test_temporary_scratch_is_private_and_goes_with_its_owner():
    scratch = Scratch(None)
    path = scratch.folder.path
    assert os.stat(path).st_mode & 0o077 == 0
    del scratch
    assert not os.path.exists(path)
