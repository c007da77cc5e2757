"""What the methods share in reporting their results."""

from trustsql.coded_rows import Floats
from trustsql.results import Row


class NotMeasuredError(Exception):
    """The method does not apply to this version. The message tells the user why."""


def importance_rows(importance: Floats, spread: Floats) -> list[Row]:
    return [
        {"position": position, "importance": own, "spread": own_spread}
        for position, (own, own_spread) in enumerate(zip(importance, spread, strict=True), 1)
    ]
