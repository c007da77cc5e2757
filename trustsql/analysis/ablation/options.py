"""The options of an ablation. They are the same in Python, in a spec file and in `CALL`."""

# ruff: noqa: RUF009 (`_option` makes a dataclass field)

import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from trustsql.errors import UsageError, listed, suggestion
from trustsql.sources.opening import Source

MOST_REPEATS = 1_000
_CHOICES = {
    "control": ("size_matched", "stratified", "none"),
    "adjust": ("holm", "bonferroni", "none"),
}
_MODES = ("plan", "check_determinism", "export", "load_results")
_LEARNERS = ("evaluate", "estimator", "algorithm")


def _option(about: str, default: Any = None) -> Any:
    if default:
        about += f" By default, {default}."
    return field(default=default, metadata={"about": about})


@dataclass(frozen=True, kw_only=True)
class Options:
    label: str | None = _option("Your own name for this ablation, stored with its results.")
    source: Source | None = _option("The training table. By default, the model's.")
    holdout: float | Source | None = _option(
        "The rows to measure on, or a share of the source. By default, the model's, else 0.2."
    )
    target: str | None = _option("The column to predict. By default, the model's.")
    checks: Mapping[str, Any] | None = _option("Each check's name, and what good rows satisfy.")
    variants: Mapping[str, Any] | Sequence[Any] | None = _option(
        "What to remove or change. By default drop_each and, for several checks, drop_all."
    )
    repeats: int = _option("How often each version of the table is evaluated.", 5)
    seed: int = _option("Repeat r uses this seed plus r. By default, 0.", 0)
    version: int | None = _option("The version that gives the defaults; else the production one.")
    keys: Sequence[str] | None = _option("The columns that identify a case.")
    features: Sequence[str] | None = _option("The columns to learn from. By default, the model's.")
    exclude: Sequence[str] = _option("Columns not to learn from.", ())
    task: str | None = _option("classification or regression. By default, judged from the target.")
    algorithm: str | None = _option("linear, boosted or forest, in place of the model's recipe.")
    estimator: Any = _option("A scikit-learn estimator to retrain, as module:name.")
    parameters: Mapping[str, Any] | None = _option("scikit-learn parameters for what is retrained.")
    evaluate: str | Callable[..., Any] | None = _option(
        "Your own evaluate(train, seed, variant), as module:name or file.py:name."
    )
    evaluate_version: str | int | float | None = _option(
        "Change it whenever the evaluator changes, so that saved results are not reused."
    )
    deterministic: bool | None = _option(
        "The evaluator ignores its seed, so a fixed version is trained only once."
    )
    metric: str | None = _option("The metric that decides. By default, the primary one.")
    other_metrics: Sequence[str] = _option("More of the built-in metrics to report.", ())
    higher_is_better: bool | None = _option(
        "Which direction is better. Needed for a metric of your own."
    )
    control: str = _option("size_matched, stratified or none.", "size_matched")
    stratify: Sequence[str] = _option("Match the controls within the values of these columns.", ())
    conf_level: float = _option("The level of the intervals and verdicts.", 0.95)
    adjust: str = _option("holm, bonferroni or none.", "holm")
    min_effect: float = _option("A smaller effect, in the metric's units, is inconclusive.", 0.0)
    max_removed: float = _option("Warn of a variant that removes more than this share.", 0.5)
    max_evaluations: int = _option("Refuse a plan with more evaluations.", 10_000)
    jobs: int | None = _option("Evaluations at once. By default one per core; with evaluate, 1.")
    plan: bool = _option("Only show the variants and count the evaluations.", False)
    check_determinism: bool = _option("Only evaluate the full table twice with one seed.", False)
    export: str | os.PathLike[str] | None = _option(
        "Only write the versions to this new folder, as Parquet, to train elsewhere."
    )
    load_results: Source | None = _option("Take the metrics of an export from this file or table.")

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in choices:
                raise UsageError(f"`{name}` cannot be '{value}'. {suggestion(value, choices)}")
        for names in (_MODES, _LEARNERS):
            if len(given := [name for name in names if self._has(name)]) > 1:
                raise UsageError(f"{listed(given)} cannot be used together. Give one of them.")
        if self.control != "size_matched" and bool(self.stratify) == (self.control == "none"):
            raise UsageError("A stratified control needs `stratify`, and `stratify` a control.")
        for name, is_valid, wanted in (
            ("repeats", 1 <= self.repeats <= MOST_REPEATS, f"from 1 to {MOST_REPEATS:,}"),
            ("seed", 0 <= self.seed < 2**32 - MOST_REPEATS, "0 or more, and fit in 32 bits"),
            ("conf_level", 0 < self.conf_level < 1, "between 0 and 1"),
            ("max_removed", 0 <= self.max_removed <= 1, "from 0 to 1"),
            ("min_effect", 0 <= self.min_effect < math.inf, "0 or more"),
            ("label", self.label is None or self.label.strip(), "some text"),
            ("jobs", self.jobs is None or self.jobs >= 1, "1 or more"),
        ):
            if not is_valid:
                raise UsageError(f"`{name}` must be {wanted}, not {getattr(self, name)!r}.")

    def _has(self, name: str) -> bool:
        return (value := getattr(self, name)) is not None and value is not False

    @property
    def seeds(self) -> range:
        return range(self.seed, self.seed + self.repeats)

    @property
    def runs_elsewhere(self) -> bool:
        return self._has("export") or self._has("load_results")


OPTION_FIELDS = {each.name: each for each in fields(Options)}
