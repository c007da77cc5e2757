"""Reads what a model's page shows: stored aggregates only, without the figures of small groups."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from trustsql.catalog.evidence import accuracy_statuses, latest_runs
from trustsql.catalog.fairness import read_fairness
from trustsql.catalog.settings import Settings, read_settings
from trustsql.catalog.stored_versions import find_model, read_version
from trustsql.catalog.version import DamagedVersionError
from trustsql.catalog.views import read_view
from trustsql.engines.engine import Engine
from trustsql.errors import TrustError, listed
from trustsql.metrics.thresholds import describe_rule
from trustsql.monitoring.disclosure import Disclosure
from trustsql.reporting import formats
from trustsql.results import Row

_RUNS = 60
_EVENTS = 40


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """`health` and `causes` are the model's. Every run and measurement is of `version`."""

    model: str
    database: str | None  # as `--db` takes it; None if it has no file
    health: Row
    settings: Settings
    causes: list[Row]
    versions: list[Row]
    version: Row
    has_features: bool
    has_predictor: bool
    is_ranking: bool
    rule: str | None  # how a two-class version decides
    has_outcomes: bool
    has_groups: bool
    runs: list[Row]
    drift_run: Row | None
    drift: list[Row]
    drift_bins: list[Row]
    output_bins: list[Row]
    drift_by_period: list[Row]
    accuracy: list[Row]
    gini: list[Row]
    evaluated_run: Row | None
    accuracy_status: str | None  # of the run whose metrics are shown
    metrics: list[Row]
    accuracy_by_period: list[Row]
    coverage: list[Row]
    estimates: list[Row]
    reliability: list[Row]
    thresholds: list[Row]
    scoring_run: Row | None
    reasons: list[Row]
    checked_run: Row | None
    groups: list[Row]
    gaps: list[Row]
    narratives: list[Row]
    proxies: list[Row]
    explanations: list[Row]
    importance: list[Row]
    effects: list[Row]
    interactions: list[Row]
    surfaces: list[Row]
    ablation: Row | None
    ablation_effects: list[Row]
    audit: list[Row]

    def command(self, name: str, options: str = "") -> str:
        """A command on this model and its database, to be pasted into a shell."""
        return formats.command(name, self.model, options, self.database)

    def origin(self, run: Row | None = None, on: date | None = None) -> str:
        """Where a figure comes from: a row of trust.runs, or the version as measured `on` a day."""
        if run is not None:
            as_of = formats.day(run["as_of"] or run["started_at"])
            return f"Version {run['version']}, run {run['run_id']}, as of {as_of}"
        measured = formats.day(on or self.version["created_at"])
        return f"Version {self.version['version']}, measured on {measured}"


def shown_version(engine: Engine, model: str, number: int | None = None) -> Row:
    """A row of trust.versions: by default the one in production or, if none is, the newest."""
    find_model(engine, model)
    versions = read_view(engine, "versions", ["is_production", "version"], model=model)
    found = [row for row in versions if number in {None, row["version"]}]
    if not found:
        numbers = sorted((row["version"] for row in versions), reverse=True)
        raise TrustError(
            f"'{model}' has no version {number}. It has {listed(numbers)}.", code="not_found"
        )
    return found[-1]


def database_option(engine: Engine) -> str | None:
    """The database's path, from the current or the home folder if it is inside one."""
    stored = engine.value("reporting/evidence.database_path", database=engine.database)
    if not stored:
        return None
    path = Path(stored).absolute()
    for folder, start in ((Path.cwd(), Path()), (Path.home(), Path("~"))):
        if path.is_relative_to(folder):
            return str(start / path.relative_to(folder))
    return str(path)


