"""Forgets rows of SHAP backgrounds that users chose. They have no keys, so values are matched."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np

from trustsql.catalog.backgrounds import (
    Background,
    background_numbers,
    find_background,
    replace_background_rows,
)
from trustsql.catalog.explanations import explained_methods, remove_explanation
from trustsql.catalog.version import Version
from trustsql.coded_rows import Floats
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import Sql, TableName
from trustsql.errors import TrustError, listed
from trustsql.models.backgrounds import FIRST_BACKGROUND
from trustsql.models.default_method import with_check
from trustsql.runs.forgetting.search import Match, Search
from trustsql.sources.features.binding import bind, can_bind, fetch_coded
from trustsql.sources.relation import Relation


class Backgrounds:
    def __init__(self, search: Search, versions: Sequence[Version]) -> None:
        self._search, self._engine = search, search.session.engine
        self._chosen = [
            (version, number, found.rows, set[bytes]())
            for version in versions
            for number in background_numbers(self._engine, version)
            if number != FIRST_BACKGROUND
            and (found := find_background(self._engine, version, number))
            and len(found.rows)
        ]
        self._notice(search.wanted.given, search.wanted.given.table)

    def notice(self, match: Match) -> None:
        """Learn the values of rows that are about to be removed."""
        self._notice(match.place, match.rows)

    def _notice(self, place: Relation, rows: TableName | Sql) -> None:
        for version, _, _, theirs in self._chosen:
            if _has_features(place, version):
                coded = fetch_coded(self._engine, rows, bind(version.features, place, version))
                theirs.update(_comparable(coded))

    def forget(self) -> None:
        search, unsure = self._search, []
        for version, number, rows, theirs in self._chosen:
            kept = rows[[row not in theirs for row in _comparable(rows)]]
            if len(kept) < len(rows):
                search.record(f"SHAP background {number}", str(version), len(rows) - len(kept))
                if not search.dry_run:
                    set_background_rows(self._engine, version, number, kept)
                remove_explanations(search, version, (), number)
            if not _has_features(search.wanted.given, version):
                unsure.append(f"background {number} of {version}")
        if unsure:
            search.warnings.append(
                f"Searched only for the values of rows found elsewhere, for lack of keys:"
                f" {', '.join(unsure)}. To be sure, give the people's whole rows as `source`."
            )


def set_background_rows(engine: Engine, version: Version, number: int, rows: Floats) -> None:
    background = Background(number, "", rows)
    with suppress(TrustError):  # rows are forgotten even if the model can no longer be loaded
        background = with_check(version, background)
    replace_background_rows(engine, version, background)


def _has_features(rows: Relation, version: Version) -> bool:
    return all(can_bind(feature, rows) for feature in version.features)


def _comparable(rows: Floats) -> list[bytes]:
    """Each row as bytes, with one bit pattern for NaN and one for zero."""
    return [row.tobytes() for row in np.where(np.isnan(rows), np.nan, rows + 0.0)]


def remove_explanations(
    search: Search, version: Version, methods: Iterable[str], background: int | None
) -> None:
    """Remove these methods' results, and any that were measured against this background."""
    engine = search.session.engine
    stored = explained_methods(engine, version)
    against = [method for method, used in stored.items() if background and used == background]
    stale = sorted({*methods, *against})
    if not stale or search.dry_run:
        return
    for method in stale:
        remove_explanation(engine, version, method)
    search.notes.append(
        f"Removed {listed(stale)} from the explanation of {version}, as they showed those rows."
        " `explain_model` measures them again."
    )
