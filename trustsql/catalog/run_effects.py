"""What the effects of each scoring run mean: their method, units and direction."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from trustsql.engines.engine import Engine


@dataclass(frozen=True)
class EffectScale:
    """Two runs' effects can be compared only if their scales are equal."""

    method: str
    units: str
    toward: str | None  # None: about each row's own answer
    shap_definition: str | None = field(default=None, compare=False)

    def __str__(self) -> str:
        toward = "" if self.toward is None else f", toward '{self.toward}'"
        return f"by the method '{self.method}', in units of {self.units}{toward}"


def save_effect_scale(engine: Engine, run_id: int, scale: EffectScale) -> None:
    row = {"units": scale.units, "toward": scale.toward, "shap_definition": scale.shap_definition}
    engine.insert("_run_effects", [{"run_id": run_id} | row])


def read_effect_scales(engine: Engine, run_ids: Sequence[int]) -> list[EffectScale]:
    """The different scales among these runs, the latest last."""
    found = engine.rows("catalog/reason_counts.scales", run_ids=run_ids) if run_ids else []
    return [EffectScale(row["method"], row["units"], row["toward"]) for row in found]


def rows_by_answer(engine: Engine, run_id: int) -> dict[str, int]:
    """How many rows of a run with reasons were given each label."""
    found = engine.rows("catalog/reason_counts.answers", run_id=run_id)
    return {row["prediction"]: row["row_count"] for row in found}
