"""Can this model be believed today? Scoring, reasons and drift inside DuckDB."""

import os
from typing import TYPE_CHECKING, Any

from trustsql.errors import TrustError, TrustWarning

if TYPE_CHECKING:
    from trustsql.interfaces.warehouse import Warehouse, connect

__all__ = ["TrustError", "TrustWarning", "Warehouse", "connect"]

# Otherwise onnxruntime reports to its maker as it is imported, before any call can tell it not to.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that a worker can import `trustsql.udfs` without a database driver.
    if name in {"Warehouse", "connect"}:
        from trustsql.interfaces import warehouse

        return getattr(warehouse, name)
    if name == "__version__":
        from importlib.metadata import version

        return version("trustsql")
    if name == "Plugin":  # what dbt-duckdb looks for in `module: trustsql`
        from trustsql.interfaces.dbt.plugin import Plugin

        return Plugin
    raise AttributeError(f"module 'trustsql' has no attribute '{name}'")
