import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from dask_frf.kernels.bins import guide_to, to_bins
from dask_frf.kernels.cuts import BinCount, find_cuts

COLUMNS = arrays(np.float64, st.tuples(st.integers(1, 200), st.just(2)), elements=st.floats(), fill=st.floats())


def binned(values, cuts, sizes):
    bins = np.empty(values.shape, np.uint16)
    to_bins(values, guide_to(cuts, np.cumsum([0, *sizes])), bins)
    return bins


@given(sample=COLUMNS, others=COLUMNS, most=st.sampled_from([2, 7, 65_535]))
def test_bins_equal_a_plain_search(sample, others, most):
    cuts, sizes = find_cuts(sample, BinCount(most, False))
    values = np.vstack([sample, others, np.column_stack([cuts, cuts])])
    for j, own in enumerate(np.split(cuts, sizes[:1])):
        assert len(own) < most
        assert (own[1:] > own[:-1]).all()
        expected = np.where(np.isnan(values[:, j]), 0, np.searchsorted(own, values[:, j]) + 1)
        np.testing.assert_array_equal(binned(values, cuts, sizes)[:, j], expected)


@given(COLUMNS)
def test_with_bins_to_spare_each_value_has_its_own(sample):
    bins = binned(sample, *find_cuts(sample, BinCount(65_535, False)))
    for values, own in zip(sample.T, bins.T, strict=True):
        assert len(np.unique(own)) == len(np.unique(values))


def test_bins_have_equal_frequencies_under_a_long_tail():
    sample = np.random.default_rng(0).lognormal(0, 5, (100_000, 1))
    sizes = np.bincount(binned(sample, *find_cuts(sample, BinCount(9000, False)))[:, 0])[1:]
    assert (len(sizes), sizes.min(), sizes.max()) == (9000, 11, 12)
