"""Joins a run's rows to their outcomes."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import time

from trustsql.answering.cases import answer_columns
from trustsql.catalog import audit
from trustsql.catalog.runs import Run
from trustsql.catalog.version import Version
from trustsql.engines.duckdb_engine import Engine
from trustsql.engines.quoting import Sql, TableName, identifier, literal
from trustsql.errors import TrustError, counted, listed
from trustsql.features.binding import Bound, code_of, is_number_type, require_numbers
from trustsql.features.fitted_rows import was_fitted
from trustsql.features.keys import key_pair
from trustsql.features.profiling import read_categories
from trustsql.features.times import read_time
from trustsql.outcomes.definition import Outcomes, observed_condition
from trustsql.sources.opening import open_source
from trustsql.sources.relation import Relation


@dataclass(frozen=True)
class Matched:
    """A narrow table with a row per scored row, and counts of what became of them."""

    table: TableName
    scored_rows: int
    matched_rows: int
    fitted_rows: int
    immature_rows: int
    awaited_rows: int
    no_match: str | None  # the complaint, if no key is on both sides


@contextmanager
def match_outcomes(
    engine: Engine,
    run: Run,
    version: Version,
    scored: Relation,
    outcomes: Outcomes | None,
    carried: Mapping[str, Sql],
) -> Iterator[Matched]:
    """`carried` names the SQL over scored rows that the matched table should hold too."""
    with ExitStack() as stack:
        answers = stack.enter_context(answer_columns(engine, version, scored))
        if outcomes is None:
            query = engine.render(
                "outcomes/matching.without_outcomes",
                scored=scored.table,
                answer_columns=answers,
                carried=carried,
            )
        else:
            if absent := [key for key in outcomes.keys if not scored.find(key)]:
                raise TrustError(
                    f"The rows of run {run.run_id} lack the key {listed(absent)}. Score a source"
                    " that has the keys, or change them with `set_outcomes`."
                )
            as_text = [
                key for key in outcomes.keys if scored.columns[scored.column(key)] == "VARCHAR"
            ]
            source = stack.enter_context(open_source(engine, outcomes.source, as_text))
            pairs = [key_pair(engine, key, scored, source) for key in outcomes.keys]
            query = engine.render(
                "outcomes/matching.match",
                scored=scored.table,
                keys=[ours for ours, _ in pairs],
                outcomes=_outcomes_query(
                    engine, version, outcomes, source, [theirs for _, theirs in pairs]
                ),
                answer_columns=answers,
                carried=carried,
                as_of=read_time(engine, scored, run.as_of_column)
                if run.as_of_column
                else literal(run.as_of),
                horizon=outcomes.wait,
                now=audit.now(),
                by_day=outcomes.wait.is_whole_days and _is_dated_by_day(run, scored),
                is_timed=outcomes.outcome_time is not None,
                was_fitted=was_fitted(engine, version, scored, outcomes.keys),
                is_observed=observed_condition(engine, version, outcomes.observed_when),
                absent_means=_absent(engine, version, outcomes),
            )
        table = stack.enter_context(engine.temporary(query))
        counts = engine.row("outcomes/matching.overview", matched=table, target=version.target)
        conflicts, conflict, unknown, keyed = map(
            counts.pop, ("conflicts", "conflict", "unknown_rows", "keyed_rows")
        )
        no_match = None
        if outcomes is not None:
            if unknown:
                _refuse_unknown(engine, version, outcomes, source)
            if conflicts:
                raise TrustError(
                    f"The outcomes conflict for {counted(conflicts, 'scored row')}, such as the one"
                    f" with {listed(outcomes.keys)} = {conflict}. Remove the wrong ones, or say"
                    " which is right with `latest_by` or `outcome_time` in `set_outcomes`."
                )
            if not keyed and not _has_any_key(engine, outcomes, scored, source, pairs):
                no_match = _no_match(engine, run, outcomes, scored, source)
                # Under `absent_means`, misspelt keys would pass for a run with no events.
                engine.run("engines/tables.update", table=table, where={}, values={"outcome": None})
                counts |= {"matched_rows": 0, "awaited_rows": counts["scored_rows"]}
        yield Matched(table, **counts, no_match=no_match)


def _outcomes_query(
    engine: Engine, version: Version, outcomes: Outcomes, source: Relation, keys: list[Sql]
) -> Sql:
    latest_by, absent = None, _absent(engine, version, outcomes)
    if outcomes.latest_by:
        column = source.column(outcomes.latest_by)
        latest_by = (
            identifier(column)
            if is_number_type(source.columns[column])
            else read_time(engine, source, column)
        )
    return engine.render(
        "outcomes/matching.outcomes",
        source=source.table,
        target=version.target,
        keys=keys,
        outcome=_outcome(version, outcomes.outcome, source) if outcomes.outcome else None,
        present_means=1 - (absent or 0),
        moment=outcomes.outcome_time
        and read_time(engine, source, source.column(outcomes.outcome_time)),
        latest_by=latest_by,
    )


def _outcome(version: Version, name: str, source: Relation) -> Bound:
    column = source.column(name)
    return Bound(version.target.column, column, source.columns[column])


def _absent(engine: Engine, version: Version, outcomes: Outcomes) -> float | None:
    if outcomes.absent_means is None:
        return None
    code = code_of(engine, version.target.column, outcomes.absent_means, "`absent_means`")
    return int(code) if version.target.labels else code


def _is_dated_by_day(run: Run, scored: Relation) -> bool:
    if run.as_of_column:
        return bool(scored.columns[run.as_of_column] == "DATE")
    return run.as_of is not None and run.as_of.time() == time()


def _refuse_unknown(engine: Engine, version: Version, outcomes: Outcomes, source: Relation) -> None:
    bound, target = _outcome(version, outcomes.outcome or "", source), version.target
    require_numbers(engine, source.table, [bound])
    found = read_categories(engine, source.table, bound.column)
    unknown = [row["category"] for row in found if row["match_key"] not in target.column.match_keys]
    raise TrustError(
        f"The outcomes have labels that {version} does not know: {listed(unknown)}."
        f" It knows {listed(target.labels)}. Map them in a SELECT, and give that to `set_outcomes`."
    )


def _has_any_key(
    engine: Engine,
    outcomes: Outcomes,
    scored: Relation,
    source: Relation,
    pairs: list[tuple[Sql, Sql]],
) -> bool:
    """With times, the join sees no key whose outcomes are all too late. With no events, none is
    fine.
    """
    if outcomes.absent_means is not None and not engine.count(source.table):
        return True
    return outcomes.outcome_time is not None and bool(
        engine.value(
            "features/fitted.shares_a_key", rows=scored.table, fitted=source.table, pair=pairs[0]
        )
    )


def _no_match(
    engine: Engine, run: Run, outcomes: Outcomes, scored: Relation, source: Relation
) -> str:
    def kinds(side: Relation) -> str:
        return ", ".join(side.columns[side.column(key)] for key in outcomes.keys)

    return (
        f"No row of run {run.run_id} matches an outcome on the keys {listed(outcomes.keys)}"
        f" ({kinds(scored)} in the run, {kinds(source)} among"
        f" {counted(engine.count(source.table), 'outcome')}). Check that both sides spell them"
        " alike, or wait for the outcomes to arrive."
    )
