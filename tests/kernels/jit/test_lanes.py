import numba
import numpy as np
import pytest

from dask_frf.kernels.jit import lanes
from dask_frf.kernels.jit.lane_math import log
from dask_frf.kernels.jit.loops import rolled


@pytest.mark.quick
def test_log_is_as_good_as_numpys():
    @numba.njit
    def logs(values, out):
        for start in range(0, len(values), lanes.WORD_LANES):
            lanes.store(out, start, log(lanes.load(values, start)))

    values = np.append(np.exp(np.random.default_rng(0).uniform(-90, 90, 4000)), 1 + np.arange(-4, 4) * 1e-9)
    found = np.empty_like(values)
    logs(values, found)
    np.testing.assert_allclose(found, np.log(values), rtol=1e-15)


@pytest.mark.quick
def test_sums_and_extremes():
    @numba.njit
    def run(words, bins, out):
        lanes.store(out, 0, lanes.running_sum(lanes.load(words, 1)))
        own = lanes.load(bins, 0)
        return lanes.lowest(own - 1), lanes.highest(own), lanes.count(own > 40_000)

    words, bins, out = np.arange(9) ** 3 - 50, np.arange(32, dtype=np.uint16) * 2000, np.empty(8, np.int64)
    assert run(words, bins, out) == (1999, 62_000, 11)  # unsigned, and 0 - 1 wraps
    np.testing.assert_array_equal(out, words[1:].cumsum())


@pytest.mark.quick
def test_words_round_to_floats_as_numpys_do():
    @numba.njit
    def convert(words, out):
        for start in range(0, len(words), lanes.WORD_LANES):
            lanes.store(out, start, lanes.as_float(lanes.load(words, start)))

    random = np.random.default_rng(0)
    edges = [0, -1, 2**32, -(2**32), 2**53 + 1, 2**53 + 3, 2**63 - 1, -(2**63)]
    words = np.append(random.integers(-(2**63), 2**63, 4000) >> random.integers(0, 63, 4000), edges)
    found = np.empty(len(words))
    convert(words, found)
    np.testing.assert_array_equal(found, words.astype(np.float64))


@pytest.mark.quick
def test_a_rolled_loop_turns_as_a_range_does():
    @numba.njit
    def turns(start, stop):
        return list(rolled(stop)), list(rolled(start, stop)), list(rolled(start, stop, 3))

    for start, stop in (2, 9), (0, 0), (4, 1), (-3, 3):
        assert turns(start, stop) == (list(range(stop)), list(range(start, stop)), list(range(start, stop, 3)))
