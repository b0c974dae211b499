"""Build an ONNX graph whose values never share a name, whatever the user's columns are called."""

from itertools import count
from typing import Any

import numpy as np

from dask_frf.kernels.layouts import Array

try:
    import onnx
    from onnx import helper, numpy_helper
except ImportError as error:
    raise ImportError('Export to ONNX needs the onnx package. Install it: pip install "dask-frf[onnx]"') from error

ML = "ai.onnx.ml"
ROWS = "rows"  # the dimension that is free
DOUBLE, FLOAT, INT64 = onnx.TensorProto.DOUBLE, onnx.TensorProto.FLOAT, onnx.TensorProto.INT64
_OPSETS, _IR_VERSION = {"": 21, ML: 5}, 10  # the oldest that have TreeEnsemble


class Graph:
    def __init__(self, name: str, outer: "Graph | None" = None) -> None:
        opsets = [helper.make_opsetid(*each) for each in _OPSETS.items()]
        self.model = onnx.ModelProto(ir_version=_IR_VERSION, opset_import=opsets, producer_name="dask-frf")
        self.proto = self.model.graph
        self.proto.name = name
        self._taken: set[str] = outer._taken if outer else {""}  # to ONNX, no name means no value
        self._numbers = count()

    def name(self, wanted: str) -> str:
        while wanted in self._taken:
            wanted += "_"
        self._taken.add(wanted)
        return wanted

    def input(self, name: str, dtype: Any, *shape: int) -> str:
        self.proto.input.append(_declared(self.name(name), dtype, shape))
        return str(self.proto.input[-1].name)

    def output(self, name: str, value: str, dtype: Any, *shape: int) -> None:
        self.proto.output.append(_declared(self.name(name), dtype, shape))
        self.proto.node.add(op_type="Identity", input=[value], output=[self.proto.output[-1].name])

    def add(self, operator: str, *inputs: str | Array, domain: str = "", n_outputs: int = 1, **attributes: Any) -> str:
        """Apply an operator to named values and constants, and return the name of its first result."""
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        results = [self.name(f"{operator}:{next(self._numbers)}") for _ in range(n_outputs)]
        node = self.proto.node.add(op_type=operator, domain=domain, input=names, output=results)
        for key, value in attributes.items():
            if isinstance(value, np.ndarray) and value.dtype.kind in "bi":  # the helper would check every entry
                node.attribute.add(name=key, type=onnx.AttributeProto.INTS).ints.extend(value.astype(int).tolist())
            else:
                plain = numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
                node.attribute.append(helper.make_attribute(key, plain))
        return results[0]

    def constant(self, values: Array) -> str:
        self.proto.initializer.append(numpy_helper.from_array(values, self.name(f"constant:{next(self._numbers)}")))
        return str(self.proto.initializer[-1].name)


def _declared(name: str, dtype: Any, shape: tuple[int, ...]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), [ROWS, *shape])
