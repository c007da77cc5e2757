"""Lets a loop that numba compiles call code that an `Emitter` writes."""

from typing import Any

from numba import types
from numba.extending import intrinsic

from trustsql.udfs.shap import patterns
from trustsql.udfs.vectors import Emitter


@intrinsic  # type: ignore[untyped-decorator]
def write_patterns(
    _: Any,
    bounds: Any,
    tests: Any,
    pattern: Any,
    left: Any,
    blocks: Any,
    block: Any,
    written: Any,
    place: Any,
) -> Any:
    kinds = bounds, tests, pattern, left, blocks, block, written, place

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        plain = (
            context.make_array(kind)(context, builder, value).data
            if isinstance(kind, types.Array)
            else context.cast(builder, value, kind, types.int64)
            for kind, value in zip(kinds, arguments, strict=True)
        )
        patterns.write_patterns(Emitter(builder), *plain)

    return types.void(*kinds), generate
