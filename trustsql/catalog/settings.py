"""Limits and alert levels, for the warehouse or for one model."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from datetime import timedelta
from typing import Any

from trustsql.engines.engine import Engine


def _setting(default: Any, about: str, least: float = 0, most: float = 10**15) -> Any:
    return field(default=default, metadata={"about": about, "least": least, "most": most})


@dataclass(frozen=True)
class Settings:
    drift_moderate: float = _setting(0.1, "The PSI from which a feature is moderate.")
    drift_shifted: float = _setting(0.25, "The PSI above which a feature is shifted.")
    drift_impact: float = _setting(
        0.1, "The impact from which a shifted feature calls for action, and is not only watched."
    )
    drift_ignore: Sequence[str] = _setting((), "Features whose drift is shown but sets no status.")
    drift_bins: int = _setting(
        10, "How many quantile bins a number gets, in versions made from now on.", least=2, most=50
    )
    drift_output_rows: int = _setting(10_000, "About how many rows `drift` predicts.", least=100)
    max_slices: int = _setting(1_000, "The most periods and segments in one measurement.", least=1)
    decay_limit: float = _setting(0.1, "The share by which a run may be worse than its baseline.")
    fairness_ratio: float = _setting(
        0.8, "The selection ratio below which a group is for review.", most=1
    )
    fresh_for: timedelta | str | int | None = _setting(  # noqa: RUF009
        None,
        "How long evidence stays fresh. By default, three of a stream's usual gaps between runs.",
    )
    sweep_days: int = _setting(
        30, "For how many days a run is measured once it has matured.", least=1, most=36_500
    )
    sweep_runs: int = _setting(20, "The most runs that one `sweep` measures.", least=1)
    reasons_ceiling: int = _setting(50_000_000, "The most rows that `score` gives reasons for.")
    explain_rows: int = _setting(1_000, "The most rows that `explain` takes.", least=1)
    sampled_shap_rows: int = _setting(20_000, "The most rows that get SHAP values by sampling.")
    train_rows: int = _setting(500_000, "The most rows that a model is fitted on.", least=100)
    copy_rows: int | None = _setting(
        None, "If set, a larger run's rows stay only in its output until that is replaced."
    )
    retention_days: int | None = _setting(
        None, "If set, `sweep` prunes the kept rows of older runs.", least=1, most=36_500
    )
    min_group_rows: int = _setting(
        10, "The fewest rows of a group or slice whose figures may leave the database.", least=1
    )
    assistant_models: Sequence[str] = _setting((), "The language models that may be asked.")
    assistant_tokens: int = _setting(50_000, "The most tokens that the assistant uses in a day.")
    assistant_seconds: int = _setting(30, "The longest wait for the assistant.", least=1, most=600)

    def copies(self, row_count: int) -> bool:
        """Whether a run of this size is copied as soon as it is scored."""
        return self.copy_rows is None or row_count <= self.copy_rows


SETTING_FIELDS = {each.name: each for each in fields(Settings)}


def read_settings(engine: Engine, model: str | None) -> Settings:
    """A model's own settings win over the warehouse's, and those over the defaults."""
    stored = engine.select("_settings")
    return Settings(
        **{
            row["setting"]: json.loads(row["value"])
            for scope in (None, model)
            for row in stored
            if row["model"] == scope and row["setting"] in SETTING_FIELDS
        }
    )


def save_setting(engine: Engine, model: str | None, name: str, value: Any) -> None:
    """Store a setting for a model or for the warehouse. None puts it back to its default."""
    scope = {"model": model, "setting": name}
    engine.delete("_settings", scope)
    if value is not None:
        engine.insert("_settings", [scope | {"value": json.dumps(value)}])


def stored_settings(settings: Settings) -> dict[str, Any]:
    """The settings as a run records them, each under the name that `configure` takes."""
    return {name: getattr(settings, name) for name in SETTING_FIELDS}
