"""A source's rows, and how names bind to its columns."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from trustsql.column_names import name_key
from trustsql.engines.quoting import Sql, TableName
from trustsql.errors import TrustError, listed, suggestion


@dataclass(frozen=True)
class Relation:
    """A table that gives the same rows each time an operation reads it."""

    table: TableName
    columns: dict[str, Sql]  # name and type
    description: str
    query: str | None = None  # what it was copied from, if that was a view or a query
    repeated: frozenset[str] = frozenset()  # names that it had twice; the copy renamed the second

    def find(self, name: str) -> str | None:
        """The column of this name, whatever its letter case and the spaces around it."""
        if name_key(name) in self.repeated:
            raise TrustError(
                f"The source has more than one column named '{name}'. Keep only one.",
                code="duplicate_column",
            )
        if name in self.columns:
            return name
        found = [column for column in self.columns if name_key(column) == name_key(name)]
        if len(found) > 1:
            raise TrustError(
                f"The columns {listed(found)} could each be '{name}'. Rename one.",
                code="duplicate_column",
            )
        return found[0] if found else None

    def column(self, name: str, role: str = "column") -> str:
        found = self.find(name)
        if found is None:
            raise TrustError(
                f"The source has no {role} named '{name}'. {suggestion(name, self.columns)}",
                code="missing_column",
            )
        return found

    def require(self, names: Sequence[str], needed_by: str) -> list[str]:
        """The columns of these names, or one error for all that are absent."""
        found = [self.find(name) for name in names]
        if absent := [name for name, column in zip(names, found, strict=True) if column is None]:
            others = [column for column in self.columns if column not in found]
            close = suggestion(absent[0], others)
            hint = f" For '{absent[0]}': {close}" if close.startswith("Did") else ""
            raise TrustError(
                f"The source lacks {listed(absent)}, which {needed_by} needs.{hint}"
                " Add or rename columns in a SELECT; a column of NULLs counts as missing values.",
                code="missing_column",
            )
        return [column for column in found if column is not None]

    def among(self, names: Iterable[str]) -> list[str]:
        wanted = set(map(name_key, names))
        return [column for column in self.columns if name_key(column) in wanted]
