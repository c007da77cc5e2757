"""From the scores of a plan's evaluations to each variant's effect and verdict."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from trustsql.analysis.ablation.options import Options
from trustsql.analysis.ablation.plan import FULL, Arm, Plan, Variant
from trustsql.analysis.ablation.statistics import (
    Difference,
    adjusted,
    against_base,
    against_control,
    paired,
)
from trustsql.coded_rows import Floats
from trustsql.errors import TrustError, listed, suggestion
from trustsql.results import Row

FEWEST_REPEATS = 3
_NAMED_AS_ERROR = re.compile(
    r"(^|[\W_])(rms?l?e|ms?l?e|mae|s?mape|ece|brier|(log)?loss|error|deviance)($|[\W_])"
)

Scores = dict[str, float]  # one evaluation's metrics


@dataclass(frozen=True)
class Judge:
    """The metric that decides, and which way is better."""

    metric: str
    higher_is_better: bool


def choose_judge(options: Options, scores: Scores, primary: str | None) -> Judge:
    metric = options.metric or (primary if primary in scores else None)
    if metric is None and len(scores) > 1:
        raise TrustError(f"The evaluator gives {listed(scores)}. Say which decides with `metric`.")
    metric = metric or next(iter(scores))
    for name in (metric, *options.other_metrics):
        if name not in scores:
            raise TrustError(f"The evaluator gives no metric '{name}'. {suggestion(name, scores)}")
    if options.higher_is_better is not None:
        return Judge(metric, options.higher_is_better)
    if metric == "bias":
        raise TrustError("A bias is best at zero, so it cannot decide. Choose another `metric`.")
    name = metric.lower()
    return Judge(metric, name.startswith("neg") or not _NAMED_AS_ERROR.search(name))


class Effects:
    """One metric's effects. Only the one that decides has verdicts."""

    def __init__(self, plan: Plan, results: Mapping[str, Scores], metric: str, judge: Judge):
        self._plan, self._results, self._metric = plan, results, metric
        self._judge = judge if metric == judge.metric else None
        self.full = self._scores(plan.full)

    def rows(self) -> list[Row]:
        variants = list(self._plan.variants.values())
        compared = [self._compare(variant) for variant in variants]
        p_values = adjusted([judged.p for _, judged, _ in compared], self._plan.options.adjust)
        rows = {}
        for variant, (row, judged, gain), p in zip(variants, compared, p_values, strict=True):
            verdict, why = self._verdict(judged, gain, p)
            rows[variant.name] = row | {"p_adjusted": p, "verdict": verdict, "why": why}
        for variant in variants:
            row = rows[variant.name]
            helps_alone = variant.alone in rows and rows[variant.alone]["verdict"] == "helps"
            # Rows that change the score, with no variance to judge them by, are not shown idle.
            is_judged = row["p_adjusted"] is not None or row["effect"] == 0
            if helps_alone and row["verdict"] == "inconclusive" and is_judged:
                row |= {"verdict": "redundant", "why": "helps alone, but adds nothing clear"}
        return list(rows.values())

    def repeats(self) -> list[Row]:
        """The scores behind each effect."""
        arms = {FULL: (self._plan.full, None, None)} | {
            name: (each.arm, each.control, each.tested)
            for name, each in self._plan.variants.items()
        }
        return [
            {"variant": name, "metric": self._metric, "seed": seed}
            | {
                column: self._score(arm[at]) if arm else None
                for column, arm in zip(("score", "control_score", "all_score"), three, strict=True)
            }
            for name, three in arms.items()
            for at, seed in enumerate(self._plan.options.seeds)
        ]

    def _score(self, terms: Mapping[str, float]) -> float:
        return sum(weight * self._results[key][self._metric] for key, weight in terms.items())

    def _scores(self, arm: Arm) -> Floats:
        return np.array([self._score(terms) for terms in arm])

    def _compare(self, variant: Variant) -> tuple[Row, Difference, float]:
        """The effect's row, the difference that is judged, and the gain on the base."""
        level, own = self._plan.options.conf_level, self._scores(variant.arm)
        tested = self._scores(variant.tested or variant.arm)
        base = self._scores(variant.base or self._plan.full)
        vs_full, vs_control = paired(own, self.full, level), None
        if variant.control is None:
            judged = paired(tested, base, level)
        elif variant.control_use == "yardstick":
            judged = vs_full = against_base(tested, self._scores(variant.control), base, level)
        else:
            judged = vs_control = against_control(
                tested, self._scores(variant.control), base, level
            )
        row = {
            "variant": variant.name,
            "kind": variant.kind,
            "metric": self._metric,
            "rows_removed": variant.rows_removed,
            "rows_changed": variant.rows_changed,
            "mean": float(own.mean()),
            "sd": float(own.std(ddof=1)) if len(own) > 1 else None,
            "full_mean": float(self.full.mean()),
            **_columns("delta_vs_full", "p_vs_full", vs_full),
            **_columns("delta_vs_control", "p_vs_control", vs_control),
            **_columns("effect", "p_value", judged),
            "standard_error": judged.error,
        }
        return row, judged, float((tested - base).mean())

    def _verdict(
        self, judged: Difference, gain: float, p: float | None
    ) -> tuple[str | None, str | None]:
        options = self._plan.options
        if self._judge is None:
            return None, None
        better = 1 if self._judge.higher_is_better else -1
        if options.repeats < FEWEST_REPEATS:
            return "inconclusive", f"fewer than {FEWEST_REPEATS} repeats"
        if p is None:
            return "inconclusive", "no variance to judge by" if judged.delta else "no difference"
        if p >= 1 - options.conf_level:
            return "inconclusive", "within chance"
        if abs(judged.delta) < options.min_effect:
            return "inconclusive", "smaller than min_effect"
        if better * judged.delta < 0:
            return "hurts", None
        if better * gain < 0:
            return "inconclusive", "beats the control, but not keeping the rows"
        return "helps", None


def _columns(name: str, p_name: str, difference: Difference | None) -> Row:
    fields = {name: "delta", f"{name}_low": "low", f"{name}_high": "high", p_name: "p"}
    return {column: getattr(difference, field, None) for column, field in fields.items()}
