"""A plan: the versions of the training table, their evaluations, and what is compared with what."""

import hashlib
import json
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from trustsql.analysis.ablation.checks import Checks
from trustsql.analysis.ablation.dataset import Dataset, Workspace
from trustsql.analysis.ablation.options import Options
from trustsql.coded_rows import Array
from trustsql.engines.quoting import Sql, TableName
from trustsql.errors import TrustError, UsageError
from trustsql.results import Row

RowSet = TableName | Sql  # has the column `_trust_position`
# For each repeat, a weighted sum of evaluations. Only a Shapley value has more than one term.
Arm = list[dict[str, float]]
FULL = "full"


@dataclass(frozen=True)
class TableVersion:
    """One version of the training table. Versions with equal rows have equal keys."""

    key: str
    rows: Sql
    row_count: int
    packed: bytes | None  # a compressed mask of the rows that it keeps; None if it changes values

    def kept(self, row_count: int) -> Array:
        assert self.packed is not None
        bits = np.frombuffer(zlib.decompress(self.packed), np.uint8)
        return np.unpackbits(bits, count=row_count).astype(bool)


@dataclass(frozen=True)
class Evaluation:
    key: str
    table: TableVersion
    seed: int
    variant: str  # the first variant that needed it

    def __str__(self) -> str:
        return f"'{self.variant}' with seed {self.seed}"


@dataclass(frozen=True, kw_only=True)
class Variant:
    """A change to the training table, and the evaluations that its effect is computed from.

    To help, `tested` must beat `control` and be no worse than `base`. By default, `tested` is the
    variant's own `arm` and `base` is the full table.
    """

    name: str
    kind: str
    arm: Arm
    rows_removed: int = 0
    rows_changed: int = 0
    control: Arm | None = None
    is_compared_with_control: bool = True  # otherwise the control only gives a variance
    tested: Arm | None = None
    base: Arm | None = None
    alone: str | None = None  # the variant that drops only this one's check
    catches: list[Row] = field(default_factory=list)


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:24]


class Plan:
    def __init__(
        self,
        space: Workspace,
        dataset: Dataset,
        checks: Checks,
        options: Options,
        evaluator: Row,
        *,
        ignores_seed: bool,
    ) -> None:
        """`evaluator` is whatever, besides the rows and the seed, decides a result."""
        self.space, self.dataset, self.checks, self.options = space, dataset, checks, options
        self.ignores_seed = ignores_seed
        self.evaluations: dict[str, Evaluation] = {}
        self.variants: dict[str, Variant] = {}
        self._data = self._fingerprint(dataset.rows.table)
        self._context = digest(self._data, evaluator)
        self._tables: dict[RowSet, TableVersion] = {}
        self._draws: dict[int, TableName] = {}
        self.nothing = self.union([])
        self.full_table = self.without(self.nothing)
        self.full = self.fixed(FULL, self.full_table)

    @property
    def plan_id(self) -> str:
        return digest(sorted(self.evaluations))

    def add(self, variant: Variant) -> None:
        if variant.name == FULL or self.variants.setdefault(variant.name, variant) != variant:
            raise UsageError(
                f"Two versions of the table would be named '{variant.name}'. Rename the check, or"
                " give the variant a `name`."
            )
        share = variant.rows_removed / self.dataset.row_count
        warning = f"'{variant.name}' removes {share:.0%} of the rows, more than `max_removed`."
        if share > self.options.max_removed and warning not in self.space.messages.warnings:
            self.space.messages.warnings.append(warning)

    def union(self, sets: Iterable[RowSet]) -> Sql:
        return self.space.sql("sets.union_of", sets=list(sets))

    def without(self, removed: RowSet) -> TableVersion:
        if removed not in self._tables:
            query = self.space.sql("sets.positions", chosen=removed)
            (positions,) = self.space.engine.execute(query).fetchnumpy().values()
            kept = np.ones(self.dataset.row_count, bool)
            kept[positions] = False
            bits = np.packbits(kept).tobytes()
            self._tables[removed] = TableVersion(
                hashlib.sha256(bits).hexdigest(),
                self.space.sql("versions.without", rows=self.dataset.rows.table, removed=removed),
                int(kept.sum()),
                zlib.compress(bits, 1),
            )
        return self._tables[removed]

    def size(self, chosen: RowSet) -> int:
        return self.dataset.row_count - self.without(chosen).row_count

    def changed(self, rows: Sql) -> TableVersion:
        found = self._fingerprint(rows)
        if found == self._data:
            return self.full_table
        return TableVersion(digest(found), rows, found["row_count"], None)

    def fixed(self, name: str, table: TableVersion) -> Arm:
        """An arm that trains on the same table in every repeat."""
        return self.redrawn(name, [table] * self.options.repeats)

    def redrawn(self, name: str, tables: Sequence[TableVersion]) -> Arm:
        """An arm that trains on a table of its own in each repeat."""
        seeds = self.options.seeds
        is_once = self.ignores_seed and len({table.key for table in tables}) == 1
        return [
            {self.evaluation(name, table, seeds[0] if is_once else seed).key: 1.0}
            for table, seed in zip(tables, seeds, strict=True)
        ]

    def evaluation(self, name: str, table: TableVersion, seed: int) -> Evaluation:
        key = digest(self._context, table.key, seed)
        found = self.evaluations.setdefault(key, Evaluation(key, table, seed, name))
        self.require_within_limit(len(self.evaluations))
        return found

    def require_within_limit(self, evaluations: int) -> None:
        if evaluations > self.options.max_evaluations:
            raise TrustError(
                f"This plan needs more than {self.options.max_evaluations:,} evaluations. Ask for"
                " fewer variants or repeats, or raise `max_evaluations`.",
                code="limit_exceeded",
            )

    def control(self, like: RowSet, base: RowSet | None = None) -> Arm | None:
        """Each repeat removes `base`, plus as many random rows as `like` has outside `base`."""
        if self.options.control == "none":
            return None
        drawn = [self.drawn(like, seed, base) for seed in self.options.seeds]
        tables = [self.without(self.union([base, each]) if base else each) for each in drawn]
        return self.redrawn(
            f"control of {self.dataset.row_count - tables[0].row_count} rows", tables
        )

    def drawn(self, like: RowSet, seed: int, base: RowSet | None = None) -> Sql:
        return self.space.sql("sets.drawn", draws=self.draws(seed), like=like, base=base)

    def draws(self, seed: int) -> TableName:
        if seed not in self._draws:
            rows = self.dataset.rows.table
            self._draws[seed] = self.space.temporary("sets.draws", rows=rows, seed=seed)
        return self._draws[seed]

    def _fingerprint(self, rows: TableName | Sql) -> Row:
        types = self.space.engine.columns(rows)
        names = [*self.dataset.rows.columns, "_trust_position"]
        return self.space.fingerprint(rows, {name: types[name] for name in names})

    def query(self, table: TableVersion) -> Sql:
        """A version as its evaluator sees it: the source's columns, in a repeatable order."""
        return self.space.sql("versions.shown", rows=table.rows, columns=self.dataset.rows.columns)
