"""Builds the nodes that make a model's versions. Each is a view of trust.versions."""

import re
from collections.abc import Callable
from pathlib import Path

from trustsql.catalog.dbt_nodes import applied_digest, save_applied_digest, save_maker
from trustsql.catalog.dbt_views import create_versions_view
from trustsql.catalog.feature import Feature
from trustsql.catalog.numbers import newest_version
from trustsql.catalog.stored_versions import find_model
from trustsql.catalog.version import Target, hash_of
from trustsql.interfaces.dbt.model_names import name_to_make
from trustsql.interfaces.dbt.node import Node
from trustsql.interfaces.dbt.settings import apply_settings, digest_of, split_settings
from trustsql.models.creation import VersionResult
from trustsql.results import Row
from trustsql.sources.relation import Relation

_FRACTIONAL = ("DOUBLE", "FLOAT", "DECIMAL")
_NO_THRESHOLD = re.compile(r"( The version|^'.*' version \d+) has no threshold[,;] .*")


def train(node: Node) -> None:
    def make(model: str, options: Row) -> VersionResult:
        result: VersionResult = node.perform(
            "train", options, source=node.sql, model=model, if_changed=not node.is_refresh
        )
        return result

    _build(node, make)


def register(node: Node) -> None:
    def make(model: str, options: Row) -> VersionResult | None:
        engine, artifact = node.engine, Path(options.get("artifact") or "")
        content = hash_of(artifact.read_bytes()) if artifact.is_file() else None
        # The options that only decide what happens to a new version do not call for one.
        ignored = {"holdout", "promote", "metric", "allow_threshold_drop"}
        own = {name: value for name, value in options.items() if name not in ignored}
        digest = digest_of(node, [own, content], [node.sql, options.get("holdout")])
        newest = newest_version(engine, model)
        stored = newest and applied_digest(engine, model, newest, "register")
        if digest == stored and not node.is_refresh:
            return None
        result: VersionResult = node.perform("register", options, source=node.sql, model=model)
        save_applied_digest(engine, model, result.version, "register", digest)
        return result

    _build(node, make)


def _build(node: Node, make: Callable[[str, Row], VersionResult | None]) -> None:
    engine = node.engine
    options, settings = split_settings(node.options)
    model = name_to_make(node, options.pop("model", None))
    before = newest_version(engine, model)
    if node.is_empty:
        node.bind(node.operation, options, source=node.sql, model=model)
        target = _likely_target(node, options)
        if not before:
            has_codes = bool(settings.get("reasons", {}).get("codes"))
            node.untrained[node.table.schema, node.table.name] = target, has_codes
    else:
        if "threshold" in settings:  # the new version gets it below
            options.setdefault("allow_threshold_drop", True)
        result = make(model, options)
        newest = newest_version(engine, model)
        if result and newest != before:
            node.report(result)
            if "threshold" in settings:  # what is said of its absence no longer holds
                node.notes = [
                    each for each in (_NO_THRESHOLD.sub("", note) for note in node.notes) if each
                ]
        else:
            node.notes.append(f"'{model}' is unchanged, at version {newest}.")
        save_maker(engine, model, node.table, node.target_schema)
        in_production = [None] if find_model(engine, model)["production_version"] else []
        apply_settings(node, model, settings, [newest, *in_production])
    create_versions_view(engine, node.table, model)


def _likely_target(node: Node, options: Row) -> Target:
    """With no rows to count its classes in, only the target's type and `task` can tell."""
    source = Relation(node.table, node.engine.columns(node.subquery), node.sql)
    name = source.column(options["target"])
    sql_type, task = source.columns[name], (options.get("task") or "").lower()
    if task in {"regression", "forecast"} or (not task and sql_type.startswith(_FRACTIONAL)):
        return Target(Feature(name, "number"), "DOUBLE")
    labels = ("a", "b", "c") if task == "multiclass" else ("a", "b")
    return Target(Feature(name, "category", categories=labels), str(sql_type))
