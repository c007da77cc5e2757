"""The `recalibrate` operation."""

import math
import shlex
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from trustsql.analysis.compare import compare_rows
from trustsql.analysis.comparison_result import ComparisonResult, describe_difference
from trustsql.analysis.run_outcomes import LabelledRun, labelled_run
from trustsql.catalog.comparisons import save_comparison
from trustsql.catalog.runs import read_scoring_run
from trustsql.catalog.stored_versions import read_version
from trustsql.catalog.version import Version
from trustsql.catalog.views import read_view
from trustsql.coded_rows import Floats
from trustsql.engines.engine import Engine
from trustsql.errors import TrustError, counted
from trustsql.metrics.cases import as_scored
from trustsql.metrics.paired import BETTER, WORSE
from trustsql.models.baseline import profile_output, with_answers
from trustsql.models.creation import Measured, VersionResult, announce, measured
from trustsql.models.prediction import load_model
from trustsql.models.recalibration.baseline import worse_baseline_warnings
from trustsql.results import Row, Table
from trustsql.session import Session
from trustsql.sources.features.binding import bind, fetch_coded, require_numbers
from trustsql.sources.features.fitted_rows import was_fitted
from trustsql.sources.features.weights import check_weights, fetch_weights
from trustsql.sources.relation import Relation

if TYPE_CHECKING:
    from trustsql.models.recalibration.maps import NumberMap, ProbabilityMap

_MOST_ROWS = 100_000  # in each half
_FEWEST_ROWS = 50  # in each half
_FEWEST_EVENTS = 10  # in each half
_CHECKED_ROWS = 500
_THRESHOLD_DIGITS = 12


@dataclass(kw_only=True)
class Recalibrated(VersionResult):
    """`comparison` is with `from_version`, on the rows that the map was not fitted on."""

    from_version: int
    run_id: int
    threshold: float | None
    map_rows: int
    compared: ComparisonResult = field(repr=False)

    def rows(self) -> list[Row]:
        (plain,) = super().rows()
        return [plain | (self.comparison or {})]

    def summary(self) -> Iterator[str | Table]:
        yield (
            f"'{self.model}' version {self.version} is version {self.from_version} with a rising"
            f" map ({self.calibration}), fitted on {counted(self.map_rows, 'outcome')} of run"
            f" {self.run_id}. Another {self.holdout_rows:,} are its holdout, and measure the gain."
        )
        yield describe_difference(self.version, self.from_version, self.compared.metrics[0])
        yield from self.compared.metric_table()
        yield from self.compared.swap_table()
        name = shlex.quote(self.model)
        yield f"To put it into production: trustsql promote {name} --version {self.version}"


def recalibrate(session: Session, model: str, run: int | None = None) -> Recalibrated:
    """Make a version that ranks rows as a run's version does, with outputs that fit its outcomes.

    Half of the outcomes fit the map, and the others become the baseline. It waits for `promote`.
    """
    engine = session.engine
    found_run = read_scoring_run(engine, model, run)
    parent = read_version(engine, model, found_run.version)
    _require_outputs(parent)
    repeats = list(_repeat_notes(engine, model, found_run.run_id))
    with ExitStack() as stack:
        labelled = stack.enter_context(labelled_run(engine, found_run, parent))
        _require_fair_outcomes(labelled)
        rows = labelled.rows
        require_numbers(engine, rows.table, bind(parent.features, rows, parent))
        check_weights(engine, rows, parent.weight, rows.description)
        mapped_rows, holdout = stack.enter_context(_halves(engine, parent, labelled))

        # These load scikit-learn and the kernels, which are slow to import.
        from trustsql.models.recalibration.saving import require_same_reasons, save_recalibrated

        draft = _draft(engine, parent, found_run.run_id, mapped_rows, labelled)
        require_same_reasons(parent, draft)
        table = parent.row_table(engine, "reference")
        reference = Relation(table, engine.columns(table), "the reference")
        found = stack.enter_context(measured(session, draft, reference, holdout))
        found = _with_output_of(session, found, rows)
        worse = worse_baseline_warnings(
            engine, parent, found_run, labelled.outcomes.observed_when, found.quality
        )
        found = replace(found, version=replace(found.version, warnings=[*draft.warnings, *worse]))
        with engine.transaction():
            version = save_recalibrated(session, parent, found, mapped_rows)
            compared = compare_rows(
                session,
                version,
                parent,
                replace(holdout, description=f"the holdout of version {version.version}"),
                "recalibrate",
                found_run.run_id,
                deciding="log_loss" if parent.target.labels else "rmse",
            )
            compared.comparison_id = save_comparison(session, compared)
            result = announce(
                session,
                version,
                "ml.recalibrate",
                False,
                None,
                allow_threshold_drop=False,
                from_version=parent.version,
                run_id=found_run.run_id,
                threshold=version.threshold,
            )
        result = replace(
            result,
            comparison=compared.metrics[0],
            notes=[*labelled.notes, *result.notes, *repeats],
            warnings=[*labelled.warnings, *result.warnings, *_gain_warnings(compared)],
        )
        return Recalibrated(
            **vars(result),
            from_version=parent.version,
            run_id=found_run.run_id,
            threshold=version.threshold,
            map_rows=engine.count(mapped_rows.table),
            compared=compared,
        )


