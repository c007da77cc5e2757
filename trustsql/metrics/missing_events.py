"""Notices an answer whose rows cannot have the event, as declined applicants cannot default."""

from trustsql.catalog.version import Target
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import TableName
from trustsql.errors import counted

# With 12 events expected, chance gives a fifth of them or fewer in 1 run of 2,000.
_FEWEST_EXPECTED = 12
_ALMOST_NONE = 0.2
_TIMES_THE_OTHERS = 3  # so that a fall in events among all rows is not blamed on one answer


def missing_event_warnings(
    engine: Engine, target: Target, matched: TableName, absent: int
) -> list[str]:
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
    warnings = []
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
            warnings.append(
                f"The {counted(own['row_count'], 'row')} answered"
                f" '{target.labels[own['predicted']]}' had {counted(own['events'], 'event')}, where"
                f" {source} {expected:,.0f}. If such rows cannot have one, as declined applicants"
                f" cannot default, `absent_means` wrongly counts them as '{target.labels[absent]}'."
                " Say which rows can with `observed_when` in `set_outcomes`."
            )
    return warnings
