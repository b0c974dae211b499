"""Build an ONNX graph whose values never share a name, whatever the user's columns are called."""

from itertools import count
from typing import Any

import numpy as np
import numpy.typing as npt

from dask_frf.kernels.layouts import Array

try:
    import onnx
    from onnx import helper, numpy_helper
except ImportError as error:
    raise ImportError('Export to ONNX needs the onnx package. Install it: pip install "dask-frf[onnx]"') from error

ML = "ai.onnx.ml"  # the domain of the operators for classical machine learning
DOUBLE, FLOAT, INT64 = onnx.TensorProto.DOUBLE, onnx.TensorProto.FLOAT, onnx.TensorProto.INT64
_ROWS = "rows"  # the first dimension of every input and output, which may have any length

# These are the oldest versions that have TreeEnsemble.
_OPSETS = {"": 21, ML: 5}
_IR_VERSION = 10


class Graph:
    """An ONNX model being built. Values go by their names, which a loop's body shares with its `outer` graph."""

    def __init__(self, name: str, outer: Graph | None = None) -> None:
        opsets = [helper.make_opsetid(domain, version) for domain, version in _OPSETS.items()]
        self.model = onnx.ModelProto(ir_version=_IR_VERSION, opset_import=opsets, producer_name="dask-frf")
        self.proto = self.model.graph
        self.proto.name = name
        self._taken: set[str] = outer._taken if outer else {""}  # To ONNX, an empty name means no value.
        self._numbers = count()

    def _unique_name(self, wanted: str) -> str:
        while wanted in self._taken:
            wanted += "_"
        self._taken.add(wanted)
        return wanted

    def input(self, name: str, dtype: npt.DTypeLike, *shape: int) -> str:
        """Declare an input of shape `[row, *shape]`, and return the name that it got."""
        name = self._unique_name(name)
        self.proto.input.append(_value_info(name, dtype, shape))
        return name

    def output(self, name: str, value: str, dtype: npt.DTypeLike, *shape: int) -> None:
        """Declare that a value of shape `[row, *shape]` is an output."""
        name = self._unique_name(name)
        self.proto.output.append(_value_info(name, dtype, shape))
        self.proto.node.add(op_type="Identity", input=[value], output=[name])

    def add(self, operator: str, *inputs: str | Array, domain: str = "", n_outputs: int = 1, **attributes: Any) -> str:
        """Apply an operator to named values and constants, and return the name of its first result."""
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        results = [self._unique_name(f"{operator}:{next(self._numbers)}") for _ in range(n_outputs)]
        node = self.proto.node.add(op_type=operator, domain=domain, input=names, output=results)
        for key, value in attributes.items():
            if isinstance(value, np.ndarray) and value.dtype.kind in "bi":  # `make_attribute` would check each entry.
                node.attribute.add(name=key, type=onnx.AttributeProto.INTS).ints.extend(value.astype(int).tolist())
            else:
                plain = numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
                node.attribute.append(helper.make_attribute(key, plain))
        return results[0]

    def constant(self, values: Array) -> str:
        """Store an array in the model, and return its name."""
        name = self._unique_name(f"constant:{next(self._numbers)}")
        self.proto.initializer.append(numpy_helper.from_array(values, name))
        return name


def _value_info(name: str, dtype: npt.DTypeLike, shape: tuple[int, ...]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), [_ROWS, *shape])
