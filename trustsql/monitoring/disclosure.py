"""The catalog's views as they may leave the database: without figures or names of few rows.

The report, `publish`, the app, notifications and the assistant all read through `Disclosure`. The
rules for most views are in sql/monitoring/disclosure.sql.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

from trustsql.catalog.feature import CATEGORY_BINS, Feature
from trustsql.catalog.settings import read_settings
from trustsql.catalog.stored_versions import read_version
from trustsql.catalog.version import DamagedVersionError
from trustsql.catalog.views import read_view
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import Sql
from trustsql.metrics.fairness.rates import REVIEW
from trustsql.models.explanations.grids import CATEGORIES
from trustsql.monitoring.small_groups import WITHHELD_NAME, is_exact, withhold_small_groups
from trustsql.results import Row

_FAIRNESS_VIEWS = ("fairness", "fairness_history")
_WITHHELD_IN_PYTHON = (*_FAIRNESS_VIEWS, "fairness_gaps", "fairness_narratives", "causes")
_NAME_CATEGORIES = ("effects", "interaction_effects", "features")


class Disclosure:
    def __init__(self, engine: Engine, model: str | None = None) -> None:
        """With `model`, it serves only that model's rows, and need not read the other models."""
        self._engine, self._only = engine, {} if model is None else {"model": model}
        models = [row["model"] for row in read_view(engine, "models", (), **self._only)]
        self._least = {name: read_settings(engine, name).min_group_rows for name in models}
        self._default_least = read_settings(engine, None).min_group_rows

    def least(self, model: str) -> int:
        """The model's `min_group_rows`."""
        return self._least.get(model, self._default_least)

    def rows(self, view: str, order_by: Sequence[str] = (), **where: Any) -> list[Row]:
        """A view's rows. For fairness, `where` must select whole checks, as `run_id` does."""
        if view not in _WITHHELD_IN_PYTHON:
            return self._engine.rows(
                "engines/tables.select", table=self.query(view), where=where, order_by=order_by
            )
        rows = read_view(self._engine, view, order_by, **self._only | where)
        if view in _FAIRNESS_VIEWS:
            return [row for _, shown in self._checks(rows) for row in shown]
        if view == "causes":
            return [row | {"message": self.message_of(row)} for row in rows]
        checks = {
            (groups[0]["run_id"], groups[0]["attribute"]): (groups, shown)
            for groups, shown in self._checks(
                read_view(self._engine, "fairness", (), **self._only | where)
            )
        }
        may_show = _may_show_gap if view == "fairness_gaps" else _may_show_narrative
        return [row for row in rows if may_show(row, *checks[row["run_id"], row["attribute"]])]

    def query(self, view: str) -> Sql:
        """A subquery that stands for the view."""
        engine = self._engine
        if view in _WITHHELD_IN_PYTHON:
            columns = engine.columns(engine.render("monitoring/disclosure.whole", view=view))
            if view in _FAIRNESS_VIEWS:
                columns["withheld"] = Sql("varchar")
            rows = json.dumps(self.rows(view), default=str)
            return engine.render("monitoring/disclosure.from_json", rows=rows, columns=columns)
        return engine.render(
            "monitoring/disclosure.shareable",
            view=view,
            least=engine.render(
                "monitoring/disclosure.least", by_model=self._least, default=self._default_least
            ),
            common=self._common_categories if view in _NAME_CATEGORIES else [],
            withheld_name=WITHHELD_NAME,
        )

    def message_of(self, cause: Row) -> str:
        """A cause's message, or one without figures if any that it may quote is withheld."""
        model, kind = cause["model"], cause["kind"]
        scope = {"model": model, "version": cause["version"]}
        if kind == "fairness":
            history = read_view(
                self._engine, "fairness_history", (), **scope, attribute=cause["feature"]
            )
            flagged = [row for _, shown in self._checks(history) for row in shown]
            if any(row["status"] == REVIEW and not is_exact(row, "ratio") for row in flagged):
                return (
                    f"By '{cause['feature']}': review. A group's selection rate is below the limit."
                    " Its exact figures could reveal a small group, and are in trust.fairness."
                )
        if cause["row_count"] is not None and cause["row_count"] < self.least(model):
            about = " ".join(
                filter(
                    None, [kind.replace("_", " "), cause["feature"] and f"of '{cause['feature']}'"]
                )
            )
            return f"There is a cause for {about}, in few rows. Its figures are in trust.causes."
        return str(cause["message"])

    def _checks(self, rows: Sequence[Row]) -> Iterator[tuple[list[Row], list[Row]]]:
        """For each attribute of each check: its groups as measured, and as they may be shown."""
        checks = defaultdict(list)
        for row in rows:
            checks[row["check_id"], row["attribute"]].append(row)
        for groups in checks.values():
            yield groups, withhold_small_groups(groups, self.least(groups[0]["model"]))

    @cached_property
    def _common_categories(self) -> list[list[str]]:
        """The model, version, feature and name of each category that enough training rows have."""
        common = []
        for row in read_view(self._engine, "versions", (), **self._only):
            with suppress(DamagedVersionError):  # none of its names is known to be common
                version = read_version(self._engine, row["model"], row["version"])
                common += [
                    [version.model, str(version.version), feature.name, name]
                    for feature in version.features
                    for name in _common_names(feature, self.least(version.model))
                ]
        return common


def _common_names(feature: Feature, least: int) -> Iterator[str]:
    """Only the commonest categories have a bin each. For the next ones, a lower bound is used."""
    for at, name in enumerate(feature.categories[:CATEGORIES]):
        if at < CATEGORY_BINS:
            row_count = float(feature.counts[at])
        else:
            last_binned, rest = feature.counts[CATEGORY_BINS - 1 : CATEGORY_BINS + 1]
            row_count = (rest - (at - CATEGORY_BINS) * last_binned) / (len(feature.categories) - at)
        if row_count >= least:
            yield name


def _may_show_gap(gap: Row, groups: Sequence[Row], shown: Sequence[Row]) -> bool:
    exact = {row["group_value"] for row in shown if is_exact(row, gap["metric"])}
    return {gap["highest_group"], gap["lowest_group"]} <= exact


def _may_show_narrative(narrative: Row, groups: Sequence[Row], shown: Sequence[Row]) -> bool:
    """It may have been written before the limit was set or raised."""
    text = narrative["narrative"]
    by_name = {row["group_value"]: row for row in shown}
    for group in groups:
        name, now = group["group_value"], by_name.get(group["group_value"])
        if now is None:
            if re.search(rf"(?i)(?<!\w){re.escape(name)}(?!\w)", text):
                return False
        elif any(figure in text for figure in _as_quoted(group) - _as_quoted(now)):
            return False
    return True


def _as_quoted(group: Row) -> set[str]:
    """A group's figures, written as the assistant is given them."""
    rates = {f"{value:.1%}" for name, value in group.items() if name.endswith("_rate") and value}
    return rates | ({f"{group['ratio']:.3f}"} if group["ratio"] else set())
