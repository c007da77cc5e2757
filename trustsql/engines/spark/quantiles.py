"""Exact quantiles of more values than one task can hold.

Spark's exact quantile gathers every different value in one place. So a sketch first finds a narrow
range around each quantile, and all other values are moved to the edge of such a range. That keeps
their order, and so the answer, and leaves a few ten-thousandths of them different.
"""

from collections.abc import Callable
from copy import deepcopy
from typing import cast

from sqlglot import exp

_ACCURACY = 10_000  # the sketch is wrong by at most one in so many rows
_MARGIN = 2 / _ACCURACY


def narrow(select: exp.Select, spell: Callable[..., str]) -> None:
    """Rewrite the quantiles that a SELECT takes over all of its rows."""
    if select.args.get("group") or not select.args.get("from_"):
        return
    found = [
        each
        for column in select.selects
        for each in column.find_all(exp.Median, exp.PercentileDisc)
        if each.parent_select is select
        and isinstance(each.find_ancestor(exp.Window, exp.Filter, exp.Select), exp.Select)
        and (isinstance(each, exp.Median) or isinstance(each.parent, exp.WithinGroup))
    ]
    rows = {part: select.args.get(part) for part in ("from_", "joins", "where")}
    sketches = []
    for number, quantile in enumerate(found):
        value, shares = _parts(quantile)
        edges = [min(1, max(0, share + side * _MARGIN)) for share in shares for side in (-1, 1)]
        name = f"_trust_ranges{number}"
        sketch = spell("sketch", value, [*map(str, edges)], str(_ACCURACY), name)
        sketches.append(exp.var(sketch))
        value.replace(exp.var(spell("narrowed", value, name, [*map(str, range(len(edges)))])))
    if sketches:
        ranges = exp.Select(expressions=sketches, **deepcopy(rows))
        select.append("joins", exp.Join(this=ranges.subquery("_trust_ranges"), kind="CROSS"))


def _parts(quantile: exp.Expr) -> tuple[exp.Expr, list[float]]:
    if isinstance(quantile, exp.Median):
        return quantile.this, [0.5]
    (ordered,) = cast(exp.WithinGroup, quantile.parent).expression.expressions
    shares = [float(each.name) for each in quantile.this.find_all(exp.Literal)]
    return ordered.this, sorted(
        1 - share if ordered.args.get("desc") else share for share in shares
    )
