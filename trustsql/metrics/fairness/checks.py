"""Runs a model's fairness checks on the rows of a run, and records them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import date
from itertools import groupby

from trustsql.catalog import audit
from trustsql.catalog.fairness import FairnessSettings, check_name, save_check
from trustsql.catalog.outcomes import Outcomes
from trustsql.catalog.runs import Run
from trustsql.catalog.settings import read_settings
from trustsql.catalog.verdicts import Evidence, Finding, save_evidence
from trustsql.catalog.version import Version
from trustsql.engines.engine import Engine
from trustsql.errors import TrustError, counted, listed
from trustsql.metrics.cases import read_cases
from trustsql.metrics.fairness.attributes import favourable_position
from trustsql.metrics.fairness.control import JOINED
from trustsql.metrics.fairness.decisions import Decisions, open_decisions
from trustsql.metrics.fairness.grouping import Attribute, count_groups, read_attribute
from trustsql.metrics.fairness.rates import (
    REVIEW,
    check_status,
    compare_groups,
    describe_check,
    gaps,
)
from trustsql.metrics.matching import Matched, match_outcomes, without_outcomes
from trustsql.metrics.noise import CHANCE
from trustsql.metrics.performance.coverage import is_lopsided
from trustsql.metrics.performance.decay import FEWEST_ROWS, NOT_MEASURED
from trustsql.metrics.periods import NO_PERIOD, Periods, span_of
from trustsql.metrics.verdict.fairness import definition_of, group_sums, judge_fairness
from trustsql.results import Result, Row, Table
from trustsql.session import Session
from trustsql.sources.relation import Relation

_ERRORS = ("matched_rows", "false_positive_rate", "false_negative_rate", "mae", "bias")
_OVERRIDES = ("model_selection_rate", "overrides_in_favour", "overrides_against", "override_rate")


@dataclass(kw_only=True)
class FairnessResult(Result):
    run_id: int
    model: str
    version: int
    favourable: str
    positive: str | None
    decision: str | None = None  # the column that says who was selected, if not the model's answer
    groups: list[Row] = field(default_factory=list)
    gaps: list[Row] = field(default_factory=list)
    findings: list[str] = field(default_factory=list)  # a sentence for each attribute
    own_findings: list[Finding] = field(default_factory=list, repr=False, compare=False)

    def rows(self) -> list[Row]:
        return [{"run_id": self.run_id} | row for row in self.groups]

    def summary(self) -> Iterator[str | Table]:
        has_errors = any(row.get("matched_rows") for row in self.groups)
        about = f" Error rates are about '{self.positive}'." if has_errors and self.positive else ""
        selected = f"be given '{self.favourable}'"
        if self.decision:
            selected = f"get the favourable decision in '{self.decision}'"
            about = about.replace("Error", "The model's error")
        yield (
            f"Run {self.run_id} of '{self.model}' version {self.version}. To be selected is to"
            f" {selected}.{about}"
        )
        shown = ("row_count", "selection_rate", "ratio", "status", *(_ERRORS if has_errors else ()))
        for (attribute, rows), finding in zip(
            groupby(self.groups, lambda row: row["attribute"]), self.findings, strict=True
        ):
            yield Table(
                [
                    {attribute: row["group_value"]}
                    | {name: row[name] for name in shown if name in row}
                    for row in rows
                ],
                finding,
                bar="selection_rate",
            )
        overrides = [
            {name: row[name] for name in ("attribute", "group_value", *_OVERRIDES)}
            for row in self.groups
            if "override_rate" in row
        ]
        if overrides:
            yield Table(overrides, "Overrides, where the decision was not the model's answer:")
        if self.gaps:
            yield Table(
                self.gaps, "Gaps between the highest and the lowest group, with 95% intervals:"
            )


def check_run(
    session: Session,
    run: Run,
    version: Version,
    scored: Relation,
    settings: FairnessSettings,
    outcomes: Outcomes | None,
    periods: Periods | None,
) -> FairnessResult:
    """Run every check and record it. One that cannot be made is `not measured`, with a warning."""
    engine, limit = session.engine, read_settings(session.engine, run.model).fairness_ratio
    result = FairnessResult(
        run_id=run.run_id,
        model=run.model,
        version=run.version,
        favourable=settings.favourable,
        positive=version.target.positive_label
        or (settings.favourable if version.target.labels else None),
        decision=settings.decision,
    )
    attributes: dict[str, Attribute] = {}
    problems: dict[str, str] = {}
    has_answers = not version.target.is_ranking or run.threshold is not None
    for name in settings.attributes:
        if not (has_answers or settings.decision):
            problems[name] = (
                f"{version} had no threshold, so it decided nothing. Give it one with"
                " `set_threshold`, and `monitor` the rows again."
            )
            continue
        try:
            attributes[name] = read_attribute(
                engine, version, scored, name, settings.bands.get(name)
            )
        except TrustError as error:
            problems[name] = str(error)
    columns = {name: f"attribute_{at}" for at, name in enumerate(attributes)}
    carried = {columns[name]: each.expression for name, each in attributes.items()}
    carried["own_period"] = periods.recent_start if periods else NO_PERIOD
    sums = defaultdict[date | None, Row](dict)
    with ExitStack() as stack:
        if settings.decision:
            try:
                opened = open_decisions(engine, run, version, scored, settings, outcomes)
                decisions = stack.enter_context(opened)
            except TrustError as error:
                problems |= dict.fromkeys(settings.attributes, str(error))
            else:
                scored, carried["is_granted"] = decisions.rows, decisions.is_granted
                result.notes += _undecided(decisions)
        cases = read_cases(engine, version, scored)
        matched = stack.enter_context(
            match_outcomes(engine, run, version, cases, outcomes, carried, only_counts=True)
        )
        if matched.is_censored or _is_one_sided(engine, version, matched):
            without_outcomes(engine, matched)
            result.notes.append(
                "There are no error rates: some answers get outcomes far more often than others,"
                " which would distort them."
            )
        for check in settings.checks:
            name = check_name(check)
            try:
                if problem := next((problems[each] for each in check if each in problems), None):
                    raise TrustError(problem, code="invalid_value")
                favourable = favourable_position(engine, version, settings.favourable)
                own = {columns[each]: attributes[each] for each in check}
                by_period = count_groups(
                    engine,
                    version,
                    matched,
                    own,
                    favourable,
                    has_decisions=bool(settings.decision),
                    has_answers=has_answers,
                )
            except TrustError as error:
                result.warnings.append(f"The fairness of '{name}' is not measured. {error}")
                by_period = {}
            for period, groups in by_period.items():
                sums[period][name] = {
                    "definition": definition_of(settings, check),
                    "groups": group_sums(groups),
                }
            control, level = settings.control_of(check), CHANCE / len(settings.checks)
            rows = compare_groups(by_period.get(None, {}), limit, level, control)
            result.warnings += _control_warnings(name, control, rows)
            if rows and check_status(rows) == NOT_MEASURED:
                result.warnings.append(
                    f"The fairness of '{name}' is not measured. {_one_answer(version)}"
                )
            rows = rows or [{"group_value": None, "row_count": 0, "status": NOT_MEASURED}]
            result.groups += [
                {"attribute": name, "decision_column": settings.decision} | row for row in rows
            ]
            result.gaps += [{"attribute": name} | row for row in gaps(rows)]
            result.findings.append(describe_check(name, rows, limit))
    result.warnings += _reversal_warnings(result)
    if matched.no_match:
        result.notes.append(f"There are no error rates yet. {matched.no_match}")
    if matched.fitted_rows:
        result.notes.append(
            f"Error rates leave out {counted(matched.fitted_rows, 'row')} that the version was"
            " fitted on."
        )
    evidence = {
        period: Evidence(run.run_id, *span_of(run, periods, period), run.threshold, own)
        for period, own in sums.items()
    }
    whole = [evidence.pop(None)] if evidence else []
    result.own_findings = judge_fairness(settings, limit, whole).findings
    with engine.transaction():
        _save(session, result)
        save_evidence(engine, run.run_id, "fairness", list(evidence.values()) or whole)
    return result


def _undecided(decisions: Decisions) -> Iterator[str]:
    if decisions.undecided_rows:
        yield f"Left out {counted(decisions.undecided_rows, 'row')} with no decision."


def _reversal_warnings(result: FairnessResult) -> Iterator[str]:
    first = [row for row in result.groups if row["attribute"] == result.groups[0]["attribute"]]
    overrides = sum(row.get(name, 0) for row in first for name in _OVERRIDES[1:3])
    if 2 * overrides > sum(row["row_count"] for row in first):
        yield (
            f"Most decisions in '{result.decision}' are the opposite of the model's answer. Check"
            " that its values are read the right way round: see `decision` in `set_fairness`."
        )


def _control_warnings(
    attribute: str, control: Sequence[str] | None, rows: Sequence[Row]
) -> Iterator[str]:
    if not (control and rows):
        return
    own = next((row for row in rows if row["is_control"]), None)
    if own is None:
        fault = f"is not among {listed(row['group_value'] for row in rows)}"
    elif own["row_count"] < FEWEST_ROWS:
        fault = f"has under {FEWEST_ROWS} rows"
    elif not own["selection_rate"]:
        fault = "has no selected rows"
    else:
        return
    yield f"By '{attribute}' there are no ratios: the `control`, '{JOINED.join(control)}', {fault}."


def _is_one_sided(engine: Engine, version: Version, matched: Matched) -> bool:
    """Whether outcomes depend on the answer, as when only approved applicants get one."""
    if not version.target.labels or matched.matched_rows in {0, matched.scored_rows}:
        return False
    answers = engine.rows(
        "metrics/matching.coverage",
        matched=matched.table,
        split_by=None,
        middle=None,
        is_tallied=matched.is_tallied,
    )
    return is_lopsided([row | {"judged_rows": row["scored_rows"]} for row in answers])


def _one_answer(version: Version) -> str:
    way_out = " If you act on a lower probability, say so with `set_threshold`."
    return "Nearly every row gets the same answer, so the groups' rates cannot differ much." + (
        way_out if version.target.takes_threshold else ""
    )


def _save(session: Session, result: FairnessResult) -> None:
    engine = session.engine
    save_check(engine, result.run_id, result.favourable, result.groups, result.gaps)
    for attribute, group in groupby(result.groups, lambda row: row["attribute"]):
        rows = list(group)
        status = check_status(rows)
        flagged = [
            {name: row[name] for name in ("group_value", "row_count", "ratio", "could_be_chance")}
            for row in rows
            if row["status"] == REVIEW
        ]
        event = "ml.fairness.review" if flagged else "ml.fairness.check"
        details: Row = {
            "run_id": result.run_id,
            "version": result.version,
            "attribute": attribute,
            "status": status,
        }
        audit.record(
            session, event, result.model, is_alert=bool(flagged), **details, groups=flagged
        )
