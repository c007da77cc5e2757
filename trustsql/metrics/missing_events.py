"""Notices an answer whose rows cannot have the event, as declined applicants cannot default."""

import math
from typing import NamedTuple

from trustsql.catalog.version import Target
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import TableName
from trustsql.errors import counted
from trustsql.metrics.noise import is_beyond_chance, odds_ratio_z
from trustsql.metrics.performance.quality import assess
from trustsql.results import Row

# With 12 events expected, chance gives a fifth of them or fewer in 1 run of 2,000.
_FEWEST_EXPECTED = 12
_ALMOST_NONE = 0.2
_TIMES_THE_OTHERS = 3  # so that a fall in events among all rows is not blamed on one answer
_LEVEL = 0.005  # the chance that a model with no skill left is taken for a censored one


class MissingEvents(NamedTuple):
    warning: str
    is_censored: bool  # a model that has decayed does not explain it


def find_missing_events(
    engine: Engine, target: Target, matched: TableName, absent: int
) -> list[MissingEvents]:
    """`absent` is the position of the label that a row with no event has."""
    has_probabilities = target.has_probabilities and bool(
        {"score", "scores"} & engine.columns(matched).keys()
    )
    answers = engine.rows(
        "metrics/matching.events_by_answer",
        matched=matched,
        target=target,
        absent=absent,
        has_probabilities=has_probabilities,
    )
    found = []
    for own in answers:
        rows, events, stated = (
            sum(row[name] for row in answers if row is not own)
            for name in ("row_count", "events", "expected")
        )
        if not events:
            continue
        if has_probabilities:
            expected, source = own["expected"], "the model expected"
            is_alone = _TIMES_THE_OTHERS * own["events"] * stated < events * expected
        else:  # rows that are predicted to have an event should have at least the others' rate
            expected, source = own["row_count"] * events / rows, "the other rows' rate would give"
            is_alone = own["predicted"] != absent
        if is_alone and expected >= _FEWEST_EXPECTED and own["events"] <= _ALMOST_NONE * expected:
            warning = (
                f"The {counted(own['row_count'], 'row')} answered"
                f" '{target.labels[own['predicted']]}' had {counted(own['events'], 'event')}, where"
                f" {source} {expected:,.0f}. If such rows cannot have one, as declined applicants"
                f" cannot default, `absent_means` wrongly counts them as '{target.labels[absent]}'."
                " Say which rows can with `observed_when` in `set_outcomes`."
            )
            is_censored = _is_censored(engine, target, matched, own, (events, rows - events))
            found.append(MissingEvents(warning, is_censored))
    return found


def _is_censored(
    engine: Engine, target: Target, matched: TableName, own: Row, others: tuple[int, int]
) -> bool:
    """Whether the answer has fewer events than the other rows, while the model still ranks those.

    A decayed model's riskiest rows also fall short of what it expects. But with no skill they have
    the others' rate, and with its scores reversed it ranks the others backwards.
    `others` is their numbers of events and of rows without one.
    """
    cases = engine.render(
        "metrics/matching.cases", matched=matched, without_answer=own["predicted"]
    )
    auc = assess(engine, cases, target).metrics.get("roc_auc")
    if auc is None:
        return False
    ranks = (auc - 0.5) * math.sqrt(12 * math.prod(others) / (sum(others) + 1))  # Mann-Whitney
    lacks = odds_ratio_z(others, (own["events"], own["row_count"] - own["events"]))
    return min(ranks, lacks) > 0 and is_beyond_chance((ranks + lacks) / math.sqrt(2), _LEVEL)
