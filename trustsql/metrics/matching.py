"""Joins a run's rows to their outcomes."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace

from trustsql.catalog import audit
from trustsql.catalog.outcomes import Outcomes
from trustsql.catalog.runs import Run
from trustsql.catalog.version import Version
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import Sql, TableName, literal
from trustsql.errors import TrustError, counted, listed
from trustsql.metrics.cases import Cases
from trustsql.metrics.missing_events import find_missing_events
from trustsql.metrics.observed import observed_condition, require_columns
from trustsql.results import Row
from trustsql.sources.features.binding import Bound, Label, code_of, label_columns, require_numbers
from trustsql.sources.features.fitted_rows import was_fitted
from trustsql.sources.features.keys import key_pair, ordering
from trustsql.sources.features.profiling import unknown_labels
from trustsql.sources.features.times import read_time
from trustsql.sources.opening import reopen_source
from trustsql.sources.relation import Relation

_FAULTS = ("conflicts", "conflict", "unknown_rows", "keyed_rows")


@dataclass(frozen=True)
class Matched:
    """A narrow table with a row per scored row, and counts of what became of them."""

    table: TableName
    scored_rows: int
    matched_rows: int
    fitted_rows: int
    immature_rows: int
    awaited_rows: int
    is_tallied: bool = False  # equal rows are one, with their number in `repeats` and no scores
    no_match: str | None = None  # why no outcome can be used, if that is so
    warnings: list[str] = field(default_factory=list)
    is_censored: bool = False  # some answer's rows cannot have the event


@contextmanager
def match_outcomes(
    engine: Engine,
    run: Run,
    version: Version,
    cases: Cases,
    outcomes: Outcomes | None,
    carried: Mapping[str, Sql],
    *,
    only_counts: bool = False,
) -> Iterator[Matched]:
    """Join cases to their outcomes. `carried` adds columns, each as SQL over the scored rows.

    With `only_counts`, the table is tallied unless weights, numbers or scores will be needed.
    """
    scored, is_weighted = cases.rows, bool(version.weight and cases.rows.find(version.weight))
    needs_scores = outcomes is not None and outcomes.absent_means is not None
    is_tallied = only_counts and bool(version.target.labels) and not (is_weighted or needs_scores)
    with ExitStack() as stack:

        def store(query: Sql, *, may_repeat: bool) -> tuple[Matched, Row]:
            """The matched table, and the counts of what is wrong in it."""
            if is_tallied:
                query = engine.render(
                    "metrics/matching.tallied",
                    matched=query,
                    carried=carried,
                    may_repeat=may_repeat,
                )
            table = stack.enter_context(engine.temporary(query))
            counts = engine.row(
                "metrics/matching.overview",
                matched=table,
                target=version.target,
                may_repeat=may_repeat,
                is_tallied=is_tallied,
            )
            faults = {name: counts.pop(name) for name in _FAULTS}
            return Matched(table, **counts, is_tallied=is_tallied), faults

        shared = {"scored": scored.table, "case_columns": cases.columns, "carried": carried}
        if outcomes is None:
            query = engine.render("metrics/matching.without_outcomes", **shared)
            yield store(query, may_repeat=False)[0]
            return
        if absent := [key for key in outcomes.keys if not scored.find(key)]:
            raise TrustError(
                f"The rows of run {run.run_id} lack the key {listed(absent)}. Score a source that"
                " has the keys, or change them with `set_outcomes`.",
                code="missing_column",
            )
        as_text = [key for key in outcomes.keys if scored.columns[scored.column(key)] == "VARCHAR"]
        if outcomes.outcome:
            as_text += label_columns(version.target.column, outcomes.outcome)
        try:
            source = stack.enter_context(
                reopen_source(engine, outcomes.source, as_text, outcomes.table)
            )
        except TrustError as error:
            if error.code != "sql_error":  # only the engine's own message does not name the source
                raise
            raise TrustError(
                f"The outcomes of '{run.model}' cannot be read. Mend their view or query, or name"
                f" another with `set_outcomes`. {error}",
                code=error.code,
            ) from error
        run = replace(run, row_count=engine.count(scored.table))  # without any superseded days
        join = _Join(engine, run, version, scored, outcomes, source)
        # Most tables have one row per key. Only if the join shows otherwise are they grouped first.
        for may_repeat in (outcomes.outcome_time is not None or not engine.can_stop_early, True):
            matched, faults = store(
                join.query(shared, may_repeat=may_repeat), may_repeat=may_repeat
            )
            if matched.scored_rows == run.row_count:
                break
        yield join.checked(matched, faults)


def without_outcomes(engine: Engine, matched: Matched) -> Matched:
    engine.run("engines/tables.update", table=matched.table, where={}, values={"outcome": None})
    return replace(matched, matched_rows=0, awaited_rows=matched.scored_rows)


class _Join:
    def __init__(
        self,
        engine: Engine,
        run: Run,
        version: Version,
        scored: Relation,
        outcomes: Outcomes,
        source: Relation,
    ) -> None:
        self._engine, self._run, self._version = engine, run, version
        self._scored, self._outcomes, self._source = scored, outcomes, source
        self._pairs = [key_pair(engine, key, scored, source) for key in outcomes.keys]
        self._absent = _code(engine, version, outcomes.absent_means, "`absent_means`")
        self._ever = _code(engine, version, outcomes.ever, "`ever`")
        self._is_observed = observed_condition(engine, version, outcomes.observed_when)
        require_columns(self._is_observed, scored)
        self._was_fitted = was_fitted(engine, version, scored, outcomes.keys)
        self._as_of = (
            read_time(engine, scored, run.as_of_column) if run.as_of_column else literal(run.as_of)
        )
        self._moment = None
        if outcomes.outcome_time:
            self._moment = read_time(engine, source, source.column(outcomes.outcome_time))

    def query(self, shared: Mapping[str, object], *, may_repeat: bool) -> Sql:
        engine, run, outcomes = self._engine, self._run, self._outcomes
        return engine.render(
            "metrics/matching.match",
            **shared,
            keys=[ours for ours, _ in self._pairs],
            outcomes=self._outcomes_query(may_repeat=may_repeat),
            as_of=self._as_of,
            horizon=outcomes.wait,
            now=audit.now(),
            by_day=self._moment is not None and self._is_by_day(),
            is_timed=outcomes.outcome_time is not None,
            was_fitted=self._was_fitted,
            is_observed=self._is_observed,
            absent_means=self._absent,
            ever=self._ever,
            unknown=len(self._version.target.labels),
            may_repeat=may_repeat,
            limit=None if may_repeat else run.row_count + 1,
        )

    def _is_by_day(self) -> bool:
        extent = self._engine.row(
            "sources/features/times.extent", source=self._scored.table, moment=self._as_of
        )
        return self._outcomes.wait.is_whole_days and bool(extent["is_by_day"])

    def _outcomes_query(self, *, may_repeat: bool) -> Sql:
        engine, outcomes, source, latest_by = self._engine, self._outcomes, self._source, None
        if outcomes.latest_by:
            latest_by = ordering(engine, source, source.column(outcomes.latest_by))
        return engine.render(
            "metrics/matching.outcomes",
            source=source.table,
            target=self._version.target,
            keys=[theirs for _, theirs in self._pairs],
            outcome=_outcome(self._version, outcomes.outcome, source) if outcomes.outcome else None,
            present_means=1 - (self._absent or 0),
            moment=self._moment,
            latest_by=latest_by,
            ever=self._ever,
            may_repeat=may_repeat,
        )

    def checked(self, matched: Matched, faults: Row) -> Matched:
        engine, outcomes = self._engine, self._outcomes
        if faults["unknown_rows"]:
            _refuse_unknown(engine, self._version, outcomes, self._source)
        if faults["conflicts"]:
            raise TrustError(
                f"The outcomes conflict for {counted(faults['conflicts'], 'scored row')}, such as"
                f" the one with {listed(outcomes.keys)} = {faults['conflict']}. Remove the wrong"
                " ones, or say which is right with `latest_by` or `outcome_time` in"
                " `set_outcomes`.",
                code="conflicting_outcomes",
            )
        no_match, warnings = self._timing() if self._moment else (None, [])
        if not faults["keyed_rows"] and not self._has_any_key():
            no_match = self._no_match()
        if no_match is None:
            target = self._version.target
            if self._absent is not None and target.labels:
                missing = find_missing_events(engine, target, matched.table, int(self._absent))
                warnings += [each.warning for each in missing]
                matched = replace(matched, is_censored=any(each.is_censored for each in missing))
            return replace(matched, warnings=warnings)
        # Otherwise, under `absent_means`, misspelt keys or a feed that has stopped would look like
        # a run in which nothing happened.
        return replace(without_outcomes(engine, matched), no_match=no_match)

    def _timing(self) -> tuple[str | None, list[str]]:
        """Why no outcome can be used, and warnings, from how far the outcomes' times reach."""
        run, outcomes = self._run, self._outcomes
        query = self._outcomes_query(may_repeat=False)
        found = self._engine.row(
            "metrics/matching.timing", outcomes=query, absent_means=self._absent
        )
        if found["undated"]:
            raise TrustError(
                f"'{outcomes.outcome_time}' is empty for {counted(found['undated'], 'outcome')},"
                " so no run can tell whether they fall within its horizon. Date them, or leave"
                " them out in a SELECT.",
                code="invalid_value",
            )
        latest = found["latest"]
        if latest is None or run.as_of is None or run.as_of_first is None:
            return None, []
        reach = f"The latest outcome is from {latest:%Y-%m-%d}"
        if self._absent is not None and latest < run.as_of_first:
            return (
                f"{reach}, before run {run.run_id}'s as_of. Check that outcomes still arrive.",
                [],
            )
        ends = outcomes.wait.after(run.as_of)
        if run.as_of_first < latest < run.as_of + (ends - run.as_of) / 2 and ends <= audit.now():
            return None, [
                f"{reach}, long before the horizon ends on {ends:%Y-%m-%d}. Later ones may be"
                " missing."
            ]
        return None, []

    def _has_any_key(self) -> bool:
        """With times, the join does not see a key whose outcomes are all too late."""
        tables = {"rows": self._scored.table, "fitted": self._source.table}
        return self._outcomes.outcome_time is not None and bool(
            self._engine.value("sources/features/fitted.shares_a_key", **tables, pairs=self._pairs)
        )

    def _no_match(self) -> str:
        if not self._run.row_count:
            return f"Run {self._run.run_id} has no rows."
        keys, row_count = self._outcomes.keys, self._engine.count(self._source.table)
        ours, theirs = (
            ", ".join(side.columns[side.column(key)] for key in keys)
            for side in (self._scored, self._source)
        )
        return (
            f"No row of run {self._run.run_id} matches an outcome on the keys {listed(keys)}"
            f" ({ours} in the run, {theirs} among {counted(row_count, 'outcome')})."
            " Check that both sides spell them alike, or wait for the outcomes to arrive."
        )


def _outcome(version: Version, name: str, source: Relation) -> Bound:
    column = source.column(name)
    return Bound(version.target.column, column, source.columns[column])


def _code(engine: Engine, version: Version, value: Label | None, option: str) -> float | None:
    if value is None:
        return None
    code = code_of(engine, version.target.column, value, option)
    return int(code) if version.target.labels else code


def _refuse_unknown(engine: Engine, version: Version, outcomes: Outcomes, source: Relation) -> None:
    bound, target = _outcome(version, outcomes.outcome or "", source), version.target
    require_numbers(engine, source.table, [bound])
    unknown = unknown_labels(engine, source.table, bound.column, target.column)
    raise TrustError(
        f"The outcomes have labels that {version} does not know: {listed(unknown)}."
        f" It knows {listed(target.labels)}. Map them in a SELECT, and give that to"
        " `set_outcomes`.",
        code="unknown_label",
    )


def median_of(engine: Engine, matched: Matched, column: str) -> float | None:
    """The median of a column of the matched table, weighted if its rows have weights."""
    is_weighted = "weight" in engine.columns(matched.table)
    median: float | None = engine.value(
        "metrics/matching.median", matched=matched.table, column=column, is_weighted=is_weighted
    )
    return median
