"""What is wrong now. A cause is open from its first alert until it recovers, and is sent once."""

from collections.abc import Mapping

from trustsql.catalog.audit import now
from trustsql.engines.engine import Engine


def update(
    engine: Engine,
    model: str,
    version: int,
    kind: str,
    states: Mapping[str, str | None],
    run_id: int = 0,
) -> None:
    """`states` has a message for each feature at fault, and None for each that is seen to be well.

    Old runs are measured again each day, so none of them can overrule a later one.
    """
    scope = {"model": model, "version": version, "kind": kind}
    latest = {row["feature"]: row for row in engine.rows("catalog/causes.latest", **scope)}
    for feature, message in states.items():
        last = latest.get(feature)
        if last and run_id < last["run_id"]:
            continue
        is_open = last is not None and last["recovered_at"] is None
        if message and not is_open:
            cause_id = engine.value("catalog/causes.next_cause")
            opened = {"feature": feature, "run_id": run_id, "message": message, "opened_at": now()}
            engine.insert("_causes", [{"cause_id": cause_id} | scope | opened])
        elif last:
            recovery = {"recovered_at": now()} if is_open and not message else {}
            engine.update("_causes", {"cause_id": last["cause_id"]}, run_id=run_id, **recovery)


def close(engine: Engine, model: str, kind: str) -> None:
    engine.run("catalog/causes.close", model=model, kind=kind, now=now())
