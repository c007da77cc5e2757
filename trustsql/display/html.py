"""Draws sentences and tables for a notebook, with bars and curves as inline SVG."""

from collections.abc import Iterable, Sequence
from typing import Any

from markupsafe import Markup

from trustsql.display.cells import bar_sizes, is_number, spelled
from trustsql.results import Sparkline, Table

_WIDTH, _HEIGHT = 160, 18
_BLUE, _ORANGE, _RED = "#3b78cc", "#d9822b", "#d04545"  # each can be read on light and dark themes
_ALERTS = {"shifted", "decayed", "review", "act", "needs attention"}
# Without these classes, a notebook would typeset the text between two dollar signs as a formula.
_FRAME = Markup('<div class="tex2jax_ignore mathjax_ignore" style="overflow-x:auto">{}</div>')
_SVG = Markup(
    '<svg width="{0}" height="{1}" viewBox="0 0 {0} {1}" preserveAspectRatio="none"'
    ' aria-hidden="true" style="display:block">{2}</svg>'
)
# A page's own styles take precedence over this attribute. Without any, the cells would touch.
_TABLE = Markup('<table cellpadding="4"><thead><tr>{}</tr></thead><tbody>{}</tbody></table>')


def as_html(parts: Iterable[str | Table], *, rounded: bool = True) -> str:
    drawn = []
    for part in parts:
        if sentence := part if isinstance(part, str) else part.title:
            drawn.append(Markup('<p style="white-space:pre-wrap">{}</p>').format(sentence))
        if isinstance(part, Table) and part.rows:
            drawn.append(_table(part, rounded=rounded))
    return str(_FRAME.format(Markup().join(drawn)))


def _table(table: Table, *, rounded: bool) -> Markup:
    headings, columns = [], []
    for name in table.rows[0]:
        values = [row[name] for row in table.rows]
        side = "right" if any(map(is_number, values)) else "left"
        headings.append(Markup('<th style="text-align:{}">{}</th>').format(side, name))
        if isinstance(values[0], Sparkline):
            columns.append(_curves(values))
        else:
            columns.append([_cell(value, side, rounded=rounded) for value in values])
        if name == table.bar:
            headings.append(Markup("<th></th>"))
            columns.append(_bars(values))
    rows = (Markup("<tr>{}</tr>").format(Markup().join(row)) for row in zip(*columns, strict=True))
    return _TABLE.format(Markup().join(headings), Markup().join(rows))


def _cell(value: Any, side: str, *, rounded: bool) -> Markup:
    text = spelled(value, rounded=rounded)
    stress = f";color:{_RED};font-weight:bold" if rounded and text in _ALERTS else ""
    return Markup('<td style="text-align:{}{}">{}</td>').format(side, stress, text)


def _drawing(shape: Markup) -> Markup:
    return Markup("<td>{}</td>").format(_SVG.format(_WIDTH, _HEIGHT, shape))


def _bars(values: Sequence[float | None]) -> list[Markup]:
    """Bars on one scale, from a common zero."""
    sizes = bar_sizes(values)
    low, high = min(0, *sizes), max(0, *sizes)
    scale = _WIDTH / ((high - low) or 1)
    bar = Markup('<rect x="{:.1f}" y="3" width="{:.1f}" height="{}" fill="{}"/>')
    return [
        _drawing(
            bar.format(
                (min(size, 0) - low) * scale,
                abs(size) * scale,
                _HEIGHT - 6,
                _ORANGE if size < 0 else _BLUE,
            )
        )
        for size in sizes
    ]


def _curves(lines: Sequence[Sparkline]) -> list[Markup]:
    """Each curve starts at its own minimum, and all share a scale, so small effects look flat."""
    scale = (_HEIGHT - 2) / (max(max(line.heights) - min(line.heights) for line in lines) or 1)
    curve = Markup('<polyline points="{}" fill="none" stroke="{}" stroke-width="1.5"/>')
    drawn = []
    for line in lines:
        low, step = min(line.heights), _WIDTH / max(len(line.heights) - 1, 1)
        points = " ".join(
            f"{at * step:.1f},{_HEIGHT - 1 - (height - low) * scale:.1f}"
            for at, height in enumerate(line.heights)
        )
        drawn.append(_drawing(curve.format(points, _BLUE)))
    return drawn
