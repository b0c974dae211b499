"""A regressor's nodes, with each leaf's drawn target in place of its mean."""

from dask_frf.kernels.layouts import NODE, REGRESSION_DETAIL, Array, fields
from dask_frf.storage.chunked_array import ConcatArray, Rows

_MOST_DETAILS = 1 << 18  # read at a time


class SampledLeafNodes(ConcatArray):
    """They are worked out as they are read."""

    def __init__(self, nodes: Rows, details: Rows) -> None:
        whole = ConcatArray.join([nodes])
        super().__init__(whole.parts, nodes[:0], whole.owner)
        self.details = details

    def __getitem__(self, rows: slice) -> Array:
        nodes, first = super().__getitem__(rows), rows.indices(len(self))[0]
        values = fields(nodes, NODE)["value"].view("<i8")
        page = min(nodes.nbytes // REGRESSION_DETAIL.itemsize + 1, _MOST_DETAILS)  # no more bytes than the nodes
        for start in range(0, len(nodes), page):
            some = values[start : start + page]
            some ^= fields(self.details[first + start : first + start + len(some)], REGRESSION_DETAIL)["drawn"]
        return nodes
