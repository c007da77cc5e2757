"""Divides a source into the rows to fit on and the holdout."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

from trustsql.catalog.feature import Feature
from trustsql.coded_rows import Array
from trustsql.column_names import name_key
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import Sql, TableName, identifier
from trustsql.errors import TrustError, UsageError, counted
from trustsql.sources.features.binding import bind, is_number_type
from trustsql.sources.features.times import read_time
from trustsql.sources.relation import Relation

FEWEST_ROWS = 30
_FEWEST_FITTED = 15
# With fewer different rows than this, keeping equal ones together would make a lopsided holdout.
_FEWEST_GROUPS = 200


@dataclass(frozen=True)
class Split:
    fitted: Relation
    holdout: Relation
    group_ids: Array  # for each fitted row, a number that all rows of its key share
    times: Array | None  # for each fitted row, its time, if there is a time column
    notes: list[str]
    warnings: list[str]


def require_enough_rows(row_count: int, which: str = "") -> None:
    if row_count < FEWEST_ROWS:
        raise TrustError(
            f"Too few rows: the source has {counted(row_count, 'row')}{which},"
            f" and training needs at least {FEWEST_ROWS}.",
            code="not_enough_data",
        )


class Splitter:
    def __init__(
        self,
        engine: Engine,
        source: Relation,
        target: Feature,
        keys: Sequence[str],
        time_column: str | None,
    ) -> None:
        self._engine, self._source, self._keys, self._time_column = (
            engine,
            source,
            keys,
            time_column,
        )
        (self._target,) = bind([target], source, "training")
        self._notes: list[str] = []
        self._warnings: list[str] = []
        self._tables = ExitStack()

    @contextmanager
    def split(self, holdout: float | Relation, most_rows: int) -> Iterator[Split]:
        engine, source = self._engine, self._source
        with self._tables:
            rows = self._labelled_rows(can_number_copies=not isinstance(holdout, Relation))
            if isinstance(holdout, Relation):
                given, is_held = self._given_holdout(rows, holdout)
                held = self._tables.enter_context(engine.gathered(given, most_rows))
                held_layout = holdout
            else:
                is_held = self._holdout_rule(rows, holdout)
                held, held_layout = self._part(rows, is_held, most_rows, wanted=True), source
            fitted = self._part(rows, is_held, most_rows, wanted=False)
            self._require_both_sides(fitted, held, most_rows)
            if self._time_column and self._keys and self._count(fitted, self._shared_with(held)):
                self._notes.append(
                    "The holdout is the latest rows, so a key that spans the cut is on both sides."
                )
            placement = engine.execute(
                engine.render("models/training/split.placement", table=fitted)
            ).fetchnumpy()
            yield Split(
                self._relation(fitted, source),
                self._relation(held, held_layout),
                placement["group_id"],
                placement["row_time"] if self._time_column else None,
                self._notes,
                self._warnings,
            )

    def _temporary(self, statement: str, **values: object) -> TableName:
        query = self._engine.render(f"models/training/split.{statement}", **values)
        return self._tables.enter_context(self._engine.temporary(query))

    def _hashed(self, source: Relation, moment: Sql | None) -> TableName:
        def typed(names: Sequence[str]) -> dict[str, bool]:
            return {
                name: is_number_type(source.columns[name]) for name in sorted(names, key=name_key)
            }

        (target,) = bind([self._target.feature], source, "the holdout")
        values = [name for name in source.among(self._source.columns) if name != target.column]
        keys = source.require(self._keys, "the holdout")
        return self._temporary(
            "hashed",
            source=source.table,
            target=target,
            values=typed(values),
            keys=typed(keys),
            moment=moment,
        )

    def _time_expression(self) -> Sql | None:
        column = self._time_column
        if column is None:
            return None
        if is_number_type(self._source.columns[column]):
            return identifier(column)
        return self._engine.render(
            "models/training/split.seconds", moment=read_time(self._engine, self._source, column)
        )

    def _labelled_rows(self, *, can_number_copies: bool) -> TableName:
        rows = self._hashed(self._source, self._time_expression())
        overview = self._engine.row("models/training/split.overview", hashed=rows)
        row_count, target = overview["row_count"], self._target.column
        require_enough_rows(row_count, f" with a value in '{target}'")
        if unlabelled := self._engine.count(self._source.table) - row_count:
            self._notes.append(
                f"Left out {counted(unlabelled, 'row')} with no value in '{target}'."
            )
        if self._time_column and overview["undated"]:
            raise TrustError(
                f"The `time_column` '{self._time_column}' is empty in"
                f" {counted(overview['undated'], 'row')}. Fill it in, or leave those rows out.",
                code="invalid_value",
            )
        is_repetitive = overview["groups"] < min(_FEWEST_GROUPS, row_count / 2)
        if can_number_copies and is_repetitive and not self._keys and not self._time_column:
            self._notes.append(
                f"The source has only {overview['groups']} different rows, so equal ones are"
                " shared out between the fitted rows and the holdout."
            )
            return self._temporary("number_copies", hashed=rows, target=self._target)
        return rows

    def _holdout_rule(self, rows: TableName, share: float) -> Sql:
        if not 0 < share < 1:
            raise UsageError(
                f"`holdout` must be a share between 0 and 1, or a source, not {share}."
            )
        if self._time_column:
            return self._engine.render(
                "models/training/split.by_time", hashed=rows, fitted_share=1 - share
            )
        return self._engine.render(
            "models/training/split.by_hash", below=f"{int(share * 16**8):08x}"
        )

    def _given_holdout(self, rows: TableName, holdout: Relation) -> tuple[TableName, Sql]:
        held = self._hashed(holdout, None)
        is_shared = self._shared_with(held)
        shared = self._count(rows, is_shared)
        if self._keys and not self._time_column:
            if shared:
                self._notes.append(
                    f"Left out {counted(shared, 'row')} whose key is in the holdout."
                )
            return held, is_shared
        if shared and not self._keys:
            self._warnings.append(
                f"The holdout has equals of {counted(shared, 'training row')}. If they are the same"
                " cases, its metrics flatter the model: pass `keys` to keep them apart."
            )
        return held, Sql("false")

    def _shared_with(self, other: TableName) -> Sql:
        return self._engine.render("models/training/split.shared_with", other=other)

    def _count(self, rows: TableName, condition: Sql) -> int:
        return int(
            self._engine.value(
                "models/training/split.count_where", hashed=rows, condition=condition
            )
        )

    def _part(self, rows: TableName, is_held: Sql, most_rows: int, *, wanted: bool) -> TableName:
        query = self._engine.render(
            "models/training/split.part",
            hashed=rows,
            condition=is_held,
            wanted=wanted,
            target=self._target,
            limit=None if wanted else most_rows,
        )
        return self._tables.enter_context(self._engine.gathered(query, most_rows))

    def _require_both_sides(self, fitted: TableName, held: TableName, most_rows: int) -> None:
        fitted_rows, held_rows = self._engine.count(fitted), self._engine.count(held)
        if fitted_rows < _FEWEST_FITTED or not held_rows:
            raise TrustError(
                f"Too few rows: that leaves {fitted_rows:,} to fit on and {held_rows:,} in the"
                " holdout. Change `holdout`, and check that `keys` and `time_column` have many"
                " different values.",
                code="not_enough_data",
            )
        if held_rows == most_rows and self._source.table.in_spark:
            self._notes.append(
                f"The holdout is a sample of {most_rows:,} rows, the `train_rows` setting."
            )
        if fitted_rows == most_rows:
            self._notes.append(
                f"Fitted on a sample of {most_rows:,} rows, the `train_rows` setting."
            )

    def _relation(self, table: TableName, like: Relation) -> Relation:
        return replace(like, table=self._temporary("source_columns", table=table), query=None)
