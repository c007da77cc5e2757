"""The reference rows and the holdout of a registered model."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace

import numpy as np

from trustsql.catalog.feature import CATEGORY_BINS
from trustsql.catalog.version import Target
from trustsql.engines.engine import Engine
from trustsql.errors import TrustError, counted, listed
from trustsql.models.conversion.fields import is_missing
from trustsql.models.creation import REFERENCE_SAMPLE_ROWS
from trustsql.models.registration.column_values import ModelColumn
from trustsql.models.training.target import require_known_labels
from trustsql.sources.features.binding import Bound, bind, is_number_type, require_numbers
from trustsql.sources.features.profiling import profile
from trustsql.sources.features.weights import weight_of
from trustsql.sources.relation import Relation


def bounds_of(columns: Sequence[ModelColumn], rows: Relation) -> list[Bound]:
    return bind([each.feature for each in columns], rows, "the model")


@dataclass
class ReferenceTables:
    """Makes the temporary tables, which last as long as `stack`, and keeps what must be said."""

    engine: Engine
    stack: ExitStack
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def _temporary(self, like: Relation, statement: str, **values: object) -> Relation:
        query = self.engine.render(statement, **values)
        return replace(like, table=self.stack.enter_context(self.engine.temporary(query)))

    def sample(self, rows: Relation) -> Relation:
        limit = REFERENCE_SAMPLE_ROWS
        query = self.engine.render("engines/tables.first_rows", table=rows.table, limit=limit)
        return replace(rows, table=self.stack.enter_context(self.engine.gathered(query, limit)))

    def gathered(self, rows: Relation, most: int, if_sampled: str) -> Relation:
        """The rows that the catalog keeps, which are only a sample of a cluster's."""
        table = self.stack.enter_context(self.engine.gathered(rows.table, most))
        if table != rows.table and self.engine.count(rows.table) > most:
            self.notes.append(f"{if_sampled} a sample of {most:,} rows, the `train_rows` setting.")
        return replace(rows, table=table)

    def shuffled(self, rows: Relation) -> Relation:
        return self._temporary(rows, "models/registration/rows.shuffled", source=rows.table)

    def scorable(self, rows: Relation, columns: Sequence[ModelColumn]) -> Relation:
        """The model cannot have been fitted on a row that it cannot score."""
        engine, bounds = self.engine, bounds_of(columns, rows)
        problem = engine.value(
            "sources/values/coding.find_problem", source=rows.table, bounds=bounds
        )
        if problem is None:
            return rows
        kept = self._temporary(
            rows, "models/registration/rows.scorable", source=rows.table, bounds=bounds
        )
        count, kept_count = engine.count(rows.table), engine.count(kept.table)
        if kept_count <= count / 2:
            raise TrustError(
                f"The model cannot score most of the source's rows. {problem}", code="invalid_value"
            )
        self.warnings.append(
            f"The reference leaves out {counted(count - kept_count, 'row')} that the model cannot"
            f" score, and a run with such rows will be refused. {problem}"
        )
        return kept

    def profiled(
        self, rows: Relation, columns: Sequence[ModelColumn], weight: str | None, number_bins: int
    ) -> list[ModelColumn]:
        """With categories commonest first, and with typical values and bins."""
        ordered = list(
            map(self._commonest_first, columns, bounds_of(columns, rows), [rows] * len(columns))
        )
        features = profile(
            self.engine,
            rows.table,
            bounds_of([each for each, _ in ordered], rows),
            weight_of(self.engine, rows, weight),
            number_bins,
        )
        profiled = []
        for (column, met), feature in zip(ordered, features, strict=True):
            if feature.kind == "category":  # one that only the model knows has no bin of its own
                bins = min(met, CATEGORY_BINS)
                counts = (*feature.counts[:bins], *feature.counts[-2:])
                feature = replace(
                    feature,
                    edges=feature.edges[:bins],
                    counts=counts,
                    weights=(*feature.weights[:bins], *feature.weights[-2:]),
                )
            profiled.append(replace(column, feature=feature))
        return profiled

    def _commonest_first(
        self, column: ModelColumn, bound: Bound, rows: Relation
    ) -> tuple[ModelColumn, int]:
        """The column, and how many of its categories the rows have."""
        if column.feature.kind == "number":
            return column, 0
        counts = np.zeros(len(column.categories) + 2, np.int64)
        for row in self.engine.rows(
            "models/registration/values.code_counts", source=rows.table, bound=bound
        ):
            counts[row["code"]] = row["row_count"]
        pairs = sorted(
            zip(column.categories, counts.tolist(), strict=False),
            key=lambda pair: (-pair[1], pair[0].trimmed),
        )
        unknown_to_model = [(each, count) for each, count in pairs if count and not each.is_known]
        if gaps := [each.text for each, _ in unknown_to_model if is_missing(each.value)]:
            self.notes.append(f"In '{bound.column}', the model gets {listed(gaps)} as missing.")
        unknown = {each.text: count for each, count in unknown_to_model if each.text not in gaps}
        if unknown and column.usage.is_category and not column.usage.is_partly_known:
            self.warnings.append(
                f"The model does not know {listed(unknown)}, which '{bound.column}' has in"
                f" {counted(sum(unknown.values()), 'row')}. If they were renamed or grouped before"
                " it was fitted, do the same in a SELECT."
            )
        return column.with_categories([each for each, _ in pairs]), int(
            np.count_nonzero(counts[:-2])
        )

    def holdout(
        self,
        held: Relation,
        source: Relation,
        columns: Sequence[ModelColumn],
        target: Target,
        keys: Sequence[str],
    ) -> Relation:
        """The rows that have a label, and that the model was not fitted on."""
        engine = self.engine
        (outcome,) = bind([target.column], held, "the holdout")
        require_numbers(engine, held.table, [outcome])
        require_known_labels(engine, held, target, "The holdout")
        rows = self._temporary(
            held, "models/registration/rows.labelled", source=held.table, target=outcome
        )
        count = engine.count(rows.table)
        if not count:
            raise TrustError(
                f"The holdout has no row with a value in '{outcome.column}'.",
                code="not_enough_data",
            )
        if unlabelled := engine.count(held.table) - count:
            self.notes.append(
                f"The holdout leaves out {counted(unlabelled, 'row')} with no value in"
                f" '{outcome.column}'."
            )
        names = keys or [*(each.feature.name for each in columns), target.column.name]
        held_side, fitted_side = (
            {
                name: is_number_type(side.columns[name])
                for name in side.require(names, "the holdout")
            }
            for side in (held, source)
        )
        sides = {"held": held_side, "source": source.table, "fitted": fitted_side}
        overlap = engine.row("models/registration/rows.overlap", holdout=rows.table, **sides)
        shared = overlap["shared"]
        is_whole_source = shared == count == engine.count(source.table)
        if overlap["is_repetitive"] and not keys and not is_whole_source:
            return rows  # equal rows are to be expected, and say nothing
        if shared > count / 2:
            raise TrustError(
                f"{shared:,} of the holdout's {counted(count, 'row')} are in `source`, the rows"
                " that the model was fitted on, and a baseline is never taken from those. Give"
                " only the fitted rows as `source` and others as `holdout`, or leave `holdout`"
                " out.",
                code="invalid_argument",
            )
        if shared and keys:
            self.notes.append(
                f"The holdout leaves out {counted(shared, 'row')} whose key is in the source."
            )
            return self._temporary(
                held, "models/registration/rows.unshared", holdout=rows.table, **sides
            )
        if shared:
            self.warnings.append(
                f"The source has equals of {counted(shared, 'holdout row')}. If they are the same"
                " cases, the baseline flatters the model: pass `keys` to keep them apart."
            )
        return rows
