"""The one step that numba does not vectorise by itself, written in LLVM's portable vectors."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

VECTOR_BYTES = 64  # one cache line


def _tally(_: Any, masks: Any, bins: Any, once: Any, twice: Any, row: Any) -> Any:
    """Of `masks[bins[row]]`, set `once[row]` to the bits in any, `twice[row]` to those in several.

    All arrays are C-ordered and two-dimensional, and each row of masks is one vector.
    """
    signature = types.void(masks, bins, once, twice, row)
    vector = ir.VectorType(ir.IntType(64), VECTOR_BYTES // 8)

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        mask_array, bin_array, once_array, twice_array = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args[:4], arguments, strict=False)
        )
        at_row = arguments[4]

        def vector_at(array: Any, index: Any) -> Any:
            return builder.gep(builder.bitcast(array.data, vector.as_pointer()), [index])

        feature_count = builder.extract_value(bin_array.shape, 1)
        own_bins = builder.gep(bin_array.data, [builder.mul(at_row, feature_count)])
        in_any, in_several = (cgutils.alloca_once_value(builder, vector(None)) for _ in range(2))
        with cgutils.for_range(builder, feature_count) as loop:
            index = builder.zext(builder.load(builder.gep(own_bins, [loop.index])), at_row.type)
            mask, before = builder.load(vector_at(mask_array, index), align=4), builder.load(in_any)
            again = builder.and_(before, mask)
            builder.store(builder.or_(builder.load(in_several), again), in_several)
            builder.store(builder.or_(before, mask), in_any)
        builder.store(builder.load(in_any), vector_at(once_array, at_row), align=4)
        builder.store(builder.load(in_several), vector_at(twice_array, at_row), align=4)

    return signature, generate


tally = intrinsic(_tally)
