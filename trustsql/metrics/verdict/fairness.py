"""Judges a stream's selection rates."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from trustsql.catalog.fairness import FairnessSettings, check_name
from trustsql.catalog.verdicts import Evidence, Finding
from trustsql.metrics.fairness.rates import (
    NO_FLAG,
    REVIEW,
    check_status,
    compare_groups,
    describe_check,
)
from trustsql.metrics.noise import CHANCE
from trustsql.metrics.performance.decay import NOT_ENOUGH_DATA, NOT_MEASURED
from trustsql.metrics.verdict.pooling import Pool, pools, under_one_threshold
from trustsql.results import Row

_SUMS = ("row_count", "selected_rows")
_ENOUGH_IN_A_GROUP = 100
BY_SEVERITY = (NO_FLAG, NOT_ENOUGH_DATA, NOT_MEASURED, REVIEW)


@dataclass
class FairnessVerdict:
    status: str = NOT_MEASURED
    findings: list[Finding] = field(default_factory=list)


def definition_of(settings: FairnessSettings, check: Sequence[str]) -> Row:
    """All that a check's groups and rates depend on. Evidence of another definition is not used."""
    return {
        "favourable": settings.favourable,
        "bands": [settings.bands.get(name) for name in check],
        "decision": settings.decision and [settings.decision, settings.selected_as],
    }


def group_sums(groups: Mapping[str, Counter[str]]) -> Row:
    """Each group's sums for its selection rate, in a form that adds up with or without weights."""
    return {
        group: [
            *(counts[name] for name in _SUMS),
            *(counts.get(f"{name}_weight", counts[name]) for name in _SUMS),
            counts.get("row_count_squared_weight", counts["row_count"]),
        ]
        for group, counts in groups.items()
    }


def _pooled(pool: Pool, name: str) -> dict[str, Counter[str]]:
    columns = (*_SUMS, *(f"{each}_weight" for each in _SUMS), "row_count_squared_weight")
    groups = defaultdict[str, Counter[str]](Counter)
    for evidence in pool.evidence:
        for group, sums in evidence.sums[name]["groups"].items():
            groups[group].update(dict(zip(columns, sums, strict=True)))
    return groups


def judge_fairness(
    settings: FairnessSettings | None, limit: float, evidence: Sequence[Evidence]
) -> FairnessVerdict:
    if settings is None or not evidence:
        return FairnessVerdict()
    statuses, findings = [], []
    for check in settings.checks:
        name, definition = check_name(check), definition_of(settings, check)
        own = [
            each
            for each in evidence
            if name in each.sums
            and definition | {"decision": None} | each.sums[name]["definition"] == definition
        ]
        status, finding = _judge_check(
            name, limit, under_one_threshold(own), len(settings.checks), settings.control_of(check)
        )
        statuses.append(status)
        findings += [finding] if finding else []
    return FairnessVerdict(max(statuses, key=BY_SEVERITY.index), findings)


def _judge_check(
    name: str,
    limit: float,
    evidence: Sequence[Evidence],
    checks: int,
    control: Sequence[str] | None,
) -> tuple[str, Finding | None]:
    """Each group is judged on the smallest pool that has enough of its rows to tell."""
    settled, judged = set[str](), dict[str, tuple[Row, Pool]]()
    for pool in pools(evidence):
        groups = _pooled(pool, name)
        rows = compare_groups(groups, limit, CHANCE / checks, control)
        # Once the latest periods can tell, a group that they lack is history.
        known = set(judged if settled else groups) - settled
        for row in rows:
            group = row["group_value"]
            if group not in known:
                continue
            judged[group] = row, pool
            is_clear = (
                row["status"] in {NO_FLAG, NOT_MEASURED} and row["row_count"] >= _ENOUGH_IN_A_GROUP
            )
            if is_clear or row["could_be_chance"] is False:
                settled.add(group)
        if settled >= judged.keys():
            break
    rows = [row for row, _ in judged.values()]
    flagged = [each for each in judged.values() if each[0]["status"] == REVIEW]
    if not flagged:
        return check_status(rows), None
    worst, pool = min(flagged, key=lambda each: (each[0]["could_be_chance"], each[0]["ratio"]))
    return REVIEW, Finding(
        kind="fairness",
        feature=name,
        level="watch" if worst["could_be_chance"] else "act",
        run_id=pool.run_id,
        row_count=worst["row_count"],
        size=-math.log(max(worst["ratio"], worst["ratio_low"], 1e-6)),
        message=f"In {pool}. {describe_check(name, rows, limit)}",
    )
