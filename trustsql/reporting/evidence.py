"""Reads what a model's page shows: stored aggregates only, without the figures of small groups."""

import shlex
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
from trustsql.column_names import name_key
from trustsql.engines.engine import Engine
from trustsql.errors import TrustError, listed, suggestion
from trustsql.metrics.thresholds import describe_rule
from trustsql.monitoring.disclosure import Disclosure
from trustsql.reporting import formats, limits
from trustsql.reporting.comparison import ShownComparison, read_comparisons
from trustsql.reporting.diagnosis import StoredDiagnosis, read_diagnosis
from trustsql.reporting.grades import Grades, read_grades
from trustsql.reporting.slices import SliceReader, Slices
from trustsql.results import Row

_EVENTS = 40


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """`health` and `causes` are the model's. Every run and measurement is of `version`.

    Statuses are under today's settings, so they may differ from those in the views.
    """

    model: str
    database: str | None  # as `--db` takes it; None if it has no file
    health: Row
    settings: Settings
    causes: list[Row]
    versions: list[Row]
    version: Row
    features: list[str]
    feature: str | None  # the one that the reader picked
    feature_by_run: list[Row]
    has_predictor: bool
    is_ranking: bool
    rule: str | None  # how a two-class version decides
    has_outcomes: bool
    has_groups: bool
    runs: list[Row]
    empty_run_id: int | None  # the last run, if it has no rows
    drift_run: Row | None
    drift: list[Row]
    drift_bins: list[Row]
    output_bins: list[Row]
    drift_slices: list[Slices]
    accuracy: list[Row]
    gini: list[Row]
    evaluated_run: Row | None
    accuracy_status: str | None  # of the run whose metrics are shown
    metrics: list[Row]
    accuracy_slices: list[Slices]
    coverage: list[Row]
    estimates: list[Row]
    reliability: list[Row]
    thresholds: list[Row]
    scoring_run: Row | None
    reasons_run: Row | None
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
    comparisons: list[ShownComparison]
    grades: Grades
    diagnosis: StoredDiagnosis | None

    @property
    def has_features(self) -> bool:
        return bool(self.features)

    @property
    def is_judged(self) -> bool:
        """Whether `health` and `causes` are about this version."""
        return bool(self.health["version"] == self.version["version"])

    @property
    def groups_status(self) -> str:
        return limits.groups_status(self.groups)

    @property
    def version_option(self) -> str:
        """What a command needs in order to work on this version."""
        return "" if self.is_judged else f" --version {self.version['version']}"

    @property
    def run_option(self) -> str:
        """What a command needs in order to work on this version's latest run."""
        if self.is_judged:
            return ""
        return f"--run {self.scoring_run['run_id'] if self.scoring_run else 'RUN'}"

    def command(self, name: str, options: str = "") -> str:
        """A command on this model and its database, to be pasted into a shell."""
        return formats.command(name, self.model, options, self.database)

    @property
    def report_command(self) -> str:
        options = f"--model={shlex.quote(self.model)} --version VERSION"
        return formats.command("report", None, options, self.database)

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


