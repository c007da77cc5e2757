"""Plans an ablation, then runs, shows, exports or loads it."""

from contextlib import ExitStack
from pathlib import Path

from trustsql.analysis.ablation import exchange
from trustsql.analysis.ablation.checks import Checks
from trustsql.analysis.ablation.effects import FEWEST_REPEATS, Judge, Scores, choose_judge
from trustsql.analysis.ablation.evaluators import Evaluator, OwnEvaluator
from trustsql.analysis.ablation.options import Options
from trustsql.analysis.ablation.plan import FULL, Plan
from trustsql.analysis.ablation.reports import AblationResult, DeterminismResult, PlanResult
from trustsql.analysis.ablation.running import Runner, run, saved_results
from trustsql.analysis.ablation.storing import check_rows, sizes, store
from trustsql.analysis.ablation.subject import Subject, Workspace, open_subject
from trustsql.analysis.ablation.variants import add_variants
from trustsql.catalog import audit
from trustsql.errors import TrustError, counted
from trustsql.models.creation import require_model_name
from trustsql.results import Row
from trustsql.session import Session

Outcome = AblationResult | PlanResult | DeterminismResult


def run_ablation(session: Session, model: str, options: Options) -> Outcome:
    require_model_name(model)
    with ExitStack() as stack:
        space = Workspace(session.engine, stack)
        subject = open_subject(space, model, options)
        checks = Checks(space, subject, options.checks or {})
        evaluator = _evaluator(space, subject, model, options)
        holdout = subject.holdout
        identity = {
            "evaluator": evaluator and evaluator.identity,
            "version": str(options.evaluate_version),  # the command line gives only text
            "target": subject.target and subject.target.name,
            "holdout": holdout and space.fingerprint(holdout.table, holdout.columns),
        }
        ignores_seed = evaluator.ignores_seed if evaluator else bool(options.deterministic)
        plan = Plan(space, subject, checks, options, identity, ignores_seed=ignores_seed)
        if evaluator and options.check_determinism:
            return _check_determinism(model, plan, evaluator)
        if options.deterministic:
            plan.evaluation(FULL, plan.full_table, options.seed + 1)  # to test that claim
        add_variants(plan)
        if options.repeats < FEWEST_REPEATS:
            space.remarks.notes.append(f"A verdict needs {FEWEST_REPEATS} repeats or more.")
        if options.control == "none":
            space.remarks.notes.append(
                "With no control, a verdict does not show that these rows differ from any others."
            )
        if options.export is not None:
            return _export(session, model, plan, Path(options.export).expanduser())
        if options.load_results is not None:
            results = exchange.load_results(plan, options.load_results)
            return _finish(session, model, plan, results, None, reused=0)
        assert evaluator is not None
        results = saved_results(plan, [*filter(None, [options.metric]), *options.other_metrics])
        if options.plan:
            return _describe(model, plan, saved=len(results))
        reused = len(results)
        run(session, model, plan, evaluator, results, lambda scores: _judge(plan, scores))
        if reused and evaluator.is_own_code and options.evaluate_version is None:
            space.remarks.warnings.append(
                f"Reused {counted(reused, 'saved evaluation')}, as the evaluator's code is the"
                " same. If anything that it reads has changed, pass a new `evaluate_version`."
            )
        return _finish(session, model, plan, results, evaluator, reused=reused)


def _evaluator(
    space: Workspace, subject: Subject, model: str, options: Options
) -> Evaluator | None:
    if options.runs_elsewhere:
        return None
    if options.evaluate is not None:
        return OwnEvaluator(space.engine, model, options)
    from trustsql.analysis.ablation.retraining import Retrainer  # scikit-learn is slow to import

    return Retrainer(space, subject, options)


def _primary_metric(plan: Plan) -> str | None:
    target = plan.subject.target
    if target is None or plan.options.evaluate is not None:
        return None
    return "rmse" if target.kind == "number" else "f1_macro"


