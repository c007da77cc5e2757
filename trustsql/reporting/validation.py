"""Reads what one version's validation document shows beyond the model's page."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from trustsql.analysis.explanation_tables import grouped
from trustsql.catalog.descriptions import PARTS, read_description
from trustsql.catalog.outcomes import Outcomes, read_outcomes
from trustsql.catalog.stored_versions import read_version
from trustsql.catalog.verdicts import runs_of_baseline_rows
from trustsql.engines.engine import Engine
from trustsql.errors import counted, listed
from trustsql.metrics.fairness.rates import REVIEW, check_status
from trustsql.metrics.performance.decay import FEWEST_ROWS, NOT_ENOUGH_DATA, NOT_MEASURED
from trustsql.monitoring.disclosure import Disclosure
from trustsql.reporting.evidence import Evidence
from trustsql.reporting.formats import day, metric_name, number
from trustsql.reporting.slices import Slices
from trustsql.results import Row
from trustsql.sources.opening import is_name

_MOST_ROWS = 60  # of one table of tests
_PAST_CAUSES = 15


class Finding(NamedTuple):
    """A line of the summary."""

    section: str
    test: str
    status: str
    text: str


class Tests(NamedTuple):
    """For each run, period or segment: the primary metric's row, with `gini` and `total`."""

    title: str
    origin: str
    rows: list[Row]
    left_out: int


@dataclass(frozen=True, kw_only=True)
class Validation:
    evidence: Evidence
    description: dict[str, Row]
    source: str  # in words
    recalibrated: Row | None  # the `version` that it was made from, the `run_id` and its `rows`
    overwritten_runs: int  # that are replaced or superseded, and so are no evidence
    is_of_baseline: bool  # the evaluated run has only the baseline's own rows
    features: list[Row]
    holdout_metrics: list[Row]
    outcomes: Outcomes | None
    tests: list[Tests]
    causes: list[Row]  # open, whether acknowledged or not
    past_causes: list[Row]  # the latest first

    @property
    def outcome_count(self) -> int:
        metrics = self.evidence.metrics
        return int(metrics[0]["matched_rows"]) if metrics else 0

    @property
    def findings(self) -> list[Finding]:
        compared = [
            Finding(
                "comparison",
                f"Version {each.facts['version']} against {each.facts['against']}",
                each.facts["verdict"],
                each.finding,
            )
            for each in self.evidence.comparisons
        ]
        return [*self._accuracy(), *_stability(self.evidence), _groups(self.evidence), *compared]

    @property
    def gaps(self) -> list[str]:
        """What a reviewer will miss, and how to supply it."""
        evidence, gaps = self.evidence, []
        if absent := [part for part in PARTS if part not in self.description]:
            gaps.append(f"It gives no {' and no '.join(absent)}. Add that with `set_description`.")
        if self.outcome_count < FEWEST_ROWS:
            gaps.append(
                f"It has no tests of accuracy. `evaluate` a run of {FEWEST_ROWS} outcomes."
                + self._overwritten
            )
        elif self.is_of_baseline:
            gaps.append("Its tests are of the baseline's own rows. `evaluate` a run of new rows.")
        elif not any(each.segment_column for each in evidence.accuracy_slices):
            gaps.append("It has no tests by segment. `evaluate` a run with `segment`.")
        if evidence.versions[1:] and not evidence.comparisons:
            gaps.append("It has no comparison with another version. Run `compare`.")
        return gaps

    @property
    def _overwritten(self) -> str:
        if not self.overwritten_runs:
            return ""
        return f" It leaves out {counted(self.overwritten_runs, 'run')} that a later run overwrote."

    def _accuracy(self) -> Iterator[Finding]:
        evidence, count = self.evidence, self.outcome_count
        if count < FEWEST_ROWS:
            yield Finding(
                "accuracy",
                "Accuracy",
                NOT_ENOUGH_DATA if count else NOT_MEASURED,
                f"The tests need {FEWEST_ROWS} outcomes of one run, and it has {count}."
                + self._overwritten,
            )
            return
        if self.is_of_baseline:
            text = (
                f"The outcomes of run {evidence.metrics[0]['run_id']} are those of the baseline's"
                " own rows, so the tests below confirm nothing about the model today."
            )
            yield Finding("accuracy", "Accuracy on new rows", NOT_MEASURED, text)
        for row in evidence.metrics:
            if row["status"]:
                yield Finding("accuracy", metric_name(row["metric"]), row["status"], _figures(row))
        if evidence.grades.is_tested:
            grades = evidence.grades
            yield Finding("grades", "Events by grade", grades.status, grades.finding)


def _figures(metric: Row) -> str:
    text = number(metric["value"])
    if metric["value_low"] is not None:
        text += f" (95% interval {number(metric['value_low'])} to {number(metric['value_high'])})"
    if metric["baseline"] is not None:
        text += f", against a baseline of {number(metric['baseline'])}"
    return f"{text}, on {counted(metric['matched_rows'], 'outcome')} of run {metric['run_id']}."


