"""Fits a table's columns to a terminal's width. A number is never broken across lines."""

from collections.abc import Sequence
from dataclasses import dataclass

GAP = 2  # between columns
_NARROWEST_TEXT = 12
_LONGEST_WORD = 24  # that is kept whole


@dataclass
class Column:
    """Widths in cells. Text may wrap, and a heading may break after an underscore."""

    heading: str
    content: int
    heading_width: int
    longest_word: int
    can_wrap: bool

    def __post_init__(self) -> None:
        self.width = max(self.content, self.heading_width, 1)

    @property
    def narrowest_heading(self) -> int:
        return min(_LONGEST_WORD, max(map(len, self._words)))

    @property
    def narrowest_text(self) -> int:
        return min(_LONGEST_WORD, max(_NARROWEST_TEXT, self.longest_word))

    @property
    def _words(self) -> list[str]:
        return self.heading.replace("_", "_\0").split("\0")

    @property
    def heading_lines(self) -> str:
        lines = [""]
        for word in self._words:
            if lines[-1] and len(lines[-1] + word) > self.width:
                lines.append("")
            lines[-1] += word
        return "\n".join(lines)


def width_of(columns: Sequence[Column]) -> int:
    return sum(column.width + GAP for column in columns) - GAP


def fit(columns: Sequence[Column], room: int) -> list[list[int]]:
    """Narrow the columns, and give the positions of those in each panel.

    Headings give way first, then long text. Failing that, the table goes on in further panels,
    each led by its first column.
    """
    by_heading = [max(each.content, each.narrowest_heading, 1) for each in columns]
    by_text = [
        min(width, max(each.narrowest_heading, each.narrowest_text)) if each.can_wrap else width
        for each, width in zip(columns, by_heading, strict=True)
    ]
    if sum(by_text) + GAP * (len(columns) - 1) <= room:
        _narrow(columns, by_heading, room)
        _narrow(columns, by_text, room)
        return [list(range(len(columns)))]

    for column in columns:
        share = 3 if column is columns[0] else 2
        if column.can_wrap or column.heading_width > column.content:
            column.width = min(
                column.width, max(room // share, 0 if column.can_wrap else column.content)
            )
    panels = [[0]]
    for at in range(1, len(columns)):
        if len(panels[-1]) > 1 and width_of([columns[own] for own in (*panels[-1], at)]) > room:
            panels.append([0])
        panels[-1].append(at)
    return panels


def _narrow(columns: Sequence[Column], floors: Sequence[int], room: int) -> None:
    """Take a cell at a time from the column that has most to spare."""
    excess = width_of(columns) - room
    for _ in range(excess):
        column, floor = max(zip(columns, floors, strict=True), key=lambda c: c[0].width - c[1])
        if column.width <= floor:
            return
        column.width -= 1
