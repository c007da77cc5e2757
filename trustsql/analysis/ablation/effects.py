"""From the scores of a plan's evaluations to each variant's effect and verdict."""

from collections.abc import Mapping
from functools import reduce

import numpy as np

from trustsql.analysis.ablation.deciding_metric import DecidingMetric
from trustsql.analysis.ablation.plan import FULL, Arm, Plan, Variant
from trustsql.analysis.ablation.statistics import (
    Difference,
    Sample,
    adjusted,
    against_base,
    against_control,
    outlier_inflation,
    paired,
)
from trustsql.catalog.ablations import Measurement
from trustsql.coded_rows import Array, Floats
from trustsql.results import Row

FEWEST_REPEATS = 3


class Effects:
    """One metric's effects. Only the deciding metric has verdicts.

    `outcomes` is the training rows' target, where the built-in evaluator fits a regression.
    """

    def __init__(
        self,
        plan: Plan,
        results: Mapping[str, Measurement],
        metric: str,
        deciding: DecidingMetric,
        outcomes: Floats | None,
    ) -> None:
        self._plan, self._results, self._metric, self._outcomes = plan, results, metric, outcomes
        self._deciding = deciding if metric == deciding.name else None
        self.full = self._sample(plan.full)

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
            # An effect that could not be tested is not evidence that the check adds nothing.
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
        return sum(
            weight * self._results[key].scores[self._metric] for key, weight in terms.items()
        )

    def _sample(self, arm: Arm) -> Sample:
        scores, left_out = np.array([self._score(terms) for terms in arm]), []
        for key, weight in (term for terms in arm for term in terms.items()):
            if (jackknife := self._results[key].jackknife) is None:
                return Sample(scores)
            # A metric can be undefined without a group, such as the AUC without its one event.
            left_out.append(weight * np.array(jackknife.get(self._metric, [np.nan])))
        return Sample(scores, np.asarray(sum(left_out)) / len(arm))

    def _inflation(self, control: Arm, base: Arm) -> float:
        if self._outcomes is None:
            return 1.0
        plan = self._plan

        def kept(terms: Mapping[str, float]) -> Array:
            """The rows that every one of these evaluations trains on."""
            tables = (plan.evaluations[key].table for key in terms)
            return reduce(np.logical_and, (table.kept(plan.dataset.row_count) for table in tables))

        candidates = kept(base[0])
        times_drawn = np.sum([~kept(terms)[candidates] for terms in control], axis=0)
        return outlier_inflation(self._outcomes[candidates], times_drawn)

    def _compare(self, variant: Variant) -> tuple[Row, Difference, float]:
        """The effect's row, the difference that the verdict is about, and the gain on the base."""
        level, own = self._plan.options.conf_level, self._sample(variant.arm)
        base_arm = variant.base or self._plan.full
        tested, base = self._sample(variant.tested or variant.arm), self._sample(base_arm)
        vs_full, vs_control = paired(own, self.full, level), None
        if variant.control is None:
            judged = paired(tested, base, level)
        else:
            control = self._sample(variant.control)
            inflation = self._inflation(variant.control, base_arm)
            if variant.is_compared_with_control:
                judged = vs_control = against_control(tested, control, base, level, inflation)
            else:
                judged = vs_full = against_base(tested, control, base, level, inflation)
        row = {
            "variant": variant.name,
            "kind": variant.kind,
            "metric": self._metric,
            "rows_removed": variant.rows_removed,
            "rows_changed": variant.rows_changed,
            "mean": float(own.scores.mean()),
            "sd": float(own.scores.std(ddof=1)) if len(own.scores) > 1 else None,
            "full_mean": float(self.full.scores.mean()),
            **_columns("delta_vs_full", "p_vs_full", vs_full),
            **_columns("delta_vs_control", "p_vs_control", vs_control),
            **_columns("effect", "p_value", judged),
            "standard_error": judged.error,
        }
        return row, judged, float((tested.scores - base.scores).mean())

    def _verdict(
        self, judged: Difference, gain: float, p: float | None
    ) -> tuple[str | None, str | None]:
        options = self._plan.options
        if self._deciding is None:
            return None, None
        better = 1 if self._deciding.higher_is_better else -1
        if options.repeats < FEWEST_REPEATS:
            return "inconclusive", f"fewer than {FEWEST_REPEATS} repeats"
        if self.full.jackknife is not None and np.isnan(self.full.jackknife).any():
            return "inconclusive", "the holdout is too small to measure its noise"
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
