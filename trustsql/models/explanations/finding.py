"""What the methods share in reporting their results."""

from trustsql.catalog.explanations import remove_explanation as remove_finding
from trustsql.coded_rows import Floats
from trustsql.results import Row

__all__ = ["NotMeasuredError", "importance_rows", "remove_finding"]


class NotMeasuredError(Exception):
    """The method does not apply to this version. The message tells the user why."""


def importance_rows(importance: Floats, spread: Floats) -> list[Row]:
    return [
        {"position": position, "importance": own, "spread": own_spread}
        for position, (own, own_spread) in enumerate(zip(importance, spread, strict=True), 1)
    ]
