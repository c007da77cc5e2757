"""Applies the settings that a macro gives beside its operation's own arguments."""

import json
from collections.abc import Iterable
from typing import Any

from trustsql.catalog.dbt_nodes import applied_digest, save_applied_digest
from trustsql.catalog.settings import read_settings
from trustsql.catalog.stored_versions import read_version
from trustsql.catalog.version import hash_of
from trustsql.errors import TrustError, UsageError
from trustsql.interfaces.dbt.node import Node
from trustsql.results import Row
from trustsql.sources.opening import open_source

_EXAMPLES = {
    "settings": "{'decay_limit': 0.1}",
    "fairness": "{'attributes': ['area'], 'favourable': false}",
    "reasons": "{'toward': true, 'method': 'shap'}",
}


def split_settings(options: Row, *, has_reasons: bool = True) -> tuple[Row, Row]:
    """The operation's own options, and the settings. To `score`, `reasons` is also a number."""
    names = {"threshold", *_EXAMPLES}
    if not has_reasons and not isinstance(options.get("reasons"), dict):
        names.remove("reasons")
    settings = {name: options[name] for name in names if options.get(name) is not None}
    for name in settings.keys() & _EXAMPLES.keys():
        if not isinstance(settings[name], dict):
            raise UsageError(f"`{name}` must be a mapping, such as {_EXAMPLES[name]}.")
    return {name: value for name, value in options.items() if name not in names}, settings


def apply_settings(node: Node, model: str, settings: Row, versions: Iterable[int | None]) -> None:
    """Change what differs. A threshold and reasons belong to each version; None is production's."""
    engine = node.engine
    if limits := settings.get("settings"):
        for name, value in limits.items():
            _rely_on(node, f"'{model}'", name, value)
        now = read_settings(engine, model)
        if changed := {
            name: value
            for name, value in limits.items()
            if _as_json(getattr(now, name, None)) != _as_json(value)
        }:
            node.perform("configure", changed, model=model)
    if groups := settings.get("fairness"):
        _rely_on(node, f"'{model}'", "fairness", groups)
        node.report(node.perform("set_fairness", groups, model=model))
    decides = node.operation in {"score", "monitor"}
    if not (decides or settings.keys() & {"threshold", "reasons"}):
        return
    found = [read_version(engine, model, number) for number in versions]
    for version in {each.version: each for each in found}.values():
        which = {"model": model, "version": version.version}
        threshold = settings.get("threshold", version.threshold)
        if decides or "threshold" in settings:
            value = float(threshold) if isinstance(threshold, int) else threshold
            _rely_on(node, str(version), "threshold", value)
        if threshold != version.threshold:
            given = {"threshold": threshold}
            node.report(node.perform("set_threshold", given, **which, yes=True))
        if reasons := settings.get("reasons"):
            _rely_on(node, str(version), "reasons", reasons)
            digest = digest_of(node, reasons, [reasons.get("background")])
            if node.is_refresh or digest != applied_digest(
                engine, model, version.version, "reasons"
            ):
                node.report(node.perform("set_reasons", reasons, **which, clear=True))
                save_applied_digest(engine, model, version.version, "reasons", digest)


def _rely_on(node: Node, owner: str, name: str, value: Any) -> None:
    """Refuse a second value in one command, or tables would depend on the order of their nodes."""
    wanted = _as_json(value)
    other, used = node.invocation.settings.setdefault((owner, name), (node.table, wanted))
    if used != wanted:
        raise TrustError(
            f"`{name}` belongs to {owner}, so all of its nodes share it. This node gives {wanted},"
            f" but '{other}' was built with {used}. Give it only on the node that makes the model,"
            " or give the same on every node that uses it.",
            code="ambiguous",
        )


def digest_of(node: Node, options: Any, sources: Iterable[str | None]) -> str:
    """Changes with the options, and with the rows of the sources."""
    parts = [options]
    for source in filter(None, sources):
        with open_source(node.engine, source) as rows:
            found = node.engine.row(
                "engines/tables.fingerprint", table=rows.table, columns=rows.columns
            )
            parts.append([list(rows.columns), found])
    return hash_of(_as_json(parts).encode())


def _as_json(value: Any) -> str:
    return json.dumps(value, default=str, sort_keys=True)
