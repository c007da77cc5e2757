"""Refuses the settings of DuckDB's that change what a query means."""

from trustsql.engines.engine import Engine
from trustsql.errors import TrustError


def require_usual_sql(engine: Engine) -> None:
    """They are not reset here, because other connections share most of them."""
    if name := engine.value("engines/usual_sql.changed_setting"):
        raise TrustError(
            f"DuckDB's `{name}` is not at its default, which would change trustsql's numbers."
            f" Run `reset {name}` first."
        )
