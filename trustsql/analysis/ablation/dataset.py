"""Opens the data of an ablation: a private copy of the training table, and the holdout."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Any

from trustsql.analysis.ablation.options import Options
from trustsql.catalog.feature import Feature
from trustsql.catalog.settings import read_settings
from trustsql.catalog.stored_versions import find_model, read_version
from trustsql.catalog.version import Version
from trustsql.column_names import name_key
from trustsql.engines.engine import Engine
from trustsql.engines.names import find_table
from trustsql.engines.quoting import Sql, TableName
from trustsql.errors import TrustError, UsageError, counted, listed
from trustsql.models.training.labelled_source import open_labelled
from trustsql.models.training.splitting import Splitter
from trustsql.models.training.target import target_feature
from trustsql.models.training_source import training_source
from trustsql.results import Result, Row
from trustsql.sources.features.binding import bind, is_number_type, label_columns, text_columns
from trustsql.sources.features.profiling import read_categories, with_categories
from trustsql.sources.opening import DATA_FRAME, is_name, open_source
from trustsql.sources.relation import Relation

_HOLDOUT_SHARE = 0.2
_OWN_PREFIXES = ("_trust_", "__trust_")


@dataclass
class Workspace:
    """Temporary tables that last as long as the ablation, and its notes and warnings."""

    engine: Engine
    stack: ExitStack
    messages: Result = field(default_factory=Result)

    def sql(self, statement: str, /, **values: Any) -> Sql:
        return self.engine.render(f"analysis/ablation/{statement}", **values)

    def temporary(self, statement: str, /, **values: Any) -> TableName:
        return self.stack.enter_context(self.engine.temporary(self.sql(statement, **values)))

    def gathered(self, rows: Relation, most: int) -> Relation:
        """The rows in DuckDB, where models are fitted. From Spark, at most `most` are copied."""
        table = self.stack.enter_context(self.engine.gathered(rows.table, most))
        if table != rows.table and self.engine.count(rows.table) > most:
            self.messages.notes.append(
                f"Used a sample of {most:,} rows of {rows.description}, the `train_rows` setting."
            )
        return replace(rows, table=table)

    def fingerprint(self, table: TableName | Sql, columns: dict[str, Sql]) -> Row:
        found = self.engine.row("engines/tables.fingerprint", table=table, columns=columns)
        return found | {"columns": columns}


@dataclass(frozen=True)
class Dataset:
    """`rows` also has the columns that sql/analysis/ablation/rows.sql describes."""

    version: Version | None
    rows: Relation
    row_count: int
    alias: str  # what a check's subquery may call the training table
    keys: list[str]
    target: Feature | None
    holdout: Relation | None
    shared_rows: int | None
    checked: TableName  # `rows` in the source's engine, since a check may read other tables there

    @property
    def weight(self) -> str | None:
        """The version's weight column, unless that is now the target."""
        weight = self.version.weight if self.version else None
        is_target = weight and self.target and name_key(weight) == name_key(self.target.name)
        return None if is_target else weight


def open_dataset(space: Workspace, model: str, options: Options) -> Dataset:
    engine = space.engine
    version = _version(engine, model, options)
    learners = options.evaluate, options.estimator, options.algorithm
    if version and all(each is None for each in learners) and not options.runs_elsewhere:
        version.require_predictor()
    source = _source(space, version, options)
    if reserved := [name for name in source.columns if name.lower().startswith(_OWN_PREFIXES)]:
        raise TrustError(
            f"The names {listed(reserved)} are trustsql's own. Rename those columns.",
            code="duplicate_column",
        )
    inherited = version.keys if version and all(map(source.find, version.keys)) else []
    keys = [source.column(key) for key in (inherited if options.keys is None else options.keys)]
    # The user's evaluator has its own holdout, so a source that they name is not split.
    is_whole = options.evaluate is not None and options.source is not None
    target = _target(space, version, source, options, is_optional=is_whole)
    rows = replace(source, table=space.temporary("rows.in_order", source=source.table))
    holdout, shared_rows, most_rows = None, None, read_settings(engine, model).train_rows
    if options.holdout is not None or (target and not is_whole):
        if target is None:
            raise UsageError("`holdout` needs `target`, the column to predict.")
        holdout_splitter = _HoldoutSplitter(space, version, target, keys, most_rows)
        rows, holdout, shared_rows = holdout_splitter.split(rows, options)
    rows = space.gathered(rows, most_rows)
    table = space.temporary(
        "rows.identified",
        source=rows.table,
        columns=rows.columns,
        keys=keys,
        strata=[source.column(name) for name in options.stratify],
    )
    if not (row_count := engine.count(table)):
        raise TrustError(
            "No training rows are left. Check `source`, `holdout` and `keys`.",
            code="not_enough_data",
        )
    found = is_name(source.description) and find_table(engine, source.description)
    alias = found.table.name if found else "source"
    rows = replace(rows, table=table)
    checked = space.stack.enter_context(engine.beside(table, source.table))
    return Dataset(version, rows, row_count, alias, keys, target, holdout, shared_rows, checked)


