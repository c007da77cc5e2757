"""Draws charts with Matplotlib, as inline SVG: no script, no network, and sharp on paper."""

import io
import re
import warnings
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import wraps
from itertools import cycle
from threading import Lock
from typing import ParamSpec

import matplotlib.style
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import offset_copy

from trustsql.coded_rows import Floats

BLUE, ORANGE, GREY, RED, INK = "#2b62ad", "#d9822b", "#b4bcc8", "#bf3434", "#4a5565"
PURPLE = "#8a5bb5"
PALETTE = (BLUE, ORANGE, "#2f8f6b", PURPLE, RED, "#5aa9c9")

Values = Sequence[float | None]
_Arguments = ParamSpec("_Arguments")

_WIDTH = 330  # in points, like every length here
_LETTER = 5.3
_LONGEST_LABEL = 26
_REMEMBERED = 500
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "trustsql",
    "text.parse_math": False,  # a $ in a name is text
    "font.size": 10,
    "axes.axisbelow": True,
    "axes.labelcolor": INK,
    "xtick.major.pad": 6,
    "grid.color": "#e6e9ee",
    **{f"axes.spines.{side}": False for side in ("top", "right", "left", "bottom")},
    **{f"{axis}tick.major.size": 0 for axis in "xy"},
    **{f"{axis}tick.color": INK for axis in "xy"},
}
# Ids would repeat from chart to chart, and the style sheet would apply to the whole page.
_UNWANTED = re.compile(r'(?<=<g) id="[^"<]*"|<style.*?</style>', re.DOTALL)
_drawing = Lock()  # Matplotlib's settings are global


@dataclass(frozen=True)
class Drawing:
    svg: Markup
    legend: Sequence[tuple[str, str]] = ()  # each name and its colour


def _chart(draw: Callable[_Arguments, Drawing]) -> Callable[_Arguments, Drawing]:
    """Applies the style, and remembers recent charts, since a served page seldom changes."""
    drawn: OrderedDict[str, Drawing] = OrderedDict()

    @wraps(draw)
    def chart(*positional: _Arguments.args, **named: _Arguments.kwargs) -> Drawing:
        key = repr((positional, named))
        with _drawing:
            if key not in drawn:
                with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
                    warnings.filterwarnings("ignore", "Glyph")  # the browser's fonts set the text
                    drawn[key] = draw(*positional, **named)
                if len(drawn) > _REMEMBERED:
                    drawn.popitem(last=False)
            return drawn[key]

    return chart


@_chart
def bars(
    labels: Sequence[str],
    series: Mapping[str, Values],
    *,
    colours: Sequence[str] = (),
    spans: Sequence[tuple[float | None, float | None]] = (),
    as_dots: bool = False,
    as_percent: bool = False,
    line_at: float = 0.0,
    up_to: float | None = None,
) -> Drawing:
    """Horizontal bars. Of two series the first is the grey background; one may have `colours`."""
    names, places = list(map(_short, labels)), np.arange(len(labels))
    step = 16 if len(labels) > 5 else 24
    axes = _axes(step * len(labels), left=_room(names))
    inks = (GREY, BLUE)[-len(series) :]
    thickness = 0.72 / len(series)
    for at, (values, ink) in enumerate(zip(series.values(), inks, strict=True)):
        centres = places + (at + 0.5) * thickness - 0.36
        if as_dots:
            axes.scatter(_floats(values), centres, 30, list(colours) or ink, zorder=3)
        else:
            _rectangles(
                axes, centres.astype(np.float64), _floats(values), thickness, list(colours) or ink
            )
    if spans:
        lows, highs = map(_floats, zip(*spans, strict=True))
        axes.hlines(places, lows, highs, list(colours) if as_dots else INK, linewidth=1.3)
    axes.axvline(line_at, color=INK, linewidth=0.8, linestyle="--" if line_at else "-")
    axes.yaxis.set_visible(False)  # plain text is several times faster to draw than ticks
    beside = offset_copy(axes.get_yaxis_transform(), axes.get_figure(root=True), -4, units="points")
    for place, name in zip(places.tolist(), names, strict=True):
        axes.text(0, place, name, transform=beside, ha="right", va="center_baseline", color=INK)
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.set_xlim(right=up_to)
    _scale(axes.xaxis, as_percent=as_percent)
    return _finish(axes, list(zip(series, inks, strict=True)) if len(series) > 1 else [])