def read_evidence(engine: Engine, model: str, number: int | None = None) -> Evidence:
    version = shown_version(engine, model, number)
    shown, statuses = Disclosure(engine, model), accuracy_statuses(engine, model)
    health = _first(shown.rows("health", model=model)) or _retired(engine, shown, model)
    number, metric = version["version"], version["primary_metric"]

    stored = None
    with suppress(DamagedVersionError):  # its measurements can still be shown
        stored = read_version(engine, model, number)

    def of_version(view: str, *order_by: str) -> list[Row]:
        return shown.rows(view, order_by, model=model, version=number)

    def of_run(view: str, run_id: int | None, *order_by: str, **where: object) -> list[Row]:
        return [] if run_id is None else shown.rows(view, order_by, run_id=run_id, **where)

    def over_time(name: str) -> list[Row]:
        rows = engine.rows(
            "reporting/evidence.accuracy",
            evaluations=shown.query("evaluations"),
            model=model,
            version=number,
            metric=name,
            limit=_RUNS,
        )
        return [row | {"status": statuses[row["run_id"]]} for row in reversed(rows)]

    drifted, scored, evaluated, checked = latest_runs(engine, model, number)
    if health["version"] == number:
        drifted = health["latest_run_id"] or drifted
        evaluated = health["evaluated_run_id"] or evaluated
    ablation = _first(engine.rows("reporting/evidence.latest_ablation", model=model))
    slices = of_run("evaluation_slices", evaluated, "period", metric=metric, segment=None)
    return Evidence(
        model=model,
        database=database_option(engine),
        health=health,
        settings=read_settings(engine, model),
        causes=sorted(
            shown.rows("causes", ["cause_id"], model=model, is_open=True),
            key=lambda cause: (cause["is_acknowledged"], cause["level"]),
        ),
        versions=shown.rows("versions", ["version"], model=model)[::-1],
        version=version,
        has_features=bool(read_view(engine, "features", model=model, version=number)),
        has_predictor=version["model_hash"] is not None,
        is_ranking=bool(stored and stored.target.is_ranking),
        rule=describe_rule(stored, stored.threshold)
        if stored and stored.target.task == "binary"
        else None,
        has_outcomes=bool(read_view(engine, "outcome_sources", model=model)),
        has_groups=read_fairness(engine, model) is not None,
        runs=engine.rows(
            "reporting/evidence.runs",
            runs=shown.query("runs"),
            model=model,
            version=number,
            limit=_RUNS,
        )[::-1],
        drift_run=_first(of_run("runs", drifted)),
        drift=sorted(
            of_run("drift", drifted), key=lambda row: (row["is_ignored"], -(row["psi"] or 0))
        ),
        drift_bins=of_run("drift_bins", drifted, "bin"),
        output_bins=of_run("output_drift_bins", drifted, "bin"),
        drift_by_period=engine.rows(
            "reporting/evidence.drift_by_period",
            drift_slices=shown.query("drift_slices"),
            run_id=drifted,
        ),
        accuracy=over_time(metric),
        gini=over_time("gini"),
        evaluated_run=_first(of_run("runs", evaluated)),
        accuracy_status=statuses.get(evaluated or 0),
        metrics=sorted(
            of_run("evaluations", evaluated, "metric"), key=lambda row: row["decay"] is None
        ),
        accuracy_by_period=[row for row in slices if row["period"]],
        coverage=of_run("coverage", evaluated, "predicted"),
        estimates=of_run("estimates", scored, "metric"),
        reliability=of_version("reliability", "bin"),
        thresholds=of_version("thresholds", "threshold"),
        scoring_run=_first(of_run("runs", scored)),
        reasons=engine.rows(
            "reporting/evidence.reasons", reason_counts=shown.query("reason_counts"), run_id=scored
        ),
        checked_run=_first(of_run("runs", checked)),
        groups=of_run("fairness", checked),
        gaps=of_run("fairness_gaps", checked, "metric"),
        narratives=of_run("fairness_narratives", checked),
        proxies=of_version("proxies", "attribute"),
        explanations=of_version("explanations"),
        importance=of_version("importance", "method", "importance_rank"),
        effects=of_version("effects", "label", "point"),
        interactions=of_version("interactions", "strength_rank"),
        surfaces=of_version("interaction_effects", "label", "point", "other_point"),
        ablation=ablation,
        ablation_effects=shown.rows(
            "ablation_effects", ablation_id=ablation["ablation_id"], metric=ablation["metric"]
        )
        if ablation
        else [],
        audit=engine.rows(
            "reporting/evidence.audit", audit=shown.query("audit"), model=model, limit=_EVENTS
        ),
    )


def _retired(engine: Engine, shown: Disclosure, model: str) -> Row:
    """A retired model has no row in trust.health, but its history can still be shown."""
    (stored,) = read_view(engine, "models", model=model)
    statuses = ("drift_status", "accuracy_status", "fairness_status")
    return (
        dict.fromkeys(engine.columns(shown.query("health")))
        | dict.fromkeys(statuses, "not measured")
        | {"model": model, "owner": stored["owner"], "health": "retired", "open_alerts": 0}
    )


def _first(rows: Sequence[Row]) -> Row | None:
    return rows[0] if rows else None