def _version(engine: Engine, model: str, options: Options) -> Version | None:
    try:
        find_model(engine, model)
    except TrustError as error:
        if error.code != "not_found" or options.version is not None:
            raise
        if options.source is not None:
            return None
        raise TrustError(
            f"{error} To ablate without a model, give `source` and `target`.", code=error.code
        ) from error
    return read_version(engine, model, options.version)


def _source(space: Workspace, version: Version | None, options: Options) -> Relation:
    if options.source is not None:
        target = options.target or (version.target.column.name if version else "")
        exact = [each.name for each in version.features if each.trimmed] if version else []
        return space.stack.enter_context(open_labelled(space.engine, options.source, target, exact))
    assert version is not None
    way_out = "Pass `source` to say which rows to ablate, or train a new version."
    if version.source == DATA_FRAME:
        raise TrustError(
            f"{version} was trained on a data frame, which is not kept. {way_out}",
            code="rows_unavailable",
        )
    stored = training_source(version, version.source, way_out)
    try:
        source = space.stack.enter_context(open_source(space.engine, stored))
    except TrustError as error:
        raise TrustError(
            f"The source of {version} cannot be read. {error} {way_out}", code=error.code
        ) from error
    now, then = space.fingerprint(source.table, source.columns), version.source_fingerprint
    if now["hash_probe"] != then["hash_probe"]:
        raise TrustError(
            f"{version} was trained under another release of DuckDB, so its source cannot be shown"
            f" to be unchanged. {way_out}",
            code="source_changed",
        )
    if any(now[name] != value for name, value in then.items()):
        raise TrustError(
            f"The source '{version.source}' has changed since {version} was trained (then"
            f" {counted(then['row_count'], 'row')}, now {now['row_count']:,}). {way_out}",
            code="source_changed",
        )
    return source


def _target(
    space: Workspace,
    version: Version | None,
    source: Relation,
    options: Options,
    *,
    is_optional: bool,
) -> Feature | None:
    known = version.target.column if version else None
    name = options.target or (known.name if known else None)
    if name is None or (is_optional and not options.target and not source.find(name)):
        return None
    column, task = source.column(name), options.task and options.task.lower()
    if task is None and known and name_key(known.name) == name_key(name):
        if known.kind == "number":
            return Feature(column, "number")
        found = read_categories(space.engine, source.table, column, known)
        return with_categories(Feature(column, "category"), found)
    target, notes = target_feature(space.engine, source, column, task)
    space.messages.notes += notes
    return target


def _has_separate_holdout(version: Version) -> bool:
    """A score made elsewhere that was given no holdout has its whole source as its baseline."""
    is_source = version.predictor is None and not version.recipe.get("holdout")
    return bool(version.holdout_rows) and not is_source


