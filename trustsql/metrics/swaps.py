"""The swap table: whose decision changes from one version to another, and what became of them."""

from collections.abc import Sequence

from trustsql.engines.engine import Engine
from trustsql.engines.quoting import TableName
from trustsql.metrics.paired import Side
from trustsql.results import Row


def count_shared(engine: Engine, first: Side, second: Side) -> int:
    """The rows that both sides have, with or without an outcome."""
    return int(engine.value("metrics/swaps.count_shared", first=first.cases, second=second.cases))


def count_swaps(engine: Engine, first: Side, second: Side) -> list[Row]:
    """A row for each pair of answers, the changed ones first. Empty unless both sides decide."""
    if (same := _same_labels(first, second)) is None:
        return []
    found = engine.rows(
        "metrics/swaps.swaps",
        first=first.cases,
        second=second.cases,
        positive=first.version.target.positive,
        is_weighted="weight" in engine.columns(first.cases),
    )
    swaps = [
        row
        | {
            "prediction": first.version.target.labels[row["prediction"]],
            "against_prediction": second.version.target.labels[row["against_prediction"]],
            "is_changed": same[row["prediction"]] != row["against_prediction"],
        }
        for row in found
    ]
    return sorted(swaps, key=lambda row: (not row["is_changed"], -row["row_count"]))


def count_by_segment(
    engine: Engine,
    first: Side,
    second: Side,
    segments: TableName,
    favourable: Sequence[int] | None,
) -> list[Row]:
    """Each segment's rows, changed decisions and, given each side's favourable label, its rates."""
    return engine.rows(
        "metrics/swaps.by_segment",
        first=first.cases,
        second=second.cases,
        segments=segments,
        same=_same_labels(first, second),
        favourable=favourable,
        is_weighted="weight" in engine.columns(first.cases),
    )


def _same_labels(first: Side, second: Side) -> list[int] | None:
    """The second side's position for each of the first's labels, or -1 for one that it lacks."""
    if not (first.has_decisions and second.has_decisions):
        return None
    ours, theirs = (side.version.target.column.match_keys for side in (first, second))
    return [theirs.index(key) if key in theirs else -1 for key in ours]
