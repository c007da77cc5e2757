"""Forgets the rows that a version keeps, and what shows one of them by itself."""

import re

import numpy as np

from trustsql.catalog.version import Version
from trustsql.column_names import name_key
from trustsql.engines.engine import Engine
from trustsql.errors import listed
from trustsql.metrics.cases import as_scored, own_cases
from trustsql.metrics.performance.quality import assess
from trustsql.metrics.thresholds import record_lines
from trustsql.models.backgrounds import BACKGROUND_ROWS, FIRST_BACKGROUND
from trustsql.models.explanations.curves import INDIVIDUAL_CURVES
from trustsql.models.explanations.grids import texts_of
from trustsql.results import Row
from trustsql.runs.forgetting.backgrounds import Backgrounds, remove_findings
from trustsql.runs.forgetting.search import Match, Search
from trustsql.sources.features.binding import bind, fetch_coded

_STORES_ROWS = re.compile(r"KNeighbors|\b(Nu)?SV[CR]\b")


def forget_in_version(search: Search, version: Version, backgrounds: Backgrounds) -> bool:
    """Says whether the version was fitted on any of the rows."""
    engine, owner = search.session.engine, str(version)
    fitted = search.find_in("fitted keys", version.row_table(engine, "fitted"), owner)
    search.remove(fitted)
    if sampled := search.find_in("reference", version.row_table(engine, "reference"), owner):
        backgrounds.notice(sampled)
        _from_reference(search, version, sampled)
    if version.holdout_rows and (
        held := search.find_in("holdout", version.row_table(engine, "holdout"), owner)
    ):
        backgrounds.notice(held)
        search.remove(held)
        if not search.dry_run:
            _measure_again(engine, version, version.holdout_rows - held.row_count)
    keys = set(map(name_key, search.wanted.keys))
    learned = [each.name for each in version.features if name_key(each.name) in keys]
    was_fitted = bool(fitted or sampled)
    if learned or (was_fitted and _STORES_ROWS.search(version.algorithm)):
        cause = f"has {listed(learned)} as a feature" if learned else "consists of training rows"
        search.warnings.append(
            f"The model of {version} {cause}, so it may hold their values. A stored model is never"
            " changed: fit another without them, in a new database."
        )
    return was_fitted


def forget_in_damaged(search: Search, stored: Row) -> None:
    """Its values cannot be coded and it cannot be used, so what shows single rows goes whole."""
    engine, number = search.session.engine, stored["version_id"]
    owner = f"'{stored['model']}' version {stored['version']}"
    for part in ["fitted", "reference", *["holdout"] * bool(stored["holdout_rows"])]:
        search.remove(search.find_in(part, engine.table(f"_{part}_{number}"), owner))
    if not search.dry_run:
        for table in ("_backgrounds", "_curves", "_surfaces"):
            engine.delete(table, {"version_id": number})
    search.notes.append(f"{owner} is damaged, so its backgrounds and curves go whole.")


def _from_reference(search: Search, version: Version, match: Match) -> None:
    """The first background and the individual curves are of the reference's first rows."""
    engine, identity = search.session.engine, {"version_id": version.version_id}
    table, bounds = match.place.table, bind(version.features, match.place, version)
    kept_rows = engine.render(
        "runs/forgetting/search.matching",
        rows=table,
        condition=engine.render("engines/tables.negated", condition=match.condition),
    )
    gone, kept = (fetch_coded(engine, rows, bounds) for rows in (match.rows, kept_rows))

    def among_first(count: int) -> int:
        first = engine.render("runs/forgetting/search.first", table=table, count=count)
        return engine.count(
            engine.render("runs/forgetting/search.matching", rows=first, condition=match.condition)
        )

    # A curve is drawn at values that the reference holds, and an outlier is one person's.
    theirs = {
        feature.name: set(texts_of(feature, np.setdiff1d(gone[:, at], kept[:, at]))) - {None}
        for at, feature in enumerate(version.features)
        if feature.kind == "number"
    }
    stale = {
        method for method, name, texts in _grids(engine, version) if texts & theirs.get(name, set())
    }
    has_curves = engine.select("_explanations", (), **identity, method="pdp")
    if has_curves and (curves := among_first(INDIVIDUAL_CURVES)):
        search.record("individual curves", str(version), curves)
        stale.add("pdp")
    if compared := among_first(BACKGROUND_ROWS):
        search.record("SHAP background", str(version), compared)
    search.remove(match)
    if compared and not search.dry_run:
        first: Row = identity | {"background": FIRST_BACKGROUND}
        rows = fetch_coded(engine, table, bounds, BACKGROUND_ROWS)
        engine.update("_backgrounds", first, coded_rows=rows.tolist())
    remove_findings(search, version, stale, FIRST_BACKGROUND if compared else None)


def _grids(engine: Engine, version: Version) -> list[tuple[str, str, set[str]]]:
    """For each stored curve and surface: its method, a feature, and the values that it shows."""
    found = engine.rows("runs/forgetting/search.grids", version_id=version.version_id)
    return [(row["method"], row["feature"], set(row["texts"])) for row in found]


def _measure_again(engine: Engine, version: Version, row_count: int) -> None:
    """Evaluations compare with the holdout as it is now, so the stored figures must follow."""
    identity = {"version_id": version.version_id}
    lines = [row["threshold"] for row in engine.select("_thresholds", (), **identity)]
    for table in ("_holdout_metrics", "_reliability", "_thresholds"):
        engine.delete(table, identity)
    baseline = None
    if row_count:
        with (
            as_scored(engine, version, version.row_table(engine, "holdout")) as scored,
            own_cases(engine, version, scored) as cases,
        ):
            quality = assess(engine, cases, version.target)
            if lines:
                record_lines(engine, version, cases, lines)
        engine.insert(
            "_holdout_metrics",
            [
                identity | {"metric": name, "value": value}
                for name, value in quality.metrics.items()
            ],
        )
        engine.insert("_reliability", [identity | row for row in quality.reliability])
        baseline = quality.metrics[version.target.primary_metric]
    engine.update("_versions", identity, holdout_rows=row_count, baseline=baseline)
