"""Assemble the ONNX model of a forest, from raw columns to predictions."""

import json
from typing import TYPE_CHECKING

import numpy as np

from dask_frf.export.onnx.categories import category_bins
from dask_frf.export.onnx.graph import DOUBLE, INT64, ML, Graph
from dask_frf.export.onnx.size_limit import check_size
from dask_frf.export.onnx.tree_ensemble import category_columns, ensemble_of
from dask_frf.kernels.layouts import Array
from dask_frf.model.forest import Trees

if TYPE_CHECKING:
    from onnx import ModelProto

_SECOND_AXIS = np.array([1])


def onnx_model(trees: Trees) -> "ModelProto":
    """Return a model with the output "prediction" and, for a classifier, "probabilities"."""
    check_size(trees)
    graph = Graph("forest")
    votes = _mean_votes(graph, trees, _feature_matrix(graph, trees))
    if trees.target.classes is None:
        graph.output("prediction", graph.add("Squeeze", votes, _SECOND_AXIS), float)
        return graph.model
    classes = _with_onnx_dtype(trees.target.classes)
    predicted = graph.add("Gather", classes, graph.add("ArgMax", votes, axis=1, keepdims=0))
    graph.output("prediction", predicted, classes.dtype)
    graph.output("probabilities", votes, float, len(classes))
    graph.model.metadata_props.add(key="classes", value=json.dumps(classes.tolist()))
    return graph.model


def _feature_matrix(graph: Graph, trees: Trees) -> str:
    """Declare the inputs, and lay them out as the matrix that `tree_ensemble.py` describes."""
    schema, category_names = trees.bin_mapper.schema, trees.bin_mapper.category_names
    if not schema.names and not category_names:
        return graph.input("X", float, schema.n_features)
    inputs = [graph.input(schema.label(j), object if j in category_names else float) for j in range(schema.n_features)]
    columns = [graph.add("Unsqueeze", name, _SECOND_AXIS) for j, name in enumerate(inputs) if j not in category_names]
    for j in schema.categorical:
        bins = category_bins(graph, inputs[j], trees.bin_mapper.categories[j])
        positions = graph.add("Gather", category_columns(trees, j), bins)
        columns.append(graph.add("Cast", positions, to=DOUBLE))
    return graph.add("Concat", *columns, axis=1)


def _mean_votes(graph: Graph, trees: Trees, matrix: str) -> str:
    """Average the trees' votes, as `[row, component]`.

    They are added in the order of the trees, as ours are. So the sums round alike, and ties between classes fall alike.
    """
    ensemble, vote_table = ensemble_of(trees)
    vote_numbers = graph.add("TreeEnsemble", matrix, domain=ML, n_targets=trees.n_trees, **ensemble._asdict())
    shape = graph.add("Concat", graph.add("Shape", matrix, end=1), np.array([trees.vote_width]), axis=0)
    zeros = graph.add("ConstantOfShape", shape, value=np.zeros(1))

    body = Graph("add a tree's votes", outer=graph)
    so_far = body.input("so far", float, trees.vote_width)
    vote_number = body.input("row", np.int64)
    votes = body.add("Gather", vote_table, vote_number)
    body.output("sums", body.add("Add", so_far, votes), float, trees.vote_width)

    by_tree = graph.add("Transpose", graph.add("Cast", vote_numbers, to=INT64))
    sums = graph.add("Scan", zeros, by_tree, body=body.proto, num_scan_inputs=1)
    # A scalar divisor may be turned into a product, which rounds differently.
    return graph.add("Div", sums, np.full(trees.vote_width, float(trees.n_trees)))


def _with_onnx_dtype(classes: Array) -> Array:
    return classes if classes.dtype.kind in "biuf" else classes.astype(str).astype(object)
