"""Stores what the assistant wrote, and reads how many tokens it has used."""

from collections.abc import Sequence
from datetime import datetime

from trustsql.catalog import audit
from trustsql.catalog.version import Version
from trustsql.engines.engine import Engine
from trustsql.results import Row


def save_suggestions(
    engine: Engine, version: Version, suggestions: Sequence[Row], language_model: str
) -> None:
    """These replace the version's earlier ones."""
    identity = {"version_id": version.version_id}
    stamp = {"language_model": language_model, "suggested_at": audit.now()}
    columns = ("column_name", "role", "proxy_for", "reason")
    engine.delete("_suggestions", identity)
    engine.insert(
        "_suggestions",
        [identity | {name: row[name] for name in columns} | stamp for row in suggestions],
    )


def save_narrative(
    engine: Engine, run_id: int, check_id: int, attribute: str, narrative: str, language_model: str
) -> None:
    check = {"run_id": run_id, "check_id": check_id, "attribute": attribute}
    written = {"narrative": narrative, "language_model": language_model, "written_at": audit.now()}
    engine.delete("_narratives", check)
    engine.insert("_narratives", [check | written])


def tokens_used(engine: Engine, events: Sequence[str], since: datetime) -> int:
    return int(engine.value("catalog/assistant_usage.tokens_since", events=events, since=since))