@dataclass(frozen=True)
class _HoldoutSplitter:
    """Separates the training rows from the holdout, and counts those that are in both."""

    space: Workspace
    version: Version | None
    target: Feature
    keys: Sequence[str]
    most_rows: int

    def split(self, source: Relation, options: Options) -> tuple[Relation, Relation, int]:
        space, version, wanted = self.space, self.version, options.holdout
        if wanted is None and version and _has_separate_holdout(version):
            share = version.recipe.get("holdout")
            is_as_trained = options.source is None and list(self.keys) == version.keys
            is_as_trained &= name_key(self.target.name) == name_key(version.target.column.name)
            if not (is_as_trained and isinstance(share, float) and "seed" in version.recipe):
                return self._apart_from(source, self._stored_holdout(version))
            wanted = share  # the same split of the same rows
        if wanted is None or isinstance(wanted, float | int):
            splitter = Splitter(space.engine, source, self.target, self.keys, self._time(source))
            share = _HOLDOUT_SHARE if wanted is None else wanted
            split = space.stack.enter_context(splitter.split(share, self.most_rows))
            space.messages.notes += split.notes
            rows, holdout = split.fitted, split.holdout
        else:
            as_text = text_columns(version.features) if version else []
            as_text += label_columns(self.target, self.target.name)
            given = space.stack.enter_context(open_source(space.engine, wanted, as_text))
            rows = self._capped(self._labelled(source))
            holdout = space.gathered(self._labelled(given), self.most_rows)
        shared = space.engine.count(rows.table) - space.engine.count(self._unshared(rows, holdout))
        if shared:
            space.messages.warnings.append(
                f"The holdout shares {counted(shared, 'row')} with the training table. A version"
                " that removes them will look worse than it is."
            )
        return rows, holdout, shared

    def _time(self, source: Relation) -> str | None:
        column = self.version.time_column if self.version else None
        return source.find(column) if column else None

    def _stored_holdout(self, version: Version) -> Relation:
        table = version.row_table(self.space.engine, "holdout")
        columns = self.space.engine.columns(table)
        own = {name: kind for name, kind in columns.items() if not name.startswith(_OWN_PREFIXES)}
        return self._labelled(Relation(table, own, f"the holdout of {version}"))

    def _apart_from(self, source: Relation, holdout: Relation) -> tuple[Relation, Relation, int]:
        engine, labelled = self.space.engine, self._labelled(source)
        rows = replace(source, table=self._unshared(labelled, holdout))
        if shared := engine.count(labelled.table) - engine.count(rows.table):
            self.space.messages.notes.append(
                f"Left out {counted(shared, 'row')} shared with {holdout.description}."
            )
        return self._capped(rows), holdout, shared

    def _labelled(self, rows: Relation) -> Relation:
        (target,) = bind([self.target], rows, "the ablation")
        table = self.space.temporary("rows.labelled", source=rows.table, target=target)
        labelled = self.space.engine.count(table)
        if not labelled:
            raise TrustError(
                f"No row of {rows.description} has a value in '{target.column}'.",
                code="not_enough_data",
            )
        if unlabelled := self.space.engine.count(rows.table) - labelled:
            self.space.messages.notes.append(
                f"Left out {counted(unlabelled, 'row')} of {rows.description} with no value in"
                f" '{target.column}'."
            )
        return replace(rows, table=table)

    def _capped(self, rows: Relation) -> Relation:
        if self.space.engine.count(rows.table) <= self.most_rows:
            return rows
        self.space.messages.notes.append(
            f"Ablated a sample of {self.most_rows:,} rows, the `train_rows` setting."
        )
        table = self.space.temporary(
            "rows.sample", source=rows.table, columns=rows.columns, limit=self.most_rows
        )
        return replace(rows, table=table)

    def _unshared(self, rows: Relation, holdout: Relation) -> TableName:
        """The rows that are not in the holdout, by their keys and time, or else by their values."""
        time = self._time(rows)
        keys = [*self.keys, *([time] if time else [])] if self.keys else []
        common = [name for name in rows.among(holdout.columns) if name != self.target.name]
        if not common:
            raise TrustError(
                "The holdout has none of the source's columns but the target.",
                code="missing_column",
            )
        keys = keys if all(map(holdout.find, keys)) else []

        def identity(side: Relation) -> Sql:
            def typed(names: Sequence[str]) -> dict[str, bool]:
                found = map(side.column, names)
                return {name: is_number_type(side.columns[name]) for name in found}

            return self.space.sql("rows.case_digest", keys=typed(keys), values=typed(common))

        return self.space.temporary(
            "rows.unshared",
            source=rows.table,
            identity=identity(rows),
            holdout=holdout.table,
            held_identity=identity(holdout),
        )