def _require_outputs(version: Version) -> None:
    if version.predictor is None:
        raise TrustError(
            f"The scores of {version} are made elsewhere, so trustsql cannot change them."
            " Recalibrate them where they are made, `register` the new column as a version, and"
            " `compare` the two.",
            code="needs_predictor",
        )
    if version.target.labels and not version.target.has_probabilities:
        raise TrustError(
            f"{version} gives labels and no probabilities, so there is nothing to recalibrate."
            " Register a model that has `predict_proba`.",
            code="unsupported",
        )


def _repeat_notes(engine: Engine, model: str, run_id: int) -> Iterator[str]:
    made = read_view(
        engine, "comparison_history", ["version"], model=model, run_id=run_id, purpose="recalibrate"
    )
    if made:
        yield (
            f"Version {made[-1]['version']} was recalibrated on the same run, so the two differ"
            " only if its outcomes or the threshold have changed since."
        )


def _require_fair_outcomes(labelled: LabelledRun) -> None:
    if labelled.is_lopsided or labelled.is_censored:
        raise TrustError(
            f"In {labelled.rows.description}, some answers get outcomes far more often than others,"
            " so a map fitted on them could be far off. Wait for the other outcomes or, if only"
            " some rows can have one, say which with `observed_when` in `set_outcomes`.",
            code="not_enough_data",
        )


@contextmanager
def _halves(
    engine: Engine, version: Version, labelled: LabelledRun
) -> Iterator[tuple[Relation, Relation]]:
    """The rows to fit the map on, and those to measure it on, each in random order."""
    rows, keys = labelled.rows, labelled.outcomes.keys
    query = engine.render(
        "models/recalibration.hashed",
        rows=rows.table,
        target=version.target.column.name,
        keys=rows.among(keys),
        version=version.version,
        was_fitted=was_fitted(engine, version, rows, keys),
    )
    with ExitStack() as stack:
        hashed, halves = stack.enter_context(engine.temporary(query)), []
        for is_holdout in (False, True):
            half = engine.render(
                "models/recalibration.half", hashed=hashed, is_holdout=is_holdout, limit=_MOST_ROWS
            )
            halves.append(replace(rows, table=stack.enter_context(engine.temporary(half))))
        _require_enough(engine, version, halves)
        yield halves[0], halves[1]


def _require_enough(engine: Engine, version: Version, halves: list[Relation]) -> None:
    outcomes, lack = [], None
    for half in halves:
        own, weights = _outcomes(engine, version, half), fetch_weights(engine, half, version.weight)
        outcomes.append(own if weights is None else own[weights > 0])
    if min(map(len, outcomes)) < _FEWEST_ROWS:
        lack = (
            f"{counted(sum(map(len, outcomes)), 'outcome')} of rows that {version} was not fitted"
            f" on. Recalibration needs {_FEWEST_ROWS}"
        )
    elif version.target.labels:
        events = [len(each) - np.bincount(each.astype(np.int64)).max() for each in outcomes]
        if min(events) < _FEWEST_EVENTS:
            lack = (
                f"{counted(int(sum(events)), 'outcome')} outside the commonest class."
                f" Recalibration needs {_FEWEST_EVENTS}"
            )
    if lack:
        raise TrustError(
            f"There are too few outcomes: {halves[0].description} has {lack} in each of two random"
            " halves. Wait for more, or score more rows in one run.",
            code="not_enough_data",
        )