def _judge(plan: Plan, scores: Scores) -> Judge:
    return choose_judge(plan.options, scores, _primary_metric(plan))


def _finish(
    session: Session,
    model: str,
    plan: Plan,
    results: dict[str, Scores],
    evaluator: Evaluator | None,
    *,
    reused: int,
) -> AblationResult:
    options = plan.options
    on_full = [
        results[key] for key, each in plan.evaluations.items() if each.table is plan.full_table
    ]
    judge = _judge(plan, on_full[0])
    if options.deterministic and any(scores != on_full[0] for scores in on_full):
        raise TrustError(
            "`deterministic` says that the evaluator ignores its seed, but two seeds scored the"
            " full table differently. Leave it out; the finished evaluations are saved."
        )
    is_built_in = evaluator is not None and not evaluator.is_own_code
    metrics = list(dict.fromkeys([judge.metric, *(options.other_metrics or on_full[0])]))
    if is_built_in and not options.other_metrics:
        metrics = [judge.metric]
    for key, evaluation in plan.evaluations.items():
        for metric in set(metrics) - results[key].keys():
            raise TrustError(
                f"The evaluation of {evaluation} has no '{metric}'. An evaluator must give the"
                " same metrics each time; if it has changed, pass a new `evaluate_version`."
            )
    about = {"evaluator": evaluator.name if evaluator else "loaded results", "reused": reused}
    return store(session, model, plan, results, judge, metrics, about)


def _check_determinism(model: str, plan: Plan, evaluator: Evaluator) -> DeterminismResult:
    evaluation, runner = next(iter(plan.evaluations.values())), Runner(plan, evaluator)
    first, second = runner.evaluate(evaluation), runner.evaluate(evaluation)
    metric, remarks = _judge(plan, first).metric, plan.space.remarks
    if first != second:
        remarks.warnings.append(
            "The evaluator gave two answers for the same rows and seed, so no ablation with it can"
            " be repeated exactly. Pass the seed to everything in it that draws at random."
        )
    return DeterminismResult(
        **vars(remarks),
        model=model,
        metric=metric,
        seed=evaluation.seed,
        first=first[metric],
        second=second.get(metric, float("nan")),
        is_deterministic=first == second,
    )


def _export(session: Session, model: str, plan: Plan, folder: Path) -> PlanResult:
    subject, options = plan.subject, plan.options
    about: Row = {"model": model, "target": subject.target and subject.target.name}
    if subject.target and options.evaluate is None:
        from trustsql.analysis.ablation.retraining import chosen_features

        about["features"] = [each.name for each in chosen_features(plan.space, subject, options)]
    metric = options.metric or _primary_metric(plan) or "score"
    with session.engine.transaction():  # a database that cannot take the audit row gets no export
        audit.record(session, "ml.ablate.export", model, path=folder, plan_id=plan.plan_id)
        exchange.export(plan, folder, about, metric)
    return _describe(model, plan, saved=0, path=str(folder))


def _describe(model: str, plan: Plan, *, saved: int, path: str | None = None) -> PlanResult:
    """Each variant's count leaves out the evaluations that it shares with one above it."""
    seen = {key for key, each in plan.evaluations.items() if each.variant == FULL}
    variants = [{"variant": FULL, "rows_removed": 0, "rows_changed": 0, "evaluations": len(seen)}]
    for each in plan.variants.values():
        arms = filter(None, (each.arm, each.control, each.tested))
        keys = {key for arm in arms for terms in arm for key in terms} - seen
        seen |= keys
        rows = {"rows_removed": each.rows_removed, "rows_changed": each.rows_changed}
        variants.append({"variant": each.name, **rows, "evaluations": len(keys)})
    return PlanResult(
        **vars(plan.space.remarks),
        **sizes(plan),
        model=model,
        plan_id=plan.plan_id,
        saved=saved,
        variants=variants,
        checks=check_rows(plan),
        path=path,
    )
