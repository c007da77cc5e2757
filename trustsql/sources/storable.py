"""Which sources can be read again from their description."""

from trustsql.credentials import HIDDEN
from trustsql.errors import TrustError


def require_storable(source: object) -> None:
    if isinstance(source, str) and HIDDEN in source:
        raise TrustError(
            "This needs a source that can be read again later. This one has a credential in it,"
            " and those are never stored. Keep the credential in a DuckDB secret, or load the rows"
            " into a table."
        )
