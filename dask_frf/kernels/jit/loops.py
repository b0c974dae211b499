"""Define `rolled`, a rising `range` that LLVM neither unrolls nor vectorises.

Most loops of a small node run a few times. Unrolled, each has two or three exits to mispredict in place of one.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.cpu import CPUContext
from numba.core.imputils import RefType, iternext_impl
from numba.core.typing import Signature
from numba.extending import lower_builtin, models, register_model, type_callable


class _RolledType(types.SimpleIteratorType):
    def __init__(self) -> None:
        super().__init__("Rolled", types.int64)


@register_model(_RolledType)
class _RolledModel(models.StructModel):
    def __init__(self, manager: Any, rolled: _RolledType) -> None:
        members = [("next", types.EphemeralPointer(types.int64)), ("stop", types.int64), ("step", types.int64)]
        super().__init__(manager, rolled, members)


def rolled(*bounds: int) -> range:
    return range(*bounds)


type_callable(rolled)(lambda _: lambda first, stop=None, step=None: _RolledType())


@lower_builtin(rolled, types.VarArg(types.Any))
def _start(context: CPUContext, builder: ir.IRBuilder, sig: Signature, args: Any) -> Any:
    bounds = [context.cast(builder, arg, kind, types.int64) for arg, kind in zip(args, sig.args, strict=True)]
    zero, one = bounds[0].type(0), bounds[0].type(1)
    start, stop, step = (zero, *bounds, one) if len(bounds) == 1 else (*bounds, one)[:3]
    loop = context.make_helper(builder, sig.return_type)
    loop.next, loop.stop, loop.step = cgutils.alloca_once_value(builder, start), stop, step
    return loop._getvalue()


@lower_builtin("iternext", _RolledType)
@iternext_impl(RefType.UNTRACKED)
def _next(context: CPUContext, builder: ir.IRBuilder, sig: Signature, args: Any, result: Any) -> None:
    loop = context.make_helper(builder, sig.args[0], args[0])
    at = builder.load(loop.next)
    result.set_valid(builder.icmp_signed("<", at, loop.stop))
    result.yield_(at)
    builder.store(builder.add(at, loop.step, flags=["nsw"]), loop.next)
    # No instruction comes of this, but LLVM leaves a loop with a call as it is. Its argument keeps it in the loop.
    call = builder.asm(ir.FunctionType(ir.VoidType(), [at.type]), "", "r", [at], side_effect=True)
    call.attributes.add("readnone")
    call.attributes.add("nounwind")
