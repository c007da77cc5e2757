"""Stores a finished ablation, with its audit row."""

from collections import Counter

from trustsql.analysis.ablation.deciding_metric import DecidingMetric
from trustsql.analysis.ablation.effects import Effects
from trustsql.analysis.ablation.plan import Plan
from trustsql.analysis.ablation.results import AblationResult
from trustsql.catalog import audit
from trustsql.catalog.ablations import save_ablation, save_flags
from trustsql.results import Row
from trustsql.session import Session


def sizes(plan: Plan) -> Row:
    dataset = plan.dataset
    return {
        "training_rows": dataset.row_count,
        "holdout_rows": dataset.holdout and plan.space.engine.count(dataset.holdout.table),
        "shared_rows": dataset.shared_rows,
        "evaluations": len(plan.evaluations),
    }


def check_rows(plan: Plan) -> list[Row]:
    return [
        {"check_name": name, "failing_rows": check.failing_rows, "left_out_because": check.note}
        for name, check in plan.checks.all.items()
    ]


def store(
    session: Session,
    model: str,
    plan: Plan,
    measured: list[Effects],
    deciding: DecidingMetric,
    *,
    evaluator: str,
    reused: int,
) -> AblationResult:
    """`measured` has the effects on each metric, the deciding one first."""
    engine, options, dataset = session.engine, plan.options, plan.dataset
    effects = [row for each in measured for row in each.rows()]
    checks = check_rows(plan)
    catches = [{"variant": v.name} | row for v in plan.variants.values() for row in v.catches]
    facts: Row = sizes(plan) | {
        "label": options.label,
        "metric": deciding.name,
        "higher_is_better": deciding.higher_is_better,
        "full_mean": float(measured[0].full.scores.mean()),
        "repeats": options.repeats,
        "conf_level": options.conf_level,
        "control": "stratified" if options.stratify else options.control,
        "reused": reused,
    }
    asked = ("checks", "variants", "stratify", "seed", "adjust", "min_effect", "evaluate_version")
    messages: Row = {"notes": plan.space.messages.notes, "warnings": plan.space.messages.warnings}
    header = {
        "model": model,
        "version": dataset.version and dataset.version.version,
        "source": dataset.rows.description,
        "target": dataset.target and dataset.target.name,
        "evaluator": evaluator,
        "plan_id": plan.plan_id,
        "options": {name: getattr(options, name) for name in asked},
        "actor": session.actor,
        "created_at": audit.now(),
    }
    with engine.transaction():
        ablation_id = save_ablation(
            engine,
            header | facts | messages,
            effects=effects,
            scores=[row for each in measured for row in each.repeats()],
            checks=checks,
            catches=catches,
        )
        columns = dataset.keys or list(dataset.rows.columns)
        save_flags(engine, ablation_id, plan.checks.failures(), dataset.rows.table, columns)
        identity: Row = {"ablation_id": ablation_id}
        verdicts = Counter(row["verdict"] for row in effects if row["verdict"])
        audit.record(session, "ml.ablate", model, **identity, **facts, verdicts=dict(verdicts))
    return AblationResult(
        model=model,
        **identity,
        **facts,
        **messages,
        effects=[{"model": model} | identity | row for row in effects],
        checks=checks,
        catches=catches,
    )
