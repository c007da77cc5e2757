"""Defines the macros `trust.predict`, `trust.explain` and `trust.psi`.

DuckDB does not tell a macro which database it is in, and an attached database may be a copy of the
current one. So the macros carry a revision, which is new after each change to the catalog. Two
databases have the same revision only if their models are the same.
"""

from uuid import uuid4

from trustsql.engines.engine import Engine
from trustsql.errors import TrustError


def define_table_functions(engine: Engine) -> None:
    engine.run("catalog/table_functions.define", revision=uuid4().hex)


def database_with(engine: Engine, revision: str | None) -> str:
    """The attached database whose macros have this revision. Format 1's have none."""
    found = revision and engine.value("catalog/table_functions.database_with", revision=revision)
    if not found:
        raise TrustError(
            "This function belongs to an attached database whose catalog needs an upgrade, or has"
            " changes that are not committed. Open that file once with trustsql, or commit.",
            code="catalog_format",
        )
    return str(found)
