"""Refuses the settings of DuckDB's that change what a query means."""

from trustsql.engines.engine import Engine
from trustsql.errors import TrustError


def require_usual_sql(engine: Engine) -> None:
    """Raise if one is changed. It is not reset here, because other connections may share it."""
    if name := engine.value("engines/usual_sql.changed_setting"):
        raise TrustError(
            f"DuckDB's `{name}` is not at its default, which would change trustsql's numbers."
            f" Run `reset {name}` first.",
            code="unsupported",
        )
