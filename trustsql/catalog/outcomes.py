"""Where a model's outcomes are, and how they are matched to its runs."""

import json
import re
from dataclasses import dataclass

from trustsql.catalog.table_names import StoredName
from trustsql.catalog.version import hash_of
from trustsql.durations import Duration, read_duration
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import TableName
from trustsql.results import Row

_COPY = re.compile(r"trust\.(_outcomes_[0-9a-f]{16})")


@dataclass(frozen=True, kw_only=True)
class Outcomes:
    source: str
    table: StoredName | None = None  # the parts of the source's name, if it is a table or a view
    keys: list[str]
    outcome: str | None
    outcome_time: str | None
    horizon: str | None
    latest_by: str | None
    absent_means: str | int | float | bool | None
    observed_when: str | None
    ever: str | int | float | bool | None = None

    @property
    def wait(self) -> Duration:
        return read_duration(self.horizon or 0, "`horizon`")


def outcomes_json(outcomes: Outcomes) -> Row:
    """The definition as it is stored."""
    return {
        "source": outcomes.source,
        "table": outcomes.table,
        "keys": outcomes.keys,
        "outcome": outcomes.outcome,
        "outcome_time": outcomes.outcome_time,
        "horizon": outcomes.horizon,
        "latest_by": outcomes.latest_by,
        "absent_means": outcomes.absent_means,
        "observed_when": outcomes.observed_when,
        "ever": outcomes.ever,
    }


def save_outcomes(engine: Engine, model: str, outcomes: Outcomes) -> None:
    engine.delete("_outcome_sources", {"model": model})
    engine.insert("_outcome_sources", [{"model": model, "definition": outcomes_json(outcomes)}])
    # The runs that `sweep` has measured today were measured against other outcomes.
    engine.run("catalog/outcomes.measure_again", model=model)


def read_outcomes(engine: Engine, model: str) -> Outcomes | None:
    found = engine.select("_outcome_sources", model=model)
    if not found:
        return None
    stored = json.loads(found[0]["definition"])
    return Outcomes(
        source=stored["source"],
        table=stored.get("table"),  # format 1 had only the text
        keys=stored["keys"],
        outcome=stored["outcome"],
        outcome_time=stored["outcome_time"],
        horizon=stored["horizon"],
        latest_by=stored["latest_by"],
        absent_means=stored["absent_means"],
        observed_when=stored["observed_when"],
        ever=stored.get("ever"),
    )


def outcomes_copy(engine: Engine, model: str) -> TableName:
    """The table for a model's outcomes, which exists only if they were given as a data frame.

    It is named after the model, and keeps that name when the model is renamed.
    """
    owners = {
        found[1]: row["model"]
        for row in engine.select("_outcome_sources")
        if (found := _COPY.fullmatch(json.loads(row["definition"])["source"]))
    }
    name = next((name for name, owner in owners.items() if owner == model), _copy_name(model))
    while owners.get(name, model) != model:
        name = _copy_name(name)
    return engine.table(name)


def _copy_name(text: str) -> str:
    return f"_outcomes_{hash_of(text.encode())[:16]}"
