"""Forgets the rows that a version keeps, and the explanations that show one of them."""

import re
from contextlib import suppress

import numpy as np

from trustsql.catalog.backgrounds import find_background
from trustsql.catalog.forgetting import (
    StoredVersion,
    grids,
    remove_backgrounds_and_curves,
    remove_ranges,
)
from trustsql.catalog.version import Version
from trustsql.catalog.views import read_view
from trustsql.column_names import name_key
from trustsql.engines.quoting import Sql, TableName
from trustsql.errors import TrustError, listed
from trustsql.models.backgrounds import FIRST_BACKGROUND, draw_from_reference
from trustsql.models.baseline import measure_again
from trustsql.models.default_method import balanced
from trustsql.models.explanations.curves import INDIVIDUAL_CURVES
from trustsql.models.explanations.grids import texts_of
from trustsql.runs.forgetting.backgrounds import (
    Backgrounds,
    remove_explanations,
    set_background_rows,
)
from trustsql.runs.forgetting.categories import Categories
from trustsql.runs.forgetting.ranges import narrow_ranges
from trustsql.runs.forgetting.search import Match, Search
from trustsql.sources.features.binding import bind, column_names, fetch_coded
from trustsql.sources.relation import Relation

_STORES_ROWS = re.compile(r"Neighbors|GaussianProcess|\b(Nu)?SV[CR]\b")


def forget_in_version(
    search: Search, version: Version, backgrounds: Backgrounds, categories: Categories
) -> bool:
    """Returns whether the version was fitted on any of the rows."""
    engine, owner, fitted = search.session.engine, str(version), None
    if version.predictor:
        fitted = search.find_in("fitted keys", version.row_table(engine, "fitted"), owner)
    tables = {"reference": version.row_table(engine, "reference")}
    if version.holdout_rows:
        tables["holdout"] = version.row_table(engine, "holdout")
    matches, others = {}, list[tuple[Relation, TableName | Sql]]()
    for part, table in tables.items():
        place = Relation(table, engine.columns(table), owner)
        if match := search.find(part, place):
            matches[part] = match
            backgrounds.notice(match)
            categories.notice(match)
        others.append((place, search.other_rows(match) if match else table))
    if fitted or matches:
        categories.warn(version, others)
    search.remove(fitted)
    if sampled := matches.get("reference"):
        if version.predictor:
            _from_reference(search, version, sampled)
        else:
            search.remove(sampled)
    if held := matches.get("holdout"):
        search.remove(held)
        if not search.dry_run:
            measure_again(engine, version)
    # A score made elsewhere has no list of its reference's keys, so it may have had anybody's row.
    if (fitted or sampled or not version.predictor) and not search.dry_run:
        narrow_ranges(engine, version)
    if not version.predictor:
        return False
    keys = set(map(name_key, search.wanted.keys))
    learned = [name for name in column_names(version.features) if name_key(name) in keys]
    was_fitted = bool(fitted or sampled)
    if learned or (was_fitted and _STORES_ROWS.search(version.algorithm)):
        cause = f"has {listed(learned)} as a feature" if learned else "consists of training rows"
        search.warnings.append(
            f"The model of {version} {cause}, so it may hold their values. A stored model is never"
            " changed: fit another without them, in a new database."
        )
    return was_fitted


def forget_in_damaged(search: Search, stored: StoredVersion) -> None:
    """A damaged version cannot code values, so all its backgrounds and curves are removed."""
    owner = f"'{stored.model}' version {stored.version}"
    for part, table in stored.row_tables.items():
        search.remove(search.find_in(part, table, owner))
    if not search.dry_run:
        remove_backgrounds_and_curves(search.session.engine, stored.version_id)
        remove_ranges(search.session.engine, stored.version_id)
    search.notes.append(f"{owner} is damaged, so all its backgrounds and curves are removed.")


def _from_reference(search: Search, version: Version, match: Match) -> None:
    """The first background and the individual curves are of the reference's first rows."""
    engine = search.session.engine
    table, bounds = match.place.table, bind(version.features, match.place, version)
    gone, kept = (
        fetch_coded(engine, rows, bounds) for rows in (match.rows, search.other_rows(match))
    )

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
        method for method, name, texts in grids(engine, version) if texts & theirs.get(name, set())
    }
    has_curves = read_view(
        engine, "explanations", model=version.model, version=version.version, method="pdp"
    )
    if has_curves and (curves := among_first(INDIVIDUAL_CURVES)):
        search.record("individual curves", str(version), curves)
        stale.add("pdp")
    size = version.require_predictor().effects.background_rows
    if compared := among_first(size):
        search.record("SHAP background", str(version), compared)
    search.remove(match)
    if compared and not search.dry_run:
        rows = draw_from_reference(engine, version, match.place, size)
        before = find_background(engine, version, FIRST_BACKGROUND)
        if before and version.reference_rows > size:
            with suppress(TrustError):  # rows are forgotten even if the model cannot be loaded
                rows = balanced(version, rows, before.rows)
        set_background_rows(engine, version, FIRST_BACKGROUND, rows)
    remove_explanations(search, version, stale, FIRST_BACKGROUND if compared else None)
