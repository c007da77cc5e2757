"""The `forget` operation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from trustsql.catalog import audit
from trustsql.catalog.compact import compact
from trustsql.catalog.forgetting import is_empty, stored_versions
from trustsql.catalog.stored_versions import find_model, read_version
from trustsql.catalog.version import DamagedVersionError
from trustsql.errors import TrustError, counted, listed
from trustsql.results import Result, Row, Table
from trustsql.runs.forgetting.backgrounds import Backgrounds
from trustsql.runs.forgetting.categories import Categories
from trustsql.runs.forgetting.copies import forget_in_flags, forget_in_outcomes
from trustsql.runs.forgetting.runs import forget_in_runs
from trustsql.runs.forgetting.search import Match, Search
from trustsql.runs.forgetting.texts import forget_in_texts
from trustsql.runs.forgetting.versions import forget_in_damaged, forget_in_version
from trustsql.runs.forgetting.wanted import open_wanted
from trustsql.session import Session
from trustsql.sources.opening import Source

_OWNERS_NAMED = 8
_BEYOND_REACH = "Your own tables and files, backups and published copies are not touched."


@dataclass(kw_only=True)
class ForgetResult(Result):
    dry_run: bool
    is_finished: bool  # the removed values are no longer in the bytes of the database file
    key_count: int
    found_keys: int
    row_count: int
    unsearched_places: int
    places: list[Row]

    def summary(self) -> Iterator[str | Table]:
        yield (
            f"{'Would remove' if self.dry_run else 'Removed'} {counted(self.row_count, 'row')} from"
            f" {counted(len(self.places), 'place')}, for {self.found_keys:,} of"
            f" {counted(self.key_count, 'key')}."
        )
        if self.is_finished:
            yield "The removed rows are gone from the database file's bytes too."
        if self.places:
            yield Table(self.places)


def forget(
    session: Session,
    keys: Sequence[str],
    values: Sequence[Any] = (),
    *,
    source: Source | None = None,
    model: str | None = None,
    dry_run: bool = False,
) -> ForgetResult:
    """Remove people's rows from scored outputs and from everything that the catalog keeps.

    It ends with `compact`, which takes the removed values out of the file's bytes.

    Args:
        keys: The columns that identify a person.
        values: Whom to forget. With several key columns, a list or a mapping for each.
        source: In place of `values`: a table, a SELECT or a file that has the key columns.
        model: Only this model's rows, if a key means something else to the others.
        dry_run: Only count what would be removed.
    """
    engine = session.engine
    if model is not None:
        find_model(engine, model)
    if is_empty(engine):
        raise TrustError(
            "This database has no models, so it keeps no rows. Is it the right one?",
            code="not_found",
        )
    with open_wanted(engine, keys, values, source) as wanted, engine.transaction():
        search = Search(session, wanted, model, dry_run)
        _forget_everywhere(search)
        counts: Row = {
            "key_count": engine.count(wanted.numbered.table),
            "found_keys": len(search.found_keys),
            "row_count": sum(place["row_count"] for place in search.places),
            "unsearched_places": sum(map(len, search.keyless.values()))
            + len(search.in_spark | search.unattached),
        }
        if not dry_run:
            audit.record(session, "ml.forget", model, key_columns=wanted.keys, **counts)
    if absent := counts["key_count"] - counts["found_keys"]:
        search.notes.append(
            f"Found nowhere: {counted(absent, 'key')}. Letter case and leading zeros count in text."
        )
    is_finished = not dry_run and _compacted(search)
    return ForgetResult(
        dry_run=dry_run,
        is_finished=is_finished,
        **counts,
        places=search.places,
        notes=[*search.notes, _BEYOND_REACH],
        warnings=[*_unsearched(search), *dict.fromkeys(search.warnings)],
    )


def _forget_everywhere(search: Search) -> None:
    engine = search.session.engine
    versions = []
    for stored in stored_versions(engine):
        if search.covers(stored.model):
            try:
                versions.append(read_version(engine, stored.model, stored.version))
            except DamagedVersionError:
                forget_in_damaged(search, stored)
    backgrounds, categories = Backgrounds(search, versions), Categories(search, versions)

    def before_removal(match: Match) -> None:
        backgrounds.notice(match)
        categories.notice(match)

    forget_in_runs(search, before_removal)
    fitted = [
        str(each) for each in versions if forget_in_version(search, each, backgrounds, categories)
    ]
    backgrounds.forget()
    forget_in_outcomes(search)
    forget_in_flags(search)
    forget_in_texts(search)
    if fitted:
        search.notes.append(f"Fitted on some of these rows, and not retrained: {_some(fitted)}.")


def _compacted(search: Search) -> bool:
    """The rows are already removed, so a failure here is a warning and undoes nothing."""
    try:
        compact(search.session)
    except TrustError as error:
        search.warnings.append(
            "Forgetting is not finished: no query can see the rows, but their values stay in the"
            f" database file's bytes until `compact` has run. {error}"
        )
        return False
    return True


def _unsearched(search: Search) -> Iterator[str]:
    if search.in_spark:
        yield (
            f"Not searched, as they are in Spark: {listed(search.in_spark)}. Forget again with"
            " --spark URL, or with `spark` passed to `connect`."
        )
    if search.unattached:
        yield (
            f"Not searched, as their databases are not attached: {listed(search.unattached)}."
            " Attach them, and forget again."
        )
    if search.keyless:
        places = "; ".join(f"{kind} of {_some(each)}" for kind, each in search.keyless.items())
        yield (
            f"Not searched, as they lack {listed(search.wanted.keys)}: {places}. Forget again by"
            " columns that they have. `prune` removes a run's kept rows whole."
        )


def _some(owners: Sequence[str]) -> str:
    more = len(owners) - _OWNERS_NAMED
    return ", ".join(owners[:_OWNERS_NAMED]) + (f" and {more:,} more" if more > 0 else "")
