"""Decides whether a column's decimal mark is the point or the comma."""

from collections.abc import Iterable

from trustsql.results import Row

AMBIGUOUS = "ambiguous"


class DecimalMarks:
    """Uses a file's clear columns to decide its ambiguous ones. `named` is the user's choice."""

    def __init__(self, surveys: Iterable[Row], separator: str, named: str | None) -> None:
        shown = {_only_mark(survey) for survey in surveys} - {None}
        self._separator = separator
        self._usual = named or (next(iter(shown)) if len(shown) == 1 else None)
        # Decimal commas are certain only in a file with semicolons. Elsewhere 1,2 may be a list.
        self._is_unsure = self._usual == "comma" and separator != ";" and not named
        self._has_lists = named == "point" or (not named and len(shown) == 2 and separator == ",")

    def of(self, survey: Row) -> str | None:
        """The mark, None for text, or AMBIGUOUS where 1,234 could be a thousand or about one."""
        has_marks = survey["with_point"] or survey["with_comma"]
        if survey["point"] and not (survey["comma"] and has_marks):
            return "point"
        if not survey["point"] and survey["with_comma"]:
            return None if self._has_lists else "comma"
        is_english = self._separator == "," or (survey["with_point"] and self._separator != ";")
        mark = None if self._is_unsure else self._usual or ("point" if is_english else None)
        if mark is None:
            return AMBIGUOUS if survey["point"] else None
        return mark if survey[mark] else None


def _only_mark(survey: Row) -> str | None:
    """The decimal mark that a column shows beyond doubt."""
    fitting = [mark for mark in ("point", "comma") if survey[mark]]
    return fitting[0] if len(fitting) == 1 and survey[f"with_{fitting[0]}"] else None
