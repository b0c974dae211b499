"""Give a regressor's nodes with each leaf's sample in place of its mean, for quantile prediction."""

from dask_frf.kernels.layouts import Array
from dask_frf.kernels.targets.leaf_sample import put_samples_in_leaves
from dask_frf.kernels.targets.regression import REGRESSION_DETAIL
from dask_frf.model.node_arrays import NodeArrays
from dask_frf.storage.chunked_array import ConcatArray, Rows

_MOST_DETAILS = 1 << 18  # read at a time


class SampledLeafNodes(ConcatArray):
    """Nodes whose leaves get their samples from the details, as they are read."""

    def __init__(self, nodes: Rows, details: Rows) -> None:
        whole = ConcatArray.join([nodes])
        super().__init__(whole.parts, nodes[:0], whole.owner)
        self.details = details

    def __getitem__(self, rows: slice) -> Array:
        nodes, first = super().__getitem__(rows), rows.indices(len(self))[0]
        page = min(nodes.nbytes // REGRESSION_DETAIL.itemsize + 1, _MOST_DETAILS)  # no more bytes than the nodes
        for start in range(0, len(nodes), page):
            some = nodes[start : start + page]
            details = self.details[first + start : first + start + len(some)]
            put_samples_in_leaves(*NodeArrays(some, details).fields())
        return nodes
