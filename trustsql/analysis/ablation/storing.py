"""Stores a finished ablation, with its audit row."""

from collections import Counter
from collections.abc import Mapping

from trustsql.analysis.ablation.effects import Effects, Judge, Scores
from trustsql.analysis.ablation.plan import Plan
from trustsql.analysis.ablation.reports import AblationResult
from trustsql.catalog import audit
from trustsql.results import Row
from trustsql.session import Session


def sizes(plan: Plan) -> Row:
    subject = plan.subject
    return {
        "training_rows": subject.row_count,
        "holdout_rows": subject.holdout and plan.space.engine.count(subject.holdout.table),
        "shared_rows": subject.shared_rows,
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
    results: Mapping[str, Scores],
    judge: Judge,
    metrics: list[str],
    about: Row,
) -> AblationResult:
    """`about` has the evaluator's name, and how many evaluations were reused."""
    engine, options, subject = session.engine, plan.options, plan.subject
    measured = [Effects(plan, results, metric, judge) for metric in metrics]
    effects = [row for each in measured for row in each.rows()]
    checks = check_rows(plan)
    catches = [{"variant": v.name} | row for v in plan.variants.values() for row in v.catches]
    facts: Row = sizes(plan) | {
        "metric": judge.metric,
        "higher_is_better": judge.higher_is_better,
        "full_mean": float(measured[metrics.index(judge.metric)].full.mean()),
        "repeats": options.repeats,
        "conf_level": options.conf_level,
        "control": "stratified" if options.stratify else options.control,
        "reused": about["reused"],
    }
    asked = ("checks", "variants", "stratify", "seed", "adjust", "min_effect", "evaluate_version")
    remarks: Row = {"notes": plan.space.remarks.notes, "warnings": plan.space.remarks.warnings}
    header = {
        "model": model,
        "version": subject.version and subject.version.version,
        "source": subject.rows.description,
        "target": subject.target and subject.target.name,
        "evaluator": about["evaluator"],
        "plan_id": plan.plan_id,
        "options": {name: getattr(options, name) for name in asked},
        "actor": session.actor,
        "created_at": audit.now(),
    }
    with engine.transaction():
        identity: Row = {"ablation_id": engine.value("analysis/ablation/results.next_id")}
        for table, rows in {
            "_ablations": [header | facts | remarks],
            "_ablation_effects": effects,
            "_ablation_scores": [row for each in measured for row in each.repeats()],
            "_ablation_checks": checks,
            "_ablation_catches": catches,
        }.items():
            engine.insert(table, [identity | row for row in rows])
        for name, failures in plan.checks.failures().items():
            engine.run(
                "analysis/ablation/results.store_flags",
                **identity,
                check=name,
                failures=failures,
                rows=subject.rows.table,
                columns=subject.keys or list(subject.rows.columns),
            )
        verdicts = Counter(row["verdict"] for row in effects if row["verdict"])
        audit.record(session, "ml.ablate", model, **identity, **facts, verdicts=dict(verdicts))
    return AblationResult(
        model=model,
        **identity,
        **facts,
        **remarks,
        effects=[{"model": model} | identity | row for row in effects],
        checks=checks,
        catches=catches,
    )