def _stability(evidence: Evidence) -> Iterator[Finding]:
    run = evidence.drift_run
    if run is None:
        yield Finding("stability", "Stability", NOT_MEASURED, "The version has no run.")
        return
    rows = f"on {counted(run['row_count'], 'row')} of run {run['run_id']}"
    if evidence.has_features:
        text = f"The largest PSI is {number(run['max_psi'])}, for '{run['feature']}', {rows}."
        known = text if run["max_psi"] is not None else "The run has too few rows."
        yield Finding("stability", "Stability of the inputs", run["drift_status"], known)
    text = f"PSI is {number(run['output_psi'])}, {rows}." if run["output_psi"] is not None else ""
    yield Finding("stability", "Stability of the output", run["output_status"], text)


def _groups(evidence: Evidence) -> Finding:
    groups = evidence.groups
    text = "No run has been checked." if evidence.has_groups else "No groups are named."
    if groups:
        checked = dict.fromkeys(row["attribute"] for row in groups)
        flagged = dict.fromkeys(row["attribute"] for row in groups if row["status"] == REVIEW)
        text = f"Run {groups[0]['run_id']} was checked by {listed(checked)}."
        if flagged:
            text += f" By {listed(flagged)}, a ratio is below {evidence.settings.fairness_ratio}."
    return Finding("groups", "Selection by group", check_status(groups), text)


def read_validation(engine: Engine, evidence: Evidence) -> Validation:
    model, version = evidence.model, evidence.version["version"]
    shown, scope = Disclosure(engine, model), {"model": model, "version": version}
    causes = [
        row
        for row in shown.rows("causes", ["cause_id"], model=model)
        if row["version"] in {None, version}
    ]
    source, own_runs = evidence.version["source"], runs_of_baseline_rows(engine, model, version)
    return Validation(
        evidence=evidence,
        description=read_description(engine, model, version),
        # A query may quote rows, and a path is the author's own.
        source=f"'{source}'" if is_name(source) and not {"/", " "} & set(source) else "",
        recalibrated=read_version(engine, model, version).recipe.get("recalibrated"),
        overwritten_runs=sum(
            row["status"] in {"replaced", "superseded"} for row in shown.rows("runs", **scope)
        ),
        is_of_baseline=any(row["run_id"] in own_runs for row in evidence.metrics),
        features=shown.rows("features", ["position"], **scope),
        holdout_metrics=shown.rows("holdout_metrics", ["metric"], **scope),
        outcomes=read_outcomes(engine, model),
        tests=[
            *_by_run(shown, evidence),
            *(_by_slice(shown, evidence, each) for each in evidence.accuracy_slices),
        ],
        causes=sorted((row for row in causes if row["is_open"]), key=lambda row: row["level"]),
        past_causes=[row for row in reversed(causes) if not row["is_open"]][:_PAST_CAUSES],
    )


def _by_run(shown: Disclosure, evidence: Evidence) -> Iterator[Tests]:
    if runs := evidence.accuracy:
        scope = {"model": evidence.model, "version": evidence.version["version"]}
        rows = _joined(
            [row | {"name": f"Run {row['run_id']}, {day(row['as_of'])}"} for row in runs],
            shown.rows("evaluations", metric="gini", **scope),
            shown.rows("grade_totals", is_whole=True, **scope),
            ["run_id"],
        )
        yield Tests("By run", "", rows, runs[0]["total"] - len(rows))


def _by_slice(shown: Disclosure, evidence: Evidence, slices: Slices) -> Tests:
    evaluation = {"evaluation_id": slices.rows[0]["evaluation_id"]}
    # Segments come worst first, and periods oldest first.
    kept = slices.rows[:_MOST_ROWS] if slices.segment_column else slices.rows[-_MOST_ROWS:]
    rows = _joined(
        [row | {"name": _slice_name(row, slices)} for row in kept],
        shown.rows("evaluation_slices", metric="gini", **evaluation),
        shown.rows("grade_totals", is_whole=False, **evaluation),
        ["period", "segment"],
    )
    title = " and ".join(filter(None, [slices.period_unit, slices.segment_column]))
    return Tests(f"By {title}", evidence.origin(slices.run), rows, len(slices.rows) - len(kept))


def _slice_name(row: Row, slices: Slices) -> str:
    period = [day(row["period"])] if slices.period_unit else []
    return ", ".join(period + ([row["segment"] or "(missing)"] if slices.segment_column else []))


def _joined(
    rows: Sequence[Row], ginis: Sequence[Row], totals: Sequence[Row], keys: Sequence[str]
) -> list[Row]:
    others = {"gini": grouped(ginis, *keys), "total": grouped(totals, *keys)}
    return [
        row
        | {
            name: found.get(tuple(row[key] for key in keys), [None])[0]
            for name, found in others.items()
        }
        for row in rows
    ]
