"""Puts a run's rows into groups, and counts them."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from itertools import pairwise

from trustsql.catalog.feature import number_text
from trustsql.catalog.version import Version
from trustsql.column_names import name_key
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import Sql, identifier
from trustsql.errors import TrustError
from trustsql.metrics.fairness.control import JOINED
from trustsql.metrics.matching import Matched, median_of
from trustsql.metrics.periods import MOST_PERIODS
from trustsql.sources.features.profiling import exact_spellings
from trustsql.sources.relation import Relation

Groups = dict[str, Counter[str]]

MAX_GROUPS = 1_000
MISSING_GROUP = "(missing)"
_MOST_UNBANDED = 10
_AGE = re.compile(r"(?i)(^|[\W_])age($|[\W_])")
_AGE_EDGES = [25.0, 35.0, 45.0, 55.0, 65.0]


@dataclass(frozen=True)
class Attribute:
    """An attribute's SQL over scored rows, and its bands' names if it is a number."""

    expression: Sql
    bands: list[str]
    exact: Sequence[str] = ()  # spellings that the model keeps apart, such as 'a' and 'A'


def read_attribute(
    engine: Engine, version: Version, scored: Relation, name: str, edges: Sequence[float] | None
) -> Attribute:
    column = scored.column(name)
    survey = engine.row("metrics/fairness.survey", rows=scored.table, column=column)
    is_number = survey["numbers"] >= survey["valued"]
    if edges is not None and not is_number:
        raise TrustError(
            f"'{name}' has `bands`, but holds something other than numbers.", code="invalid_value"
        )
    if edges is None and is_number and survey["different"] > _MOST_UNBANDED:
        edges = _AGE_EDGES if _AGE.search(name) else _quartiles(engine, version, scored, name)
    if edges is None:
        return Attribute(identifier(column), [], _exact_spellings(version, name))
    expression = engine.render("metrics/fairness.band", column=column, edges=edges)
    return Attribute(expression, band_names(edges))


def band_names(edges: Sequence[float]) -> list[str]:
    texts = list(map(number_text, edges))
    between = [f"{low} to under {high}" for low, high in pairwise(texts)]
    return [f"under {texts[0]}", *between, f"{texts[-1]} and over"]


def _exact_spellings(version: Version, name: str) -> list[str]:
    """If the model tells two spellings of a feature apart, it can treat their rows differently."""
    same = [feature for feature in version.features if name_key(feature.name) == name_key(name)]
    return exact_spellings(same[0]) if same else []


def _quartiles(engine: Engine, version: Version, scored: Relation, name: str) -> list[float]:
    """The reference's, where it has the column, so that every run has the same bands."""
    table = version.row_table(engine, "reference")
    for rows in (Relation(table, engine.columns(table), "the reference"), scored):
        column = rows.find(name)
        if column and (
            found := engine.value("metrics/fairness.quartiles", rows=rows.table, column=column)
        ):
            return sorted(set(found))
    raise TrustError(f"'{name}' has no numbers to make bands from.", code="invalid_value")


def count_groups(
    engine: Engine,
    version: Version,
    matched: Matched,
    attributes: dict[str, Attribute],
    favourable: int,
    *,
    has_decisions: bool,
    has_answers: bool,
) -> dict[date | None, Groups]:
    """Each group's counts in each period, and under None in the whole run.

    `attributes` are by their columns in the matched table.
    """
    target = version.target
    found = engine.rows(
        "metrics/fairness.count_groups",
        matched=matched.table,
        middle=None if target.labels else median_of(engine, matched, "predicted"),
        is_weighted="weight" in engine.columns(matched.table),
        is_tallied=matched.is_tallied,
        columns=list(attributes),
        exact=[attribute.exact for attribute in attributes.values()],
        target=target,
        favourable=favourable,
        has_decisions=has_decisions,
        has_answers=has_answers,
        errors_about=favourable if target.positive is None else target.positive,
        limit=(MAX_GROUPS + 1) * (MOST_PERIODS + 1),
    )
    if len({tuple(row["spellings"]) for row in found}) > MAX_GROUPS:
        raise TrustError(
            f"It has more than {MAX_GROUPS:,} groups. Group its values in the source.",
            code="limit_exceeded",
        )
    # Rows come largest first, so a group is named in its commonest spelling.
    names: dict[tuple[int, str | None], str] = {}
    ordered = []
    for row in found:
        period, parts = row.pop("own_period"), []
        for at, (attribute, key, spelling) in enumerate(
            zip(attributes.values(), row.pop("match_keys"), row.pop("spellings"), strict=True)
        ):
            band = int(key) if attribute.bands and key else 0
            name = (
                MISSING_GROUP
                if key is None
                else attribute.bands[band]
                if attribute.bands
                else spelling
            )
            parts.append((key is None, band, names.setdefault((at, key), name)))
        ordered.append((parts, period, {name: count or 0 for name, count in row.items()}))
    periods = defaultdict[date | None, Groups](lambda: defaultdict(Counter))
    for parts, period, counts in sorted(ordered, key=lambda each: each[0]):
        name = JOINED.join(name for _, _, name in parts)
        periods[None][name].update(counts)
        if period:
            periods[period][name].update(counts)
    return periods
