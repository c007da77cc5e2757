"""Looks for the keys to forget in one table after another, and records what was found."""

from collections import defaultdict
from dataclasses import dataclass, field

from trustsql.engines.quoting import Sql, TableName
from trustsql.errors import TrustError
from trustsql.results import Row
from trustsql.runs.forgetting.wanted import Wanted
from trustsql.session import Session
from trustsql.sources.features.keys import key_pair
from trustsql.sources.relation import Relation


@dataclass(frozen=True)
class Match:
    """The rows to forget in one table."""

    place: Relation
    condition: Sql
    rows: Sql  # a subquery, so it is empty once they are removed
    row_count: int


@dataclass
class Search:
    session: Session
    wanted: Wanted
    model: str | None
    dry_run: bool
    places: list[Row] = field(default_factory=list)
    found_keys: set[int] = field(default_factory=set)
    keyless: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    in_spark: dict[TableName, None] = field(default_factory=dict)
    unattached: dict[TableName, None] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def covers(self, model: str) -> bool:
        return self.model in {None, model}

    def find(self, kind: str, place: Relation, among: Sql | None = None) -> Match | None:
        """The rows to forget, or None. A table that lacks a key column is recorded as unsearched.

        `among` is a condition that limits the search.
        """
        engine, wanted = self.session.engine, self.wanted.numbered
        if not all(map(place.find, self.wanted.keys)):
            self.keyless[kind].append(place.description)
            return None
        try:
            pairs = [
                key_pair(engine, key, place, wanted, is_strict=True) for key in self.wanted.keys
            ]
        except TrustError as error:
            raise TrustError(
                f"The keys cannot be compared with the {kind} of {place.description}. {error}",
                code=error.code,
            ) from error
        condition = engine.render(
            "runs/forgetting/search.is_wanted", wanted=wanted.table, pairs=pairs
        )
        if among:
            condition = engine.render("runs/forgetting/search.both", first=among, second=condition)
        rows = engine.render(
            "runs/forgetting/search.matching", rows=place.table, condition=condition
        )
        row_count = engine.count(rows)
        if not row_count:
            return None
        found = engine.rows(
            "runs/forgetting/search.numbers_found", wanted=wanted.table, rows=rows, pairs=pairs
        )
        self.found_keys.update(row["_trust_number"] for row in found)
        self.record(kind, place.description, row_count)
        return Match(place, condition, rows, row_count)

    def find_in(self, kind: str, table: TableName, owner: str) -> Match | None:
        return self.find(kind, Relation(table, self.session.engine.columns(table), owner))

    def other_rows(self, match: Match) -> Sql:
        """A subquery for the rows of the same table that stay."""
        engine = self.session.engine
        condition = engine.render("engines/tables.negated", condition=match.condition)
        return engine.render(
            "runs/forgetting/search.matching", rows=match.place.table, condition=condition
        )

    def record(self, kind: str, owner: str, row_count: int) -> None:
        self.places.append({"place": kind, "belongs_to": owner, "row_count": row_count})

    def remove(self, match: Match | None) -> None:
        if match and not self.dry_run:
            self.session.engine.run(
                "runs/forgetting/search.remove", table=match.place.table, condition=match.condition
            )