def read_evidence(
    engine: Engine, model: str, number: int | None = None, feature: str | None = None
) -> Evidence:
    version = shown_version(engine, model, number)
    shown, settings = Disclosure(engine, model), read_settings(engine, model)
    (health,) = shown.rows("health", model=model) or retired_models(engine, model=model)
    number, metric = version["version"], version["primary_metric"]
    described = read_view(engine, "features", ["position"], model=model, version=number)
    features = [row["feature"] for row in described]
    feature = None if feature is None else _find_feature(feature, features, version)
    ignored_keys = set(map(name_key, settings.drift_ignore))
    ignored = [name for name in features if name_key(name) in ignored_keys]
    slices = SliceReader(engine, shown, version, settings, ignored)

    stored = None
    with suppress(DamagedVersionError):  # its measurements can still be shown
        stored = read_version(engine, model, number)

    def of_version(view: str, *order_by: str) -> list[Row]:
        return shown.rows(view, order_by, model=model, version=number)

    def of_run(view: str, run_id: int | None, *order_by: str, **where: object) -> list[Row]:
        return [] if run_id is None else shown.rows(view, order_by, run_id=run_id, **where)

    def run(run_id: int | None) -> Row | None:
        return _first(of_run("runs", run_id))

    causes = shown.rows("causes", ["cause_id"], model=model, is_open=True)
    causes.sort(key=lambda cause: (cause["is_acknowledged"], cause["level"]))
    latest = latest_runs(engine, model, number)
    drifted, evaluated, checked = latest.latest, latest.evaluated, latest.checked
    if health["version"] == number:  # show the runs that the verdict rests on
        drifted = health["latest_run_id"] or drifted
        evaluated = health["evaluated_run_id"] if health["matched_rows"] else evaluated
        if drifted != checked and drifted and read_view(engine, "fairness", run_id=drifted):
            checked = drifted  # a later check may be of a table that is gone
        checked = next((each["run_id"] for each in causes if each["kind"] == "fairness"), checked)

    drift_run, drift_bins = run(drifted), of_run("drift_bins", drifted, "bin")
    drift = slices.features(of_run("drift", drifted), drift_bins)
    if health["version"] == number:
        alerts = {
            each["feature"] for each in causes if (each["kind"], each["level"]) == ("drift", "act")
        }
        drift.sort(key=lambda row: row["feature"] not in alerts)
    if drift_run:
        drift_run |= slices.headline(drift_run, drift)
    runs, history = slices.drift_by_run(), slices.accuracy_by_run()
    metrics = sorted(of_run("evaluations", evaluated, "metric"), key=lambda row: not row["status"])
    status = accuracy_statuses(engine, model).get(evaluated or 0)
    groups = limits.judged_groups(
        of_run("fairness", checked),
        read_view(engine, "fairness", run_id=checked) if checked else [],
        settings.fairness_ratio,
    )
    rejudged = {row["attribute"] for row in groups if row["has_changed"]}
    explained = latest.explained or latest.scored
    ablation = _first(
        engine.rows("reporting/evidence.latest_ablation", model=model, version=number)
    )
    return Evidence(
        model=model,
        database=database_option(engine),
        health=health,
        settings=settings,
        causes=causes,
        versions=shown.rows("versions", ["version"], model=model)[::-1],
        version=version,
        features=features,
        feature=feature,
        feature_by_run=engine.rows(
            "reporting/evidence.feature_by_run",
            drift=shown.query("drift"),
            run_ids=[row["run_id"] for row in runs],
            feature=feature,
        )
        if feature
        else [],
        has_predictor=version["model_hash"] is not None,
        is_ranking=bool(stored and stored.target.is_ranking),
        rule=describe_rule(stored, stored.threshold)
        if stored and stored.target.task == "binary"
        else None,
        has_outcomes=bool(read_view(engine, "outcome_sources", model=model)),
        has_groups=read_fairness(engine, model) is not None,
        runs=runs,
        empty_run_id=latest.empty,
        drift_run=drift_run,
        drift=drift,
        drift_bins=drift_bins,
        output_bins=of_run("output_drift_bins", drifted, "bin"),
        drift_slices=slices.drift_slices(),
        accuracy=[row for row in history if row["metric"] == metric],
        gini=[row for row in history if row["metric"] == "gini"],
        evaluated_run=run(evaluated),
        accuracy_status=status and slices.status_now(metrics, status),
        metrics=[row | {"status": limits.metric_status(row, settings)} for row in metrics],
        accuracy_slices=slices.accuracy_slices(),
        coverage=of_run("coverage", evaluated, "predicted"),
        estimates=of_run("estimates", latest.scored, "metric"),
        reliability=of_version("reliability", "bin"),
        thresholds=of_version("thresholds", "threshold"),
        scoring_run=run(latest.scored),
        reasons_run=run(explained),
        reasons=engine.rows(
            "reporting/evidence.reasons",
            reason_counts=shown.query("reason_counts"),
            run_id=explained,
        ),
        checked_run=run(checked),
        groups=groups,
        gaps=of_run("fairness_gaps", checked, "metric"),
        narratives=[
            row
            for row in of_run("fairness_narratives", checked)
            if row["attribute"] not in rejudged
        ],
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
        comparisons=read_comparisons(shown, model, number),
        grades=read_grades(engine, shown, version, evaluated),
        diagnosis=read_diagnosis(engine, shown, model, number),
    )


def _find_feature(name: str, features: Sequence[str], version: Row) -> str:
    for each in features:
        if name_key(each) == name_key(name):
            return each
    raise TrustError(
        f"Version {version['version']} of '{version['model']}' has no feature '{name}'."
        f" {suggestion(name, features)}",
        code="not_found",
    )


def retired_models(engine: Engine, **where: str) -> list[Row]:
    """Rows like those of trust.health, which has none for a retired model."""
    retired = [row for row in read_view(engine, "models", ["model"], **where) if row["retired_at"]]
    if not retired:
        return []
    statuses = ("drift_status", "accuracy_status", "fairness_status")
    blank = dict.fromkeys(engine.columns(engine.table("health")))
    blank |= dict.fromkeys(statuses, "not measured") | {"health": "retired", "open_alerts": 0}
    return [
        blank | {name: row[name] for name in ("model", "owner", "retired_at")} for row in retired
    ]


def _first(rows: Sequence[Row]) -> Row | None:
    return rows[0] if rows else None