@_chart
def lines(
    along: Sequence[float] | Sequence[str],
    series: Mapping[str, Values],
    *,
    levels: Mapping[str, float] | None = None,
    band: tuple[Values, Values] | None = None,
    marked: tuple[float, float] | None = None,
    limits: tuple[float | None, float | None] = (None, None),
    as_percent: bool = False,
    x_title: str = "",
) -> Drawing:
    """Lines along numbers, or along evenly spaced names. `levels` are dashed across them."""
    axes = _axes(135, left=44, bottom=36 if x_title else 22)
    names = [each for each in along if isinstance(each, str)]
    places = np.arange(len(names)) if names else np.array(along)
    legend = list(zip(series, cycle(PALETTE), strict=False))
    dot = 3.5 if len(places) > 5 else 5.5
    for name, ink in reversed(legend):  # the first on top
        axes.plot(places, _floats(series[name]), "o-", color=ink, markersize=dot, clip_on=False)
    if band:
        lows, highs = map(_floats, band)
        axes.fill_between(places, lows, highs, color=BLUE, alpha=0.15, linewidth=0)
    if marked:
        axes.scatter(*marked, s=70, color=ORANGE, zorder=4, clip_on=False)
    for (name, level), ink in zip((levels or {}).items(), (GREY, RED), strict=False):
        axes.axhline(level, color=ink, linewidth=1.1, linestyle="--")
        legend.append((name, ink))
    if names:
        every = -(-len(names) * _room(names) // (_WIDTH - 80))
        axes.set_xticks(places[:: int(every)], list(map(_short, names[:: int(every)])))
        axes.set_xlim(-0.5, len(names) - 0.5)
    else:
        _scale(axes.xaxis, has_grid=False, is_whole=not (places % 1).any())
    axes.set_xlabel(x_title)
    axes.set_ylim(*limits)
    _scale(axes.yaxis, as_percent=as_percent)
    return _finish(axes, legend if len(legend) > 1 else [])


@_chart
def profile(
    curve: Sequence[tuple[float, float]],
    named: Sequence[tuple[str, float]],
    *,
    current: int,
    limits: tuple[float, float],
    threshold: float | None,
    as_percent: bool,
) -> Drawing:
    """Heights along a number, then at named values, such as categories or a missing value.

    `current` is the position of the point to mark, counting those of the curve first.
    """
    along, names = [at for at, _ in curve], [_short(name) for name, _ in named]
    is_crowded = not curve and len(names) * _room(names) > _WIDTH - 60
    axes = _axes(135, left=44, bottom=_room(names) if is_crowded else 22)
    span = (along[-1] - along[0] or 1) if curve else 0
    places = [along[-1] + 0.3 * span] * len(names) if curve else list(map(float, range(len(names))))
    heights = [height for _, height in (*curve, *named)]
    axes.plot(along, heights[: len(curve)], "o-", color=BLUE, markersize=3.5, clip_on=False)
    axes.scatter(places, heights[len(curve) :], 36, BLUE, zorder=3, clip_on=False)
    axes.scatter([*along, *places][current], heights[current], 70, ORANGE, zorder=4, clip_on=False)
    ticks = along[:1]
    if len(along) > 1:
        locator = MaxNLocator(4, steps=[1, 2, 2.5, 5, 10], integer=not any(at % 1 for at in along))
        ticks = [
            at for at in locator.tick_values(along[0], along[-1]) if along[0] <= at <= along[-1]
        ]
    axes.set_xticks([*ticks, *places], [*map(_tick, ticks), *names], rotation=90 * is_crowded)
    if not curve:
        axes.set_xlim(-0.5, len(names) - 0.5)
    elif names:
        axes.axvline(along[-1] + 0.15 * span, color=GREY, linewidth=0.8)
        axes.set_xlim(along[0] - 0.05 * span, along[-1] + 0.45 * span)
    if threshold is not None:
        axes.axhline(threshold, color=GREY, linewidth=1.1, linestyle="--")
    axes.set_ylim(*limits)
    _scale(axes.yaxis, as_percent=as_percent)
    return _finish(axes)


@_chart
def reliability(predicted: Values, observed: Values, rows: Sequence[int]) -> Drawing:
    axes = _axes(200, left=52, bottom=36)
    points = _floats(predicted), _floats(observed)
    axes.plot([0, 1], [0, 1], "--", color=GREY, linewidth=1.1)
    axes.plot(*points, color=BLUE, linewidth=1)
    areas = np.maximum(4, 420 * np.array(rows) / max(rows))
    axes.scatter(*points, areas, BLUE, alpha=0.7, linewidths=0, clip_on=False)
    axes.set(xlabel="predicted", ylabel="observed", xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))
    for axis in (axes.xaxis, axes.yaxis):
        _scale(axis, as_percent=True)
    return _finish(axes)


