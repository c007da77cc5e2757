"""Names the categories that only the forgotten people had. A stored model keeps their names."""

from collections import defaultdict
from collections.abc import Sequence

from trustsql.catalog.version import Version
from trustsql.engines.quoting import Sql, TableName
from trustsql.errors import listed
from trustsql.runs.forgetting.search import Match, Search
from trustsql.sources.features.binding import bind, can_bind, fetch_coded
from trustsql.sources.relation import Relation

Category = tuple[str, str]  # a feature, and one of its values


class Categories:
    def __init__(self, search: Search, versions: Sequence[Version]) -> None:
        self._search, self._engine, self._versions = search, search.session.engine, versions
        self._theirs: defaultdict[int, set[Category]] = defaultdict(set)
        self._learn(search.wanted.given, search.wanted.given.table)

    def notice(self, match: Match) -> None:
        """Learn the categories of rows that are about to be removed."""
        self._learn(match.place, match.rows)

    def _learn(self, place: Relation, rows: TableName | Sql) -> None:
        for version in self._versions:
            self._theirs[version.version_id] |= self._held_by(version, place, rows)

    def _held_by(self, version: Version, place: Relation, rows: TableName | Sql) -> set[Category]:
        features = [
            each for each in version.features if each.kind == "category" and can_bind(each, place)
        ]
        if not features:
            return set()
        coded = fetch_coded(self._engine, rows, bind(features, place, version))
        return {
            (feature.name, text)
            for feature, codes in zip(features, coded.T, strict=True)
            for code in set(codes.tolist())
            if (text := feature.text_of(code)) is not None
        }

    def warn(self, version: Version, others: Sequence[tuple[Relation, TableName | Sql]]) -> None:
        """`others` are the rows that the version keeps of everyone else."""
        only_theirs = self._theirs[version.version_id].copy()
        for place, rows in others:
            if only_theirs:
                only_theirs -= self._held_by(version, place, rows)
        for feature in sorted({feature for feature, _ in only_theirs}):
            names = sorted(name for each, name in only_theirs if each == feature)
            self._search.warnings.append(
                f"{version} keeps {listed(names)} as a category of '{feature}', and none of its"
                " other kept rows has that. A stored model is never changed: to be rid of it, fit"
                " another in a new database."
            )
