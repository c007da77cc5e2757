"""Data checks, and the rows that fail them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from trustsql.analysis.ablation.dataset import Dataset, Workspace
from trustsql.analysis.ablation.entries import Entry
from trustsql.analysis.ablation.expressions import Expression, Expressions, errors_attributed_to
from trustsql.engines.quoting import Sql, TableName
from trustsql.errors import TrustError, UsageError, suggestion

_KEYS = ("sql", "params", "scope", "unique", "keep", "order_by")
_DIRECTION = re.compile(r"\s+(asc|desc)\s*$", re.IGNORECASE)


@dataclass(frozen=True)
class Check:
    name: str
    entry: Entry
    params: dict[str, Any]
    passes: Sql | None = None  # None if it is not about single rows
    failures: TableName | None = None  # None if it is left out
    failing_rows: int | None = None
    note: str | None = None  # why it is left out


class Checks:
    def __init__(self, space: Workspace, dataset: Dataset, given: Mapping[str, Any]) -> None:
        self._space, self._dataset = space, dataset
        self.expressions = Expressions(space.engine)
        self.all: dict[str, Check] = {}
        for name, definition in given.items():
            entry = Entry(f"The check '{name}'", definition, _KEYS)
            check = self.flagged(Check(str(name), entry, entry.mapping("params")))
            if check.note:
                space.messages.notes.append(f"Left out the check '{name}': {check.note}.")
            self.all[check.name] = check

    def named(self, name: str) -> Check:
        if name not in self.all:
            raise UsageError(f"There is no check named '{name}'. {suggestion(name, self.all)}")
        return self.all[name]

    def failures(self, names: Sequence[str] | None = None) -> dict[str, TableName]:
        """The failing rows of each of these checks that is not left out. By default, of all."""
        chosen = self.all.values() if names is None else map(self.named, names)
        return {check.name: check.failures for check in chosen if check.failures}

    def flagged(self, check: Check) -> Check:
        """The check with its failures, for the `params` that it has now."""
        check = replace(check, passes=self._passes(check), failures=None, note=None)
        if check.passes is None:
            return replace(check, note="it is about the whole table, not about single rows")
        space, dataset = self._space, self._dataset
        query = space.sql(
            "sets.failures", rows=dataset.checked, alias=dataset.alias, passes=check.passes
        )
        with errors_attributed_to(check.entry.owner):
            failures = space.stack.enter_context(space.engine.gathered(query, dataset.row_count))
        failing_rows = self._space.engine.count(failures)
        note = {0: "no row fails it", self._dataset.row_count: "every row fails it"}.get(
            failing_rows
        )
        return replace(
            check, failures=None if note else failures, failing_rows=failing_rows, note=note
        )

    def per_row(self, owner: str, text: str, params: Mapping[str, Any]) -> Sql:
        """An expression that has a value for each row."""
        found = self.expressions.read(owner, text, params)
        if found.is_aggregate:
            raise TrustError(
                f"{owner} has an aggregate, but needs a value for each row. Add `over ()` to it.",
                code="invalid_argument",
            )
        return found.sql

    def type_of(self, owner: str, expression: Sql) -> str:
        dataset = self._dataset
        query = self._space.sql(
            "sets.values_of", rows=dataset.checked, alias=dataset.alias, expression=expression
        )
        with errors_attributed_to(owner):
            return str(self._space.engine.columns(query)["value"])

    def _passes(self, check: Check) -> Sql | None:
        entry = check.entry
        if ("sql" in entry) == ("unique" in entry):
            raise UsageError(f"{entry.owner} needs either a SQL predicate or `unique`.")
        scope = self._predicate(check, "scope") if "scope" in entry else None
        if scope and scope.is_aggregate:
            return None
        if "unique" in entry:
            passes = self._is_kept_copy(check, scope.sql if scope else None)
        elif "keep" in entry or "order_by" in entry:
            raise UsageError(f"{entry.owner} has `keep` or `order_by`, which are for `unique`.")
        elif (predicate := self._predicate(check, "sql")).is_aggregate:
            return None
        else:
            passes = predicate.sql
        return self._space.sql("sets.scoped", passes=passes, scope=scope.sql) if scope else passes

    def _predicate(self, check: Check, key: str) -> Expression:
        owner = check.entry.owner + ("'s scope" if key == "scope" else "")
        found = self.expressions.read(owner, check.entry.text(key), check.params)
        if (sql_type := self.type_of(owner, found.sql)) != "BOOLEAN":
            raise TrustError(
                f"{owner} gives a value of type {sql_type}, not true or false. Write what good"
                " rows satisfy, such as `age >= 18`.",
                code="invalid_argument",
            )
        return found

    def _is_kept_copy(self, check: Check, scope: Sql | None) -> Sql:
        entry, rows = check.entry, self._dataset.rows
        names = entry.texts("unique")
        order = []
        for text in entry.texts("order_by") if "order_by" in entry else []:
            direction = None if rows.find(text) else _DIRECTION.search(text)
            column = rows.column(text[: direction.start()] if direction else text)
            order.append((column, bool(direction and direction[1].lower() == "desc")))
        return self._space.sql(
            "sets.is_kept_copy",
            columns=list(rows.columns) if names == ["*"] else [rows.column(each) for each in names],
            null_passes=names != ["*"],
            scope=scope,
            keep=entry.choice("keep", ("first", "last", "none")),
            order=order,
        )
