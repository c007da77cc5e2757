"""Stored ablations, and the evaluations that later ablations can reuse."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from trustsql.catalog.audit import now
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import TableName
from trustsql.results import Row

_ABLATION = (
    *("model", "label", "version", "source", "target", "evaluator", "metric", "higher_is_better"),
    *("full_mean", "training_rows", "holdout_rows", "shared_rows", "repeats", "control"),
    *("conf_level", "evaluations", "reused", "plan_id", "options", "notes", "warnings", "actor"),
    "created_at",
)
_EFFECT = (
    *("variant", "kind", "metric", "rows_removed", "rows_changed", "mean", "sd", "full_mean"),
    *("delta_vs_full", "delta_vs_full_low", "delta_vs_full_high", "p_vs_full"),
    *("delta_vs_control", "delta_vs_control_low", "delta_vs_control_high", "p_vs_control"),
    *("effect", "effect_low", "effect_high", "p_value", "standard_error", "p_adjusted"),
    *("verdict", "why"),
)
_SCORE = ("variant", "metric", "seed", "score", "control_score", "all_score")
_CHECK = ("check_name", "failing_rows", "left_out_because")
_CATCH = ("variant", "check_name", "rows_injected", "rows_caught")


@dataclass(frozen=True)
class Measurement:
    """One evaluation's metrics. `jackknife` has each again with each holdout group left out."""

    scores: dict[str, float]
    jackknife: dict[str, list[float]] | None = field(default=None, compare=False)


def read_evaluations(engine: Engine, keys: Collection[str]) -> dict[str, Measurement]:
    return {
        row["evaluation_id"]: Measurement(
            json.loads(row["scores"]), json.loads(row["jackknife"] or "null")
        )
        for row in engine.rows("catalog/ablations.saved_evaluations", keys=list(keys))
    }


def save_evaluation(engine: Engine, model: str, key: str, measured: Measurement) -> None:
    row = {
        "evaluation_id": key,
        "model": model,
        "scores": measured.scores,
        "jackknife": measured.jackknife,
        "saved_at": now(),
    }
    with engine.transaction():
        engine.insert("_ablation_evaluations", [row])


def save_ablation(
    engine: Engine,
    ablation: Row,
    *,
    effects: Sequence[Row],
    scores: Sequence[Row],
    checks: Sequence[Row],
    catches: Sequence[Row],
) -> int:
    """Store an ablation within the caller's transaction, and return its id."""
    ablation_id = int(engine.value("catalog/ablations.next_id"))
    for table, columns, rows in (
        ("_ablations", _ABLATION, [ablation]),
        ("_ablation_effects", _EFFECT, effects),
        ("_ablation_scores", _SCORE, scores),
        ("_ablation_checks", _CHECK, checks),
        ("_ablation_catches", _CATCH, catches),
    ):
        engine.insert(
            table,
            [{"ablation_id": ablation_id} | {name: row[name] for name in columns} for row in rows],
        )
    return ablation_id


def save_flags(
    engine: Engine,
    ablation_id: int,
    failures: Mapping[str, TableName],
    rows: TableName,
    columns: Sequence[str],
) -> None:
    """Store these columns of the training rows that fail each check."""
    for check, failing in failures.items():
        engine.run(
            "catalog/ablations.store_flags",
            ablation_id=ablation_id,
            check=check,
            failures=failing,
            rows=rows,
            columns=columns,
        )
