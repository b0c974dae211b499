import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from dask_frf.kernels.binning.bin_edges import BinCount, find_bin_edges
from dask_frf.kernels.binning.extremes import find_extremes
from dask_frf.kernels.binning.map_to_bins import build_edge_index, is_single, to_bins

COLUMNS = arrays(np.float64, st.tuples(st.integers(1, 200), st.just(2)), elements=st.floats(), fill=st.floats())


def binned(values, edges, sizes):
    bins = np.empty(values.shape, np.uint16)
    to_bins(values, build_edge_index(edges, np.cumsum([0, *sizes]), is_single(values.dtype)), bins)
    return bins


@pytest.mark.filterwarnings("ignore:overflow")
@given(sample=COLUMNS, others=COLUMNS, most=st.sampled_from([2, 7, 65_535]), dtype=st.sampled_from(["f4", "f8"]))
def test_bins_equal_a_plain_search(sample, others, most, dtype):
    edges, sizes = find_bin_edges(sample, BinCount(most, False))
    values = np.vstack([sample, others, np.column_stack([edges, edges])]).astype(dtype)
    for j, own in enumerate(np.split(edges, sizes[:1])):
        assert len(own) < most
        assert (own[1:] > own[:-1]).all()
        expected = np.where(np.isnan(values[:, j]), 0, np.searchsorted(own, values[:, j].astype("f8")) + 1)
        np.testing.assert_array_equal(binned(values, edges, sizes)[:, j], expected)


@pytest.mark.quick
@pytest.mark.parametrize("dtype", ["f4", "f8", "i2", "i8"])
def test_a_wide_table_with_many_crowded_edges(dtype):
    random = np.random.default_rng(0)
    sample, values = (random.standard_cauchy((n_rows, 40)).clip(-3e3, 3e3) * 10 for n_rows in (20_000, 700))
    edges, sizes = find_bin_edges(sample, BinCount(65_535, False))
    values = values.astype(dtype)
    expected = [
        np.searchsorted(own, values[:, j].astype("f8")) + 1
        for j, own in enumerate(np.split(edges, sizes.cumsum()[:-1]))
    ]
    np.testing.assert_array_equal(binned(values, edges, sizes).T, expected)


@given(COLUMNS)
def test_with_bins_to_spare_each_value_has_its_own(sample):
    bins = binned(sample, *find_bin_edges(sample, BinCount(65_535, False)))
    for values, own in zip(sample.T, bins.T, strict=True):
        assert len(np.unique(own)) == len(np.unique(values))


def test_bins_have_equal_frequencies_under_a_long_tail():
    sample = np.random.default_rng(0).lognormal(0, 5, (100_000, 1))
    sizes = np.bincount(binned(sample, *find_bin_edges(sample, BinCount(9000, False)))[:, 0])[1:]
    assert (len(sizes), sizes.min(), sizes.max()) == (9000, 11, 12)


@pytest.mark.quick
@pytest.mark.parametrize("container", [np.asarray, np.asfortranarray, sp.csr_array])
@pytest.mark.parametrize("n_rows", [0, 1, 128, 301])
def test_extremes_are_the_outermost_values_and_those_nearest_to_zero(container, n_rows):
    X = np.random.default_rng(0).normal([0, 9, -9, 0, 0, 0], 1, (n_rows, 6))
    X[::2, 3], X[:, 4], X[::3, 5] = 0, np.nan, np.nan
    candidates = X, np.where(X > 0, X, np.nan), -X, np.where(X < 0, -X, np.nan)
    expected = [np.fmin.reduce(each, initial=np.inf) for each in candidates]
    np.testing.assert_array_equal(find_extremes(container(X)), expected)
