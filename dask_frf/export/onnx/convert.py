"""A forest as an ONNX model, from raw columns to predictions."""

import json
from typing import TYPE_CHECKING

import numpy as np

from dask_frf.export.onnx.categories import category_bins
from dask_frf.export.onnx.graph import DOUBLE, INT64, ML, Graph
from dask_frf.export.onnx.size_limit import check_size
from dask_frf.export.onnx.tree_ensemble import category_order_of, ensemble_of
from dask_frf.kernels.layouts import Array
from dask_frf.model.forest import Trees

if TYPE_CHECKING:
    from onnx import ModelProto

_SECOND_AXIS = np.array([1])


def onnx_model(trees: Trees) -> "ModelProto":
    check_size(trees)
    graph = Graph("forest")
    votes = _mean_votes(graph, trees, _matrix(graph, trees))
    if trees.target.classes is None:
        graph.output("prediction", graph.add("Squeeze", votes, _SECOND_AXIS), float)
        return graph.model
    classes = _labels(trees.target.classes)
    best = graph.add("Gather", classes, graph.add("ArgMax", votes, axis=1, keepdims=0))
    graph.output("prediction", best, classes.dtype)
    graph.output("probabilities", votes, float, len(classes))
    graph.model.metadata_props.add(key="classes", value=json.dumps(classes.tolist()))
    return graph.model


def _matrix(graph: Graph, trees: Trees) -> str:
    """Declare the inputs, and lay them out as the ensemble reads them."""
    schema, category_names = trees.bin_mapper.schema, trees.bin_mapper.category_names
    if not schema.names and not category_names:
        return graph.input("X", float, schema.n_features)
    inputs = [graph.input(schema.label(j), object if j in category_names else float) for j in range(schema.n_features)]
    columns = [graph.add("Unsqueeze", name, _SECOND_AXIS) for j, name in enumerate(inputs) if j not in category_names]
    for j in schema.categorical:
        bins = category_bins(graph, inputs[j], trees.bin_mapper.categories[j])
        columns.append(graph.add("Cast", graph.add("Gather", category_order_of(trees, j), bins), to=DOUBLE))
    return graph.add("Concat", *columns, axis=1)


def _mean_votes(graph: Graph, trees: Trees, matrix: str) -> str:
    """Votes add in tree order, as ours do. So the sums round alike, and ties between classes fall alike."""
    ensemble, table = ensemble_of(trees)
    rows = graph.add("TreeEnsemble", matrix, domain=ML, n_targets=trees.n_trees, **ensemble._asdict())
    shape = graph.add("Concat", graph.add("Shape", matrix, end=1), np.array([trees.vote_width]), axis=0)
    zeros = graph.add("ConstantOfShape", shape, value=np.zeros(1))

    step = Graph("add a tree's votes", graph)
    so_far, row = step.input("so far", float, trees.vote_width), step.input("row", np.int64)
    step.output("sums", step.add("Add", so_far, step.add("Gather", table, row)), float, trees.vote_width)
    by_tree = graph.add("Transpose", graph.add("Cast", rows, to=INT64))
    sums = graph.add("Scan", zeros, by_tree, body=step.proto, num_scan_inputs=1)
    # A scalar divisor may be turned into a product, which rounds differently.
    return graph.add("Div", sums, np.full(trees.vote_width, float(trees.n_trees)))


def _labels(classes: Array) -> Array:
    """In a type that ONNX has."""
    return classes if classes.dtype.kind in "biuf" else classes.astype(str).astype(object)
