"""The sources that a version was made from, for retraining and ablation to read again."""

from trustsql.catalog.version import Version
from trustsql.errors import TrustError
from trustsql.sources.opening import is_stored_name
from trustsql.sources.stored import StoredSource


def training_source(version: Version, text: str, way_out: str) -> StoredSource:
    """A query or a path that came in a `.trust` file is someone else's, so it is never run."""
    if "origin" in version.recipe and not is_stored_name(text):
        raise TrustError(
            f"{version} came from a .trust file, and trustsql runs no query and opens no path that"
            f" a file names. trust.versions shows them, in `source` and `recipe`. {way_out}",
            code="unsupported",
        )
    return StoredSource(text)
