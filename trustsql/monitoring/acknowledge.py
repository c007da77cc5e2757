"""The `acknowledge` operation."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta

from trustsql.catalog import audit
from trustsql.catalog.causes import Cause, log_changes, save_acknowledgement
from trustsql.catalog.findings import PeriodFinding, acknowledge_period, held_findings
from trustsql.catalog.stored_versions import find_model
from trustsql.column_names import name_key
from trustsql.durations import read_duration
from trustsql.errors import TrustError, UsageError, counted, listed
from trustsql.results import Result, Table
from trustsql.session import Session


@dataclass(kw_only=True)
class Acknowledgement(Result):
    model: str
    kind: str
    feature: str | None
    until: datetime | None
    messages: list[str]

    def summary(self) -> Iterator[str | Table]:
        until = f" until {self.until:%Y-%m-%d %H:%M} UTC" if self.until else ""
        yield f"Acknowledged {counted(len(self.messages), 'cause')} of '{self.model}'{until}:"
        yield from (f"  {message}" for message in self.messages)
        yield "A cause returns if it gets materially worse."


def acknowledge(
    session: Session,
    model: str,
    kind: str,
    feature: str | None = None,
    note: str | None = None,
    until: date | timedelta | str | int | None = None,
) -> Acknowledgement:
    """Accept an open cause, so that it stays listed but no longer sets health or fails jobs.

    It also accepts earlier periods with the same fault, whose rows still fail dbt's tests.

    Args:
        kind: The cause's kind, as in trust.causes.
        feature: Its feature, attribute or job. By default, every open cause of the kind.
        until: Its last day or moment, or how long it lasts, such as '30 days'.
    """
    engine, kind = session.engine, kind.strip().lower().replace(" ", "_").replace("-", "_")
    find_model(engine, model)
    ends = None if until is None else _read_until(until, audit.now())
    with engine.transaction():
        causes, periods = log_changes(engine, model), held_findings(engine, model)

        def is_chosen(each: Cause | PeriodFinding) -> bool:
            return each.kind == kind and (
                feature is None or name_key(each.feature) == name_key(feature)
            )

        messages = []
        for cause in filter(is_chosen, causes):
            save_acknowledgement(engine, cause, session.actor, note, ends)
            details = {"cause_id": cause.cause_id, "kind": kind, "feature": cause.feature or None}
            audit.record(
                session, "ml.acknowledge", model, is_alert=False, **details, note=note, until=ends
            )
            messages.append(cause.message)
        for period in filter(is_chosen, periods):
            acknowledge_period(engine, period, session.actor, note, ends)
            if period.message not in messages:
                details = {"run_id": period.run_id, "kind": kind, "feature": period.feature or None}
                audit.record(
                    session,
                    "ml.acknowledge",
                    model,
                    is_alert=False,
                    **details,
                    first_at=period.first_at,
                    note=note,
                    until=ends,
                )
                messages.append(period.message)
        if not messages:
            others: list[Cause | PeriodFinding] = [*causes, *periods]
            names = sorted({f"{each.kind} {each.feature}".strip() for each in others})
            asked = f"{kind} {feature or ''}".strip()
            raise TrustError(
                f"'{model}' has no open cause '{asked}'. "
                + (f"You can acknowledge {listed(names)}." if names else "It has none at all."),
                code="not_found",
            )
    return Acknowledgement(model=model, kind=kind, feature=feature, until=ends, messages=messages)


def _read_until(given: date | timedelta | str | int, now: datetime) -> datetime:
    text = str(given).strip()
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        length = given if isinstance(given, timedelta) else text
        return read_duration(length, "`until`, which is not a date such as 2025-01-31,").after(now)
    if ":" not in text:
        moment = datetime.combine(moment, time.max)  # the last day counts whole
    if moment.tzinfo:
        moment = moment.astimezone(UTC).replace(tzinfo=None)
    if moment < now:
        raise UsageError(
            f"`until` is {text}, which has passed. Give a later time, or leave it out."
        )
    return moment
