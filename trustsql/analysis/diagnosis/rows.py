"""Opens a run's rows and the baseline's in one form: coded features, output, outcome and loss."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

import numpy as np

from trustsql.analysis.diagnosis.level import fit_logistic
from trustsql.analysis.diagnosis.onset import Onset, find_onset
from trustsql.analysis.diagnosis.sample import Sample, Sums
from trustsql.catalog.feature import Feature
from trustsql.catalog.outcomes import Outcomes, read_outcomes
from trustsql.catalog.runs import Run
from trustsql.catalog.version import Target, Version
from trustsql.coded_rows import Floats
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import Sql, TableName
from trustsql.errors import counted, listed
from trustsql.metrics.cases import EVERY_ROW, Cases
from trustsql.metrics.matching import Matched, match_outcomes
from trustsql.metrics.observed_baseline import observed_holdout
from trustsql.metrics.performance.coverage import has_lopsided_outcomes
from trustsql.models.baseline import holdout_cases
from trustsql.models.class_probabilities import complete_cases
from trustsql.sources.features.binding import Bound, bind, can_bind
from trustsql.sources.features.fitted_rows import in_holdout
from trustsql.sources.features.weights import unweighted_note
from trustsql.sources.opening import open_run
from trustsql.sources.relation import Relation

DRAWS = 2**30
LEAST_OUTCOMES = 100
LEAST_BASELINE_ROWS = 50
_LEAST_OF_OTHER_CLASSES = 5
_MOST_ROWS = 50_000
_MOST_CELLS = 2_000_000
_FEATURE_ROWS = 10_000
_ROWS = "analysis/diagnosis/rows"


@dataclass(frozen=True)
class Side:
    """The run's or the baseline's rows that have an outcome."""

    cases: Sql  # a subquery of them all
    loss: Sums
    sample: Sample
    sampled_below: int  # the sample has each row whose draw is below this


@dataclass(frozen=True)
class Rows:
    scored: Relation
    bounds: list[Bound]  # the features, in the order of the coded columns
    shared_features: int  # how many of the first of those the baseline has too
    coded: TableName  # every scored row, with or without an outcome
    onset: Onset | None  # if there is one, earlier rows are left out
    row_count: int
    matched_rows: int
    sides: tuple[Side, Side] | None  # the run, and the baseline
    why_not: str | None  # why there are no sides
    notes: list[str]
    warnings: list[str]

    @property
    def features(self) -> list[Feature]:
        return [bound.feature for bound in self.bounds]

    def as_compared(self) -> "Rows":
        """With only the features that both sides have, as their samples do."""
        return replace(self, bounds=self.bounds[: self.shared_features])


@contextmanager
def open_rows(engine: Engine, run: Run, version: Version) -> Iterator[Rows]:
    outcomes = read_outcomes(engine, run.model)
    with ExitStack() as stack:
        scored = stack.enter_context(open_run(engine, run.run_id))
        # Read in full precision, so that a segment's limit means the same as it does in plain SQL.
        features = [
            replace(each, is_float32=False) for each in version.features if can_bind(each, scored)
        ]
        holdout, is_baseline, notes = None, None, list[str]()
        if outcomes and version.holdout_rows:
            holdout = stack.enter_context(holdout_cases(engine, version, run.threshold))
            is_baseline = stack.enter_context(
                in_holdout(engine, version, scored, holdout.rows, outcomes.keys)
            )
            holdout, notes = stack.enter_context(
                observed_holdout(engine, version, holdout, scored, outcomes.observed_when)
            )
        # The holdout of a score that is made elsewhere need not have the features.
        lacking = [each for each in features if holdout and not can_bind(each, holdout.rows)]
        shared = [each for each in features if each not in lacking]
        bounds = bind([*shared, *lacking], scored, version)
        keys = [*(outcomes.keys if outcomes else ()), run.as_of_column or ""]
        carried = {
            f"_f{at}": engine.render("sources/values/coding.code", bound=bound)
            for at, bound in enumerate(bounds)
        }
        carried["draw"] = engine.render(f"{_ROWS}.draw", keys=scored.among(keys), draws=DRAWS)
        carried["is_baseline"] = engine.render(
            "metrics/periods.holds", condition=is_baseline or False
        )
        onset = find_onset(engine, run, scored, LEAST_OUTCOMES)
        carried["is_wanted"] = onset.condition if onset else EVERY_ROW
        cases = stack.enter_context(complete_cases(engine, version, scored))
        matched = stack.enter_context(
            match_outcomes(engine, run, version, cases, outcomes, carried)
        )
        sides, matched_rows = None, matched.matched_rows
        why_not = _why_not(engine, run, version, outcomes, matched)
        if holdout and not why_not:
            baseline = stack.enter_context(_coded_holdout(engine, version, holdout, shared))
            reader = _Reader(engine, version.target, len(shared), baseline)
            now, before = reader.side(matched.table), reader.side(baseline)
            matched_rows = int(now.loss.row_count)
            why_not = _too_few(version.target, now, before, is_baseline is not None)
            sides = None if why_not else (now, before)
        if sides:
            notes = [*notes, *_notes(run, version, scored, matched, lacking)]
        yield Rows(
            scored,
            bounds,
            len(shared),
            matched.table,
            onset,
            onset.row_count if onset else matched.scored_rows,
            matched_rows,
            sides,
            why_not,
            notes if sides else [],
            matched.warnings,
        )


def sample_of_features(engine: Engine, rows: Rows) -> Floats:
    """Some of the run's coded rows, whether or not they have an outcome."""
    most = min(_FEATURE_ROWS, _MOST_CELLS // len(rows.bounds))
    query = engine.render(
        f"{_ROWS}.features_sample",
        coded=rows.coded,
        features=len(rows.bounds),
        step=max(1, rows.row_count // most),
        has_draws=rows.sides is not None,
    )
    return np.column_stack(list(engine.execute(query).fetchnumpy().values())).astype(np.float64)


@contextmanager
def _coded_holdout(
    engine: Engine, version: Version, holdout: Cases, features: Sequence[Feature]
) -> Iterator[TableName]:
    query = engine.render(
        f"{_ROWS}.holdout",
        rows=holdout.rows.table,
        bounds=bind(features, holdout.rows, version),
        outcome=bind([version.target.column], holdout.rows, version)[0],
        case_columns=holdout.columns,
        draws=DRAWS,
    )
    with engine.temporary(query) as table:
        yield table


class _Reader:
    def __init__(self, engine: Engine, target: Target, features: int, baseline: TableName) -> None:
        self._engine, self._target, self._features = engine, target, features
        self._most_rows = min(_MOST_ROWS, _MOST_CELLS // (features + 2 * len(target.labels) + 1))
        self._link = self._fit_link(baseline) if target.is_ranking else None

    def _fit_link(self, baseline: TableName) -> tuple[float, float]:
        """A ranking gets the probabilities that its scores had in the baseline."""
        query = self._engine.render(
            f"{_ROWS}.scores",
            rows=baseline,
            positive=self._target.positive,
            is_weighted="weight" in self._engine.columns(baseline),
            limit=_MOST_ROWS,
        )
        scores, events, weights = self._engine.execute(query).fetchnumpy().values()
        return fit_logistic(scores, events, weights)

    def side(self, table: TableName) -> Side:
        engine, target = self._engine, self._target
        cases = engine.render(
            f"{_ROWS}.cases",
            rows=table,
            target=target,
            link=self._link,
            is_weighted="weight" in engine.columns(table),
        )
        totals = engine.row(f"{_ROWS}.totals", cases=cases)
        loss = Sums(*(float(value or 0) for value in totals.values()))
        below = int(DRAWS * min(1, self._most_rows / max(1, loss.row_count)))
        query = engine.render(
            f"{_ROWS}.sample", cases=cases, target=target, features=self._features, below=below
        )
        found = np.column_stack(list(engine.execute(query).fetchnumpy().values()))
        found = np.asarray(found, np.float64)
        found = found[np.lexsort((found[:, 1], found[:, 0]))]
        draws, losses, weights, actual = found[:, :4].T
        features, outputs = np.split(found[:, 4:], [self._features], axis=1)
        truths = actual[:, None]
        if target.labels:
            truths = (truths == np.arange(len(target.labels))) * 1.0
        weights = weights * loss.row_count / (loss.weight or 1)
        sample = Sample(features, outputs, truths, losses, weights, draws.astype(np.int64))
        return Side(cases, loss, sample, below)


def _why_not(
    engine: Engine, run: Run, version: Version, outcomes: Outcomes | None, matched: Matched
) -> str | None:
    if outcomes is None:
        return "No outcomes are set. Say where they are with `set_outcomes`."
    if not version.holdout_rows:
        return "This version has no baseline to compare with. Register it with a `holdout`."
    if matched.is_censored:
        return (
            "Some answers never get the event, so the run cannot be compared with the baseline."
            " Say which rows can have an outcome with `observed_when` in `set_outcomes`."
        )
    if matched.matched_rows and has_lopsided_outcomes(
        engine, version.target, run.threshold, matched
    ):
        return (
            "Some answers get outcomes far more often than others, so the run cannot be compared"
            " with the baseline. Wait for the other outcomes or, if only some rows can have one,"
            " say which with `observed_when` in `set_outcomes`."
        )
    if matched.matched_rows:
        return None
    if matched.immature_rows:
        return "The horizon has not passed, so the run has no outcomes yet."
    if matched.fitted_rows:
        return "The run's rows with outcomes are those that the version was fitted on."
    return matched.no_match or "The run has no outcomes yet."


def _too_few(target: Target, now: Side, before: Side, shares_rows: bool) -> str | None:
    if now.loss.size < LEAST_OUTCOMES:
        others = ", apart from the baseline's own rows" * shares_rows
        return (
            f"There are too few outcomes: {_size(now)}{others}, and a diagnosis needs"
            f" {LEAST_OUTCOMES}. Wait for more, or score more rows in one run."
        )
    if (keys := len(np.unique(now.sample.draws))) < LEAST_OUTCOMES // 2:
        return f"There are too few outcomes: the run's rows share {counted(keys, 'key')}."
    if before.loss.size < LEAST_BASELINE_ROWS:
        return (
            f"The baseline has too few outcomes: {_size(before)}, and a diagnosis needs"
            f" {LEAST_BASELINE_ROWS}. Make a version with a larger `holdout`."
        )
    others_in_baseline = len(before.sample) - before.sample.truths.sum(axis=0).max()
    if target.labels and others_in_baseline < _LEAST_OF_OTHER_CLASSES:
        return (
            "The baseline has too few outcomes outside its commonest class. Make a version with a"
            " larger `holdout`."
        )
    return None


def _size(side: Side) -> str:
    rows, size = int(side.loss.row_count), int(side.loss.size + 1e-6)
    return f"{rows:,}" + (f" (worth {size:,}, given their weights)" if size < rows else "")


def _notes(
    run: Run, version: Version, scored: Relation, matched: Matched, lacking: Sequence[Feature]
) -> Iterator[str]:
    if matched.fitted_rows:
        yield f"Left out {counted(matched.fitted_rows, 'row')} that {version} was fitted on."
    # Rows that `observed_when` rules out are not awaited, and the baseline leaves them out too.
    if matched.matched_rows < 0.8 * (matched.matched_rows + matched.awaited_rows):
        yield (
            f"{matched.matched_rows:,} of {counted(matched.scored_rows, 'row')} have an outcome. If"
            " they differ from the others, that shows as a change in the mix."
        )
    if version.weight and not scored.find(version.weight):
        yield unweighted_note(version.weight, f"run {run.run_id}")
    if version.target.is_ranking:
        yield "The ranking is read as the probability that it had in the baseline."
    if lacking:
        yield (
            f"The baseline lacks {listed(each.name for each in lacking)}, so the segments and the"
            " mix leave that out. Give `register` a `holdout` with every feature."
        )
    if not version.features:
        yield (
            "This version names no features, so the mix is only that of its scores, and there are"
            " no segments. Give `features` to `register`."
        )
