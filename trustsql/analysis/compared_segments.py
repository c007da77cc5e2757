"""Compares two versions within each segment, and within each group of the fairness checks."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from trustsql.catalog.fairness import check_name, read_fairness
from trustsql.catalog.settings import read_settings
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import identifier
from trustsql.errors import TrustError
from trustsql.metrics.fairness.attributes import favourable_position
from trustsql.metrics.fairness.grouping import MISSING_GROUP, Attribute, read_attribute
from trustsql.metrics.paired import FEWEST_ROWS, ROW_ID, Pair, Side
from trustsql.metrics.performance.decay import NOT_ENOUGH_DATA
from trustsql.metrics.swaps import count_by_segment
from trustsql.models.comparison import metric_row
from trustsql.results import Row
from trustsql.sources.relation import Relation

OTHER = "(other)"


@dataclass
class SegmentComparer:
    engine: Engine
    rows: Relation  # that both sides answered
    sides: tuple[Side, Side]
    metric: str
    warnings: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._model = self.sides[0].version.model
        self._fairness = read_fairness(self.engine, self._model)
        self._favourable: list[int] | None = None
        if self._fairness and self.sides[0].has_decisions:
            with suppress(TrustError):  # a version without that label has no selection rate
                self._favourable = [
                    favourable_position(self.engine, side.version, self._fairness.favourable)
                    for side in self.sides
                ]

    def segments(self, name: str) -> list[Row]:
        column = self.rows.column(name)
        return self._compared("segment", column, [Attribute(identifier(column), [])])

    def groups(self) -> list[Row]:
        """A check that cannot be made is left out, with a warning."""
        if self._fairness is None:
            return []
        version, bands, found = self.sides[0].version, self._fairness.bands, []
        for check in self._fairness.checks:
            try:
                attributes = [
                    read_attribute(self.engine, version, self.rows, name, bands.get(name))
                    for name in check
                ]
                found += self._compared("group", check_name(check), attributes)
            except TrustError as error:
                self.warnings.append(
                    f"The versions are not compared by '{check_name(check)}'. {error}"
                )
        return found

    def _compared(self, kind: str, name: str, attributes: Sequence[Attribute]) -> list[Row]:
        engine, most = self.engine, read_settings(self.engine, self._model).max_slices
        query = engine.render(
            "analysis/compare.segments",
            rows=self.rows.table,
            row_id=ROW_ID,
            attributes=attributes,
            missing=MISSING_GROUP,
            other=OTHER,
            fewest=FEWEST_ROWS,
        )
        with engine.temporary(query) as segments:
            if (count := engine.value("analysis/compare.count_segments", segments=segments)) > most:
                raise TrustError(
                    f"'{name}' makes {count:,} segments, and the `max_slices` setting allows"
                    f" {most:,}. Use a coarser column, or raise the setting with `configure`.",
                    code="limit_exceeded",
                )
            counts = count_by_segment(engine, *self.sides, segments, self._favourable)
            pair = Pair(engine, *self.sides, segments)
            differences = pair.by_segment(self.metric)
        rows = []
        for row in counts:
            found = differences.get(row["segment"])
            unmeasured = {
                "metric": self.metric,
                "row_count": pair.row_count(row["segment"]),
                "verdict": NOT_ENOUGH_DATA,
            }
            figures = metric_row(found) if found else unmeasured
            rows.append({"kind": kind, "segment_column": name} | row | figures)
        return rows