@_chart
def surface(down: Sequence[str], across: Sequence[str], heights: Sequence[Values]) -> Drawing:
    down, across = list(map(_short, down)), list(map(_short, across))
    axes = _axes(max(110, 14 * len(down)), _room(down), bottom=_room(across), right=64)
    mesh = axes.pcolormesh(np.array(heights, np.float64), cmap="Blues")
    axes.set_yticks(np.arange(len(down)) + 0.5, down)
    axes.set_xticks(np.arange(len(across)) + 0.5, across, rotation=90)
    key = axes.figure.colorbar(mesh, cax=axes.inset_axes((1.04, 0, 0.05, 1)))
    key.outline.set_visible(False)
    if key.solids:
        key.solids.set(rasterized=False, edgecolor="face")
    _scale(key.ax.yaxis, has_grid=False)
    return _finish(axes)


def _rectangles(
    axes: Axes, centres: Floats, ends: Floats, thickness: float, inks: str | list[str]
) -> None:
    """Bars from zero, as one collection, since `barh` makes and draws a patch for each."""
    corners = [
        [(0, low), (end, low), (end, low + thickness), (0, low + thickness)]
        for low, end in zip(centres - thickness / 2, np.nan_to_num(ends), strict=True)
    ]
    rectangles = PolyCollection(corners, facecolors=inks, linewidths=0)
    rectangles.sticky_edges.x.append(0)
    axes.add_collection(rectangles)
    axes.autoscale_view()


def _axes(height: float, left: float, bottom: float = 22, right: float = 16) -> Axes:
    """Margins are worked out here: a layout engine would draw each chart twice."""
    whole = height + bottom + 10
    figure = Figure(figsize=(_WIDTH / 72, whole / 72))
    return figure.add_axes(
        (left / _WIDTH, bottom / whole, 1 - (left + right) / _WIDTH, height / whole)
    )


def _scale(
    axis: Axis, *, as_percent: bool = False, has_grid: bool = True, is_whole: bool = False
) -> None:
    axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10], integer=is_whole))
    axis.set_major_formatter(lambda at, _: _tick(100 * at) + "%" if as_percent else _tick(at))
    axis.grid(has_grid)


def _tick(value: float) -> str:
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if max(size, 1e4) <= abs(value) < 1e15:
            return f"{value / size:.6g}{suffix}"
    return f"{round(value, 12) + 0:.6g}"


def _finish(axes: Axes, legend: Sequence[tuple[str, str]] = ()) -> Drawing:
    text, figure = io.StringIO(), axes.get_figure(root=True)
    assert figure is not None
    unsigned = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    figure.savefig(text, format="svg", transparent=True, metadata=unsigned)
    svg = text.getvalue()
    # Matplotlib has escaped the labels.
    return Drawing(Markup(_UNWANTED.sub("", svg[svg.index("<svg") :])), legend)


def _floats(values: Values) -> Floats:
    return np.array(values, np.float64)


def _short(label: str) -> str:
    """Shorten a name in the middle, since similar names tend to differ at the end."""
    text, half = " ".join(label.split()), _LONGEST_LABEL // 2
    return text if len(text) <= _LONGEST_LABEL else f"{text[:half]}…{text[1 - half :]}"


def _room(labels: Sequence[str]) -> float:
    return 14 + _LETTER * min(_LONGEST_LABEL, max(map(len, labels)))
