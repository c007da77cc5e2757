"""The stored association between each feature and an attribute."""

from collections.abc import Sequence

from trustsql.catalog.audit import now
from trustsql.catalog.version import Version
from trustsql.engines.engine import Engine
from trustsql.results import Row


def save_proxies(
    engine: Engine,
    version: Version,
    attribute: str,
    ties: Sequence[Row],
    row_count: int,
    measured_on: str,
) -> None:
    """Replace the version's earlier measurement for this attribute."""
    identity = {"version_id": version.version_id, "attribute": attribute}
    shared = identity | {"row_count": row_count, "measured_on": measured_on, "measured_at": now()}
    columns = ("feature", "cramers_v", "strength")
    engine.delete("_proxies", identity)
    engine.insert("_proxies", [shared | {name: tie[name] for name in columns} for tie in ties])
