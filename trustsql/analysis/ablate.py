"""Plans an ablation, then runs, shows, exports or loads it."""

from contextlib import ExitStack
from pathlib import Path

from trustsql.analysis.ablation import exchange
from trustsql.analysis.ablation.checks import Checks
from trustsql.analysis.ablation.dataset import Dataset, Workspace, open_dataset
from trustsql.analysis.ablation.deciding_metric import DecidingMetric, choose_metric, with_direction
from trustsql.analysis.ablation.effects import FEWEST_REPEATS, Effects
from trustsql.analysis.ablation.evaluators import Evaluator, OwnEvaluator
from trustsql.analysis.ablation.options import Options
from trustsql.analysis.ablation.plan import FULL, Plan
from trustsql.analysis.ablation.results import AblationResult, DeterminismResult, PlanResult
from trustsql.analysis.ablation.running import Runner, run, saved_results
from trustsql.analysis.ablation.storing import check_rows, sizes, store
from trustsql.analysis.ablation.variants import add_variants
from trustsql.catalog import audit
from trustsql.catalog.ablations import Measurement
from trustsql.errors import TrustError, counted
from trustsql.models.creation import require_model_name
from trustsql.results import Row
from trustsql.session import Session

Outcome = AblationResult | PlanResult | DeterminismResult


def run_ablation(session: Session, model: str, options: Options) -> Outcome:
    require_model_name(model)
    with ExitStack() as stack:
        space = Workspace(session.engine, stack)
        dataset = open_dataset(space, model, options)
        checks = Checks(space, dataset, options.checks or {})
        evaluator = _evaluator(space, dataset, model, options)
        holdout = dataset.holdout
        identity = {
            "evaluator": evaluator and evaluator.identity,
            "version": str(options.evaluate_version),  # the command line gives only text
            "target": dataset.target and dataset.target.name,
            "holdout": holdout and space.fingerprint(holdout.table, holdout.columns),
        }
        ignores_seed = evaluator.ignores_seed if evaluator else bool(options.deterministic)
        plan = Plan(space, dataset, checks, options, identity, ignores_seed=ignores_seed)
        if evaluator and options.check_determinism:
            return _check_determinism(model, plan, evaluator)
        if options.deterministic:
            plan.evaluation(FULL, plan.full_table, options.seed + 1)  # to test that claim
        add_variants(plan)
        if options.repeats < FEWEST_REPEATS:
            space.messages.notes.append(f"A verdict needs {FEWEST_REPEATS} repeats or more.")
        if options.control == "none":
            space.messages.notes.append(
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
        if options.metric and evaluator.is_own_code:
            with_direction(options, options.metric)  # to ask before anything is trained
        reused = len(results)
        run(session, model, plan, evaluator, results, lambda measured: _deciding(plan, measured))
        if reused and evaluator.is_own_code and options.evaluate_version is None:
            space.messages.warnings.append(
                f"Reused {counted(reused, 'saved evaluation')}, as the evaluator's code is the"
                " same. If anything that it reads has changed, pass a new `evaluate_version`."
            )
        return _finish(session, model, plan, results, evaluator, reused=reused)


def _evaluator(
    space: Workspace, dataset: Dataset, model: str, options: Options
) -> Evaluator | None:
    if options.runs_elsewhere:
        return None
    if options.evaluate is not None:
        return OwnEvaluator(space.engine, model, options)
    from trustsql.analysis.ablation.retraining import Retrainer  # scikit-learn is slow to import

    return Retrainer(space, dataset, options)


def _primary_metric(plan: Plan) -> str | None:
    target = plan.dataset.target
    if target is None or plan.options.evaluate is not None:
        return None
    return "rmse" if target.kind == "number" else "f1_macro"


def _deciding(plan: Plan, measured: Measurement) -> DecidingMetric:
    metric = choose_metric(plan.options, measured.scores, _primary_metric(plan))
    return with_direction(plan.options, metric)


def _finish(
    session: Session,
    model: str,
    plan: Plan,
    results: dict[str, Measurement],
    evaluator: Evaluator | None,
    *,
    reused: int,
) -> AblationResult:
    options = plan.options
    on_full = [
        results[key] for key, each in plan.evaluations.items() if each.table is plan.full_table
    ]
    deciding = _deciding(plan, on_full[0])
    if options.deterministic and any(scores != on_full[0] for scores in on_full):
        raise TrustError(
            "`deterministic` says that the evaluator ignores its seed, but two seeds scored the"
            " full table differently. Leave it out; the finished evaluations are saved.",
            code="invalid_argument",
        )
    is_built_in = evaluator is not None and not evaluator.is_own_code
    metrics = list(dict.fromkeys([deciding.name, *(options.other_metrics or on_full[0].scores)]))
    if is_built_in and not options.other_metrics:
        metrics = [deciding.name]
    for key, evaluation in plan.evaluations.items():
        for metric in set(metrics) - results[key].scores.keys():
            raise TrustError(
                f"The evaluation of {evaluation} has no '{metric}'. An evaluator must give the"
                " same metrics each time; if it has changed, pass a new `evaluate_version`.",
                code="invalid_value",
            )
    outcomes = evaluator.numeric_outcomes if evaluator else None
    measured = [Effects(plan, results, metric, deciding, outcomes) for metric in metrics]
    name = evaluator.name if evaluator else "loaded results"
    return store(session, model, plan, measured, deciding, evaluator=name, reused=reused)


def _check_determinism(model: str, plan: Plan, evaluator: Evaluator) -> DeterminismResult:
    evaluation, runner = next(iter(plan.evaluations.values())), Runner(plan, evaluator)
    first, second = runner.evaluate(evaluation).scores, runner.evaluate(evaluation).scores
    metric, messages = (
        choose_metric(plan.options, first, _primary_metric(plan)),
        plan.space.messages,
    )
    if first != second:
        messages.warnings.append(
            "The evaluator gave two answers for the same rows and seed, so no ablation with it can"
            " be repeated exactly. Pass the seed to everything in it that draws at random."
        )
    return DeterminismResult(
        **vars(messages),
        model=model,
        metric=metric,
        seed=evaluation.seed,
        first=first[metric],
        second=second.get(metric, float("nan")),
        is_deterministic=first == second,
    )


def _export(session: Session, model: str, plan: Plan, folder: Path) -> PlanResult:
    dataset, options = plan.dataset, plan.options
    about: Row = {"model": model, "target": dataset.target and dataset.target.name}
    about["weight"] = dataset.weight
    if dataset.target and options.evaluate is None:
        from trustsql.analysis.ablation.features import chosen_features

        features = chosen_features(plan.space, dataset, options)
        about["features"] = [each.name for each in features.values()]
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
        **vars(plan.space.messages),
        **sizes(plan),
        model=model,
        plan_id=plan.plan_id,
        saved=saved,
        variants=variants,
        checks=check_rows(plan),
        path=path,
    )
