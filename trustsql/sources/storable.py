"""A source that may hold a credential cannot be stored, and no error may quote it."""

from collections.abc import Iterator
from contextlib import contextmanager

from trustsql.credentials import HIDDEN, without_texts_of
from trustsql.errors import TrustError


def require_storable(source: object) -> None:
    """Refuse a recorded source from which something was hidden."""
    if isinstance(source, str) and HIDDEN in source:
        raise TrustError(
            "This needs a source that can be read again later. This one has an address, or passes"
            " text to a table function. Either may be a credential, so it is never stored. Put the"
            " query in a view and name that, with any credential in a DuckDB secret.",
            code="credential",
        )


@contextmanager
def hiding_credentials(*arguments: object) -> Iterator[None]:
    """Take the credentials in these sources or statements out of any TrustError that is raised."""
    try:
        yield
    except TrustError as error:
        message = original = str(error.args[0])
        for argument in arguments:
            if isinstance(argument, str):
                message = without_texts_of(argument, message)
        if message == original:
            raise
        error.args = (message,)
        raise error from None  # a traceback would show DuckDB's own message as the cause