def _outcomes(engine: Engine, version: Version, rows: Relation) -> Floats:
    return fetch_coded(engine, rows.table, bind([version.target.column], rows, version))[:, 0]


def _draft(
    engine: Engine, parent: Version, run_id: int, rows: Relation, labelled: LabelledRun
) -> Version:
    """The new version. It keeps the source and the recipe, so that retraining still works."""
    from trustsql.models.recalibration.graph import StoredGraph, checked_predictor
    from trustsql.models.recalibration.maps import fit_number_map, fit_probability_map

    coded = fetch_coded(engine, rows.table, bind(parent.features, rows, parent))
    outputs, outcomes = load_model(parent).predict(coded), _outcomes(engine, parent, rows)
    weights, graph = fetch_weights(engine, rows, parent.weight), StoredGraph(parent)
    is_partly_observed = labelled.outcomes.observed_when is not None
    mapping: ProbabilityMap | NumberMap
    if parent.target.labels:
        # An isotonic curve says nothing of scores beyond those that it has seen.
        mapping = fit_probability_map(
            outputs, outcomes, weights, may_be_isotonic=not is_partly_observed
        )
    else:
        mapping = fit_number_map(outputs[:, 0], outcomes, weights, has_log_link=graph.has_log_link)
    threshold = None if parent.threshold is None else _mapped(parent, mapping, parent.threshold)
    origin = {"version": parent.version, "run_id": run_id, "rows": len(coded)}
    notes = [
        f"It is version {parent.version}, recalibrated on run {run_id}. {mapping.remark}".strip(),
        *_decision_notes(parent, mapping, threshold),
    ]
    warnings = [
        "Only rows that meet `observed_when` have outcomes. For scores beyond theirs, the map is"
        " an extrapolation that nothing has checked."
    ]
    return replace(
        parent,
        version=0,
        version_id=0,
        predictor=checked_predictor(
            parent, graph.with_map(mapping), mapping, coded[:_CHECKED_ROWS]
        ),
        calibration=mapping.method,
        threshold=threshold,
        baseline=None,
        recipe=parent.recipe | {"threshold": threshold, "recalibrated": origin},
        notes=notes,
        warnings=warnings if is_partly_observed else [],
    )


def _decision_notes(
    parent: Version, mapping: "ProbabilityMap | NumberMap", threshold: float | None
) -> Iterator[str]:
    if threshold is not None:
        yield (
            f"Its threshold of {threshold:.6g} decides every row as {parent.threshold:.6g} did. If"
            f" {parent.threshold:.6g} was meant as a true probability, give it that with"
            " `set_threshold`."
        )
    elif parent.target.labels:
        note = (
            "It predicts the most probable class, so the map can change decisions, as"
            " trust.comparison_swaps shows."
        )
        if parent.target.takes_threshold:
            note += (
                f" To decide as version {parent.version} does, give it a threshold of"
                f" {_mapped(parent, mapping, 0.5):.6g} with `set_threshold`."
            )
        yield note


def _mapped(parent: Version, mapping: "ProbabilityMap | NumberMap", threshold: float) -> float:
    """The threshold that decides as this one did, rounded down for the rows exactly on it."""
    probabilities = np.full((1, 2), 1 - threshold)
    probabilities[0, parent.target.positive] = threshold
    exact, scale = float(mapping(probabilities)[0, parent.target.positive]), 10**_THRESHOLD_DIGITS
    return float(math.floor(exact * scale - 0.1) / scale)


def _with_output_of(session: Session, found: Measured, rows: Relation) -> Measured:
    """Output drift compares with all the run's rows, as those with outcomes may be a selection."""
    draft = found.version
    with (
        with_answers(session, draft, rows) as answers,
        as_scored(session.engine, draft, answers) as scored,
    ):
        output = profile_output(session.engine, draft, scored)
    baseline = draft.baseline and replace(draft.baseline, output=output)
    return replace(found, version=replace(draft, baseline=baseline))


def _gain_warnings(compared: ComparisonResult) -> list[str]:
    if compared.verdict == BETTER:
        return []
    finding = "did harm" if compared.verdict == WORSE else "gained nothing beyond chance"
    return [
        f"Recalibration {finding} on the rows that it was not fitted on, so there is no reason to"
        f" promote version {compared.version}."
    ]
