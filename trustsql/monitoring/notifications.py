"""Sends each new cause, and later its recovery, to its model's owner.

Addresses hold secrets, so they are read from the environment and never stored.
"""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from itertools import groupby

from trustsql.catalog import audit
from trustsql.catalog.diagnoses import DIAGNOSED_KINDS, lead_of
from trustsql.catalog.sweeps import UndeliveredCause, record_delivery, undelivered_causes
from trustsql.catalog.version import hash_of
from trustsql.credentials import unlogged
from trustsql.errors import counted
from trustsql.monitoring.disclosure import Disclosure
from trustsql.session import Session

VARIABLE = "TRUSTSQL_NOTIFY"
_RECENT = timedelta(days=7)
_ENDINGS = {
    "model": "the model was retired",
    "version": "another version is in production",
    "stream": "its table or source is gone, retired or no longer in use",
}


def addresses_of(owner: str) -> list[str]:
    own = f"{VARIABLE}_{re.sub(r'[^A-Z0-9]', '_', owner.upper())}"
    return (os.environ.get(own) or os.environ.get(VARIABLE, "")).split()


def deliver(session: Session) -> tuple[int, list[str]]:
    """How many causes were delivered, and what failed. What failed is tried again next time."""
    engine, delivered, failures = session.engine, 0, []
    waiting = undelivered_causes(engine, since=audit.now() - _RECENT)
    for model, group in groupby(waiting, lambda cause: cause.model):
        causes = list(group)
        owner = causes[0].owner
        addresses = {hash_of(address.encode())[:12]: address for address in addresses_of(owner)}
        if not addresses:
            continue
        disclosure = Disclosure(engine, model)
        causes = [_without_small_groups(disclosure, cause) for cause in causes]
        for number, (digest, address) in enumerate(addresses.items(), 1):
            unsent = [cause for cause in causes if digest not in cause.delivered_to]
            if unsent and (problem := _send(address, model, _findings(disclosure, unsent), unsent)):
                failures.append(
                    f"The alerts of '{model}' did not reach address {number} of {owner}:"
                    f" {problem}. The next sweep tries again."
                )
                continue
            for cause in unsent:
                cause.delivered_to.append(digest)
        with engine.transaction():
            done = [
                cause.cause_id for cause in causes if addresses.keys() <= set(cause.delivered_to)
            ]
            for cause in causes:
                record_delivery(engine, cause, audit.now() if cause.cause_id in done else None)
            audit.record(
                session,
                "ml.notify",
                model,
                owner=owner,
                delivered=done,
                undelivered=len(causes) - len(done),
            )
        delivered += len(done)
    return delivered, failures


def _without_small_groups(disclosure: Disclosure, cause: UndeliveredCause) -> UndeliveredCause:
    message = disclosure.message_of(
        {
            "model": cause.model,
            "version": cause.version,
            "kind": cause.kind,
            "feature": cause.feature,
            "row_count": cause.row_count,
            "message": cause.message,
        }
    )
    return replace(cause, message=message)


def _findings(disclosure: Disclosure, causes: Sequence[UndeliveredCause]) -> list[str]:
    """What the diagnosis of each run at fault has found, and what would help."""
    at_fault = {
        cause.run_id
        for cause in causes
        if cause.kind in DIAGNOSED_KINDS and cause.level == "act"
        if not (cause.is_recovery or cause.has_recovered)
    }
    found = [
        lead_of(disclosure.rows("diagnosis_sentences", ["position"], run_id=run_id))
        for run_id in sorted(at_fault, reverse=True)
    ]
    return list(dict.fromkeys(" ".join(each) for each in found if each))


@unlogged("apprise", "urllib3.connectionpool")
def _send(
    address: str, model: str, findings: Sequence[str], causes: Sequence[UndeliveredCause]
) -> str | None:
    """Send one message, or say why not, in words that do not repeat the address."""
    try:
        import apprise
    except ImportError:
        return "Apprise is not installed; install trustsql's `notify` extra"
    sender = apprise.Apprise()
    if not sender.add(address):
        return "Apprise does not understand it"
    kinds = ", ".join(sorted({cause.kind for cause in causes}))
    alerts = sum(not cause.is_recovery for cause in causes)
    ended = sum(cause.is_recovery and cause.lost_evidence is not None for cause in causes)
    recovered = len(causes) - alerts - ended
    counts = [counted(alerts, "alert")] * bool(alerts)
    counts += [f"{recovered:,} recovered"] * bool(recovered) + [f"{ended:,} closed"] * bool(ended)
    was_sent = sender.notify(
        title=f"trustsql: {' and '.join(counts)} for '{model}' ({kinds})",
        body="\n".join([*findings, *map(_line, causes)]),
        notify_type=apprise.NotifyType("warning" if alerts else "info" if ended else "success"),
        body_format=apprise.NotifyFormat.TEXT,
    )
    return None if was_sent else "the service could not be reached, or refused the message"


def _line(cause: UndeliveredCause) -> str:
    """A cause that ended with its evidence is not called recovered, since nothing got better."""
    text = (f"Version {cause.version}. " if cause.version else "") + cause.message
    why = cause.lost_evidence and _ENDINGS[cause.lost_evidence]
    if cause.is_recovery:
        return f"Closed, because {why}. {text}" if why else f"Recovered. {text}"
    if cause.has_recovered:
        return f"{text} It has since {f'closed, because {why}' if why else 'recovered'}."
    return text + (" It is only to watch, and does not set health." * (cause.level == "watch"))
