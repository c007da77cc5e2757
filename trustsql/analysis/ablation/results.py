"""What `ablate` returns, and how it reads in a terminal."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from trustsql.errors import counted
from trustsql.results import Result, Row, Table

_BAR_WIDTH = 17


@dataclass(kw_only=True)
class AblationResult(Result):
    """`effects` are this ablation's rows of trust.ablation_effects."""

    model: str
    ablation_id: int
    label: str | None
    metric: str
    higher_is_better: bool
    full_mean: float
    training_rows: int
    holdout_rows: int | None
    shared_rows: int | None
    repeats: int
    conf_level: float
    control: str
    evaluations: int
    reused: int
    effects: list[Row]
    checks: list[Row]
    catches: list[Row]

    def rows(self) -> list[Row]:
        return self.effects

    def summary(self) -> Iterator[str | Table]:
        held = f" and {self.holdout_rows:,} in the holdout" if self.holdout_rows else ""
        better = "higher" if self.higher_is_better else "lower"
        label = f" ({self.label})" if self.label else ""
        yield (
            f"Ablation {self.ablation_id}{label} of '{self.model}':"
            f" {counted(self.training_rows, 'training row')}{held},"
            f" {counted(self.repeats, 'repeat')}, {counted(self.evaluations, 'evaluation')}"
            + (f" ({self.reused:,} reused)." if self.reused else ".")
        )
        yield f"On the full table, {self.metric} is {self.full_mean:,.6g}; {better} is better."
        deciding = [row for row in self.effects if row["metric"] == self.metric]
        for has_control in (True, False):
            if rows := [r for r in deciding if (r["delta_vs_control"] is not None) == has_control]:
                yield self._table(rows, has_control=has_control)
        if any(row["kind"] == "drop_all_but_each" for row in deciding):
            yield "The effect of 'drop_all_but' is what dropping that check's failures adds."
        for row in deciding:
            if row["why"] not in {None, "within chance"}:
                yield f"'{row['variant']}' is {row['verdict']}: {row['why']}."
        if self.catches:
            yield Table(self._caught(), "Which checks catch the injected rows:")

    def _table(self, rows: Sequence[Row], *, has_control: bool) -> Table:
        against = "removing as many rows at random" if has_control else "the full table"
        shown = [
            {"variant": row["variant"], "rows": row["rows_removed"] or row["rows_changed"]}
            | ({"vs full": row["delta_vs_full"]} if has_control else {})
            | {"effect": row["effect"], f"{self.conf_level * 100:g}% interval": bar}
            | {"p adj.": row["p_adjusted"], "verdict": row["verdict"]}
            for row, bar in zip(rows, interval_bars(rows), strict=True)
        ]
        return Table(shown, f"Effects on {self.metric}, against {against}:")

    def _caught(self) -> list[Row]:
        found: dict[str, list[str]] = {row["variant"]: [] for row in self.catches}
        for row in self.catches:
            if row["rows_caught"]:
                share = row["rows_caught"] / row["rows_injected"]
                found[row["variant"]].append(f"{row['check_name']} ({share:.1%})")
        return [
            {"variant": variant, "caught by": ", ".join(checks) or "no check"}
            for variant, checks in found.items()
        ]


def interval_bars(rows: Sequence[Row]) -> list[str]:
    """Each effect as a dot on its interval, on one scale, with a line at zero."""
    spans = [
        [
            row["effect"] if row[name] is None else row[name]
            for name in ("effect_low", "effect_high")
        ]
        for row in rows
    ]
    ends = [0.0, *(end for span in spans for end in span)]
    least, reach = min(ends), (max(ends) - min(ends)) or 1.0

    def cell(value: float) -> int:
        return round(float((value - least) / reach) * (_BAR_WIDTH - 1))

    bars = []
    for row, (low, high) in zip(rows, spans, strict=True):
        cells = ["─" if cell(low) <= at <= cell(high) else "·" for at in range(_BAR_WIDTH)]
        cells[cell(0.0)] = "┼" if low < 0 < high else "│"
        cells[cell(row["effect"])] = "●"
        bars.append("".join(cells))
    return bars


@dataclass(kw_only=True)
class PlanResult(Result):
    """`saved` of the `evaluations` are already made. `path` is the folder of an export."""

    model: str
    plan_id: str
    training_rows: int
    holdout_rows: int | None
    shared_rows: int | None
    evaluations: int
    saved: int
    variants: list[Row]
    checks: list[Row]
    path: str | None = None

    def rows(self) -> list[Row]:
        totals = {"total_evaluations": self.evaluations, "saved": self.saved, "path": self.path}
        return [row | totals for row in self.variants]

    def summary(self) -> Iterator[str | Table]:
        yield Table(self.variants, f"The plan for {counted(self.training_rows, 'training row')}:")
        needed = counted(self.evaluations, "evaluation")
        if self.path is None:
            yield f"It needs {needed}, of which {self.saved:,} are saved. Nothing was trained."
        else:
            yield (
                f"Wrote the versions for {needed} to '{self.path}'. Fill in the last column of its"
                " results.csv, then make the same call with `load_results` in place of `export`."
            )


@dataclass(kw_only=True)
class DeterminismResult(Result):
    model: str
    metric: str
    seed: int
    first: float
    second: float
    is_deterministic: bool

    def summary(self) -> Iterator[str | Table]:
        yield (
            f"With seed {self.seed}, the full table's {self.metric} was {self.first!r}, then"
            f" {self.second!r}." + " The evaluator is repeatable." * self.is_deterministic
        )
