"""Lays out a method's stored rows as tables for people, for one version or two side by side."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from trustsql.errors import counted
from trustsql.results import Row, Sparkline, Table

MISSING = "(missing)"
_FEATURES_SHOWN = 20
_PAIRS_SHOWN = 5
_TITLES = {
    "permutation": "Permutation importance",
    "shap": "Mean size of SHAP values",
    "expected_gradients": "Mean size of expected gradients",
    "pdp": "Partial dependence",
    "ale": "Accumulated local effects",
    "interactions": "Interactions, by Friedman's H",
}


def grouped(rows: Sequence[Row], *names: str) -> dict[tuple[Any, ...], list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row[name] for name in names)].append(row)
    return groups


def curve_summary(
    values: Sequence[str | None], heights: Sequence[float], *, is_ordered: bool
) -> Row:
    """Summarise a curve in one table row: its range of values, a sparkline, and its extremes.

    Categories are sorted by height. A numeric feature's missing value has a column of its own.
    """
    points = list(zip(values, heights, strict=True))
    if is_ordered:
        points = [point for point in points if point[0] is not None] or points
    else:
        points.sort(key=lambda point: point[1])
    first, last = (_short(points[at][0], is_ordered) for at in (0, -1))
    drawn = [height for _, height in points]
    span = first if len(points) == 1 else f"{first} to {last}"
    return {
        "values": span,
        "curve": Sparkline(drawn),
        "low": min(drawn),
        "high": max(drawn),
        "if_missing": dict(zip(values, heights, strict=True)).get(None),
    }


def _short(value: str | None, is_number: bool) -> str:
    if value is None:
        return MISSING
    return f"{float(value):.6g}" if is_number and len(value) > 8 else value


def _span(points: Sequence[Row]) -> float:
    return float(max(row["effect"] for row in points) - min(row["effect"] for row in points))


@dataclass(frozen=True)
class MethodTables:
    runs: Sequence[Row]  # one method's rows of trust.explanations, the version shown first
    is_comparing: bool

    def _title(self, label: str | None = None, shown: int = 0, of: int = 0) -> str:
        about = "" if label is None else f" for '{label}'"
        facts = [
            (f"v{run['version']}: " if self.is_comparing else "")
            + f"{run['units']}, {counted(run['row_count'], run['sample'] + ' row')}"
            for run in self.runs
        ]
        cut = f", the first {shown} of {of:,}" if of > shown else ""
        return f"{_TITLES[self.runs[0]['method']]}{about} ({'; '.join(facts)}){cut}:"

    def _side_by_side(self, rows: Sequence[Row], name: str, prefix: str = "") -> Row:
        found = {row["version"]: row[name] for row in rows}
        return {f"{prefix}v{run['version']}": found.get(run["version"]) for run in self.runs}

    def importance(self, rows: Sequence[Row]) -> Table:
        lines, bar = [], None
        for (feature,), own in grouped(rows, "feature").items():
            if not self.is_comparing:
                line, bar = {name: own[0][name] for name in ("importance", "spread")}, "importance"
            else:
                line = self._side_by_side(own, "importance")
                if len(self.runs) == 2 and self.runs[0]["units"] == self.runs[1]["units"]:
                    now, before = line.values()
                    line["change"], bar = (now or 0) - (before or 0.0), "change"
                line |= self._side_by_side(own, "importance_rank", "rank_")
            lines.append((min(row["importance_rank"] for row in own), {"feature": feature} | line))
        shown = [line for _, line in sorted(lines, key=lambda pair: pair[0])[:_FEATURES_SHOWN]]
        return Table(shown, self._title(None, len(shown), len(lines)), bar)

    def curves(self, rows: Sequence[Row]) -> Iterator[Table]:
        for (label,), of_label in grouped(rows, "label").items():
            features = sorted(grouped(of_label, "feature").values(), key=_span, reverse=True)
            lines = [
                {"feature": points[0]["feature"]}
                | ({"v": version} if self.is_comparing else {})
                | curve_summary(
                    [row["value"] for row in points],
                    [row["effect"] for row in points],
                    is_ordered=points[0]["number"] is not None,
                )
                for own in features[:_FEATURES_SHOWN]
                for (version,), points in grouped(own, "version").items()
            ]
            yield Table(lines, self._title(label, _FEATURES_SHOWN, len(features)))

    def points(self, rows: Sequence[Row]) -> Iterator[Table]:
        for (feature, label, version), points in grouped(
            rows, "feature", "label", "version"
        ).items():
            own = [run for run in self.runs if run["version"] == version]
            lines = [
                {
                    "value": row["value"] or MISSING,
                    "rows": row["row_count"],
                    "effect": row["effect"],
                }
                for row in points
            ]
            yield Table(
                lines,
                f"'{feature}': {MethodTables(own, self.is_comparing)._title(label)}",
                "effect",
            )

    def interactions(self, rows: Sequence[Row], surfaces: Sequence[Row]) -> Iterator[Table]:
        pairs = defaultdict(list)  # versions may list their features in different orders
        for row in sorted(rows, key=lambda row: (not row["strength"], row["strength_rank"])):
            pairs[frozenset([row["feature"], row["other_feature"]])].append(row)
        lines = [
            {"feature": own[0]["feature"], "with": own[0]["other_feature"]}
            | (
                self._side_by_side(own, "h", "h_")
                | self._side_by_side(own, "strength", "strength_")
                if self.is_comparing
                else {"h": own[0]["h"], "strength": own[0]["strength"]}
            )
            for own in list(pairs.values())[:_PAIRS_SHOWN]
        ]
        if lines:
            title = self._title(None, len(lines), len(pairs))
            yield Table(lines, title, None if self.is_comparing else "strength")
        if lines and not self.is_comparing and lines[0]["strength"]:
            strongest = grouped(surfaces, "feature", "other_feature")
            yield from _surface(strongest.get((lines[0]["feature"], lines[0]["with"]), []))


def _surface(rows: Sequence[Row]) -> Iterator[Table]:
    for (feature, other, label), cells in grouped(
        rows, "feature", "other_feature", "label"
    ).items():
        lines = []
        for (value,), points in grouped(cells, "value").items():
            heights = [row["effect"] for row in points]
            along = ", ".join(row["other_value"] or MISSING for row in points)
            lines.append(
                {"value": value or MISSING, "curve": Sparkline(heights)}
                | {"low": min(heights), "high": max(heights)}
            )
        about = "" if label is None else f" for '{label}'"
        title = f"Dependence{about} on '{other}' ({along}), at each value of '{feature}':"
        yield Table(lines, title)
