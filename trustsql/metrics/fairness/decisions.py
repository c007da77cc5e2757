"""Reads what was really decided about a run's rows, which people may have overridden."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from trustsql.catalog.fairness import FairnessSettings
from trustsql.catalog.outcomes import Outcomes
from trustsql.catalog.runs import Run
from trustsql.catalog.version import Version
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import Sql
from trustsql.errors import TrustError, counted, listed, suggestion
from trustsql.metrics.external_scores import kept_name
from trustsql.results import Row
from trustsql.sources.features.binding import code_of
from trustsql.sources.features.keys import key_pair
from trustsql.sources.features.times import read_time
from trustsql.sources.opening import open_in_place, reopen_source
from trustsql.sources.relation import Relation

_MOST_VALUES = 200
_FLAGS = {"0", "1"}  # the match keys of no and yes, false and true


class Decisions(NamedTuple):
    rows: Relation  # the scored rows, with the decisions among their columns
    is_granted: Sql  # NULL for a row that has no decision
    undecided_rows: int


@contextmanager
def open_decisions(
    engine: Engine,
    run: Run,
    version: Version,
    scored: Relation,
    settings: FairnessSettings,
    outcomes: Outcomes | None,
) -> Iterator[Decisions]:
    """A decision that is made after the scoring is not in the run, and comes with the outcomes."""
    name = settings.decision or ""
    if column := scored.find(kept_name(name)) or scored.find(name):
        yield _read(engine, version, scored, column, settings)
        return
    if outcomes is None:
        raise TrustError(
            f"The run has no column '{name}' of decisions. If they come with the outcomes,"
            " `fairness` reads them there.",
            code="missing_column",
        )
    as_text = [key for key in outcomes.keys if scored.columns[scored.column(key)] == "VARCHAR"]
    with reopen_source(engine, outcomes.source, as_text, outcomes.table) as source:
        if (column := source.find(name)) is None:
            raise TrustError(
                f"Neither the run nor the outcomes have a column '{name}' of decisions."
                f" {suggestion(name, [*scored.columns, *source.columns])}",
                code="missing_column",
            )
        time = outcomes.outcome_time
        query = engine.render(
            "metrics/fairness.with_decisions",
            scored=scored.table,
            source=source.table,
            column=column,
            pairs=[key_pair(engine, key, scored, source) for key in outcomes.keys],
            moment=read_time(engine, source, source.column(time)) if time else None,
            as_of=run.as_of_first,
        )
        with open_in_place(engine, query, scored.description) as rows:
            if conflicts := engine.value("metrics/fairness.count_conflicts", rows=rows.table):
                raise TrustError(
                    f"The outcomes have more than one '{column}' for {counted(conflicts, 'row')}."
                    " Keep one decision for each key.",
                    code="conflicting_outcomes",
                )
            yield _read(engine, version, rows, column, settings)


def _read(
    engine: Engine, version: Version, rows: Relation, column: str, settings: FairnessSettings
) -> Decisions:
    found = engine.rows(
        "metrics/fairness.decisions", rows=rows.table, column=column, limit=_MOST_VALUES + 1
    )
    if len(found) > _MOST_VALUES:
        raise TrustError(
            f"'{column}' has over {_MOST_VALUES} values, so it is no column of decisions.",
            code="limit_exceeded",
        )
    given = [row for row in found if row["match_key"] is not None]
    if not given:
        raise TrustError(f"No row has a decision in '{column}' yet.", code="not_enough_data")
    if settings.selected_as is None:
        spellings = _as_labels(engine, version, column, given, settings.favourable)
    else:
        wanted = engine.value("metrics/fairness.match_key", value=settings.selected_as)
        spellings = {row["spelling"]: row["match_key"] == wanted for row in given}
        if not any(spellings.values()):
            raise TrustError(
                f"No row has '{settings.selected_as}' in '{column}', which has"
                f" {listed(spellings)}. Check `decision` in `set_fairness`.",
                code="unknown_label",
            )
    return Decisions(
        rows,
        engine.render("metrics/fairness.is_granted", column=column, spellings=spellings),
        sum(row["row_count"] for row in found if row["match_key"] is None),
    )


def _as_labels(
    engine: Engine, version: Version, column: str, given: Sequence[Row], favourable: str
) -> dict[str, bool]:
    target = version.target
    way_out = f"Give `decision` with its favourable value, as in {{'{column}': ...}}."
    try:
        labels = {
            row["spelling"]: target.labels[
                int(code_of(engine, target.column, row["spelling"], f"A decision in '{column}'"))
            ]
            for row in given
        }
    except TrustError as error:
        raise TrustError(f"{error} {way_out}", code="unknown_label") from None
    # `approved = true` would be read as the label 'yes', which may stand for a default.
    is_respelled = any(spelling.lower() != label.lower() for spelling, label in labels.items())
    is_flag = {row["match_key"] for row in given} <= _FLAGS
    if is_flag and is_respelled and favourable.lower() in {"no", "false", "0"}:
        raise TrustError(
            f"'{column}' has {listed(labels)}, and the labels are {listed(target.labels)}, so"
            f" either value could be the favourable one. {way_out}",
            code="ambiguous",
        )
    return {spelling: label == favourable for spelling, label in labels.items()}
