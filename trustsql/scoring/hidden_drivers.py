"""Finds what one-at-a-time effects cannot show, and names the way out."""

from collections.abc import Iterator, Sequence

from trustsql.catalog.version import Version
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import Sql
from trustsql.errors import counted
from trustsql.sources.features.binding import Bound
from trustsql.udfs.question import Question

_MOST_IMPORTANT = 3
_IMPORTANT_FROM = 0.25  # of the most important feature's sensitivity
_HIDDEN_FROM = 0.8  # of the rows given one answer
_FEWEST_ROWS = 10


def hidden_drivers(
    engine: Engine, rows: Sql, version: Version, bounds: Sequence[Bound], question: Question
) -> Iterator[str]:
    """Notes about a run's scored rows."""
    if question.method == "shap":
        return
    yield from _at_typical(engine, rows, version, bounds, question)
    if question.toward is not None:
        label = version.target.labels[question.toward]
        counts = engine.row("scoring/reasons.without_reasons", rows=rows, label=label)
        yield from without_reasons(label, **counts)


def without_reasons(label: str, row_count: int, unexplained_rows: int) -> Iterator[str]:
    if unexplained_rows:
        yield (
            f"{unexplained_rows:,} of the {counted(row_count, 'row')} given '{label}'"
            f" {'has' if unexplained_rows == 1 else 'have'} no reason toward it: no one feature at"
            f" its typical value makes '{label}' less likely. Pass method='shap', which also sees"
            " features that act together."
        )


def _at_typical(
    engine: Engine, rows: Sql, version: Version, bounds: Sequence[Bound], question: Question
) -> Iterator[str]:
    """Important features that are hidden because most rows hold their typical value."""
    ranked = sorted(
        zip(bounds, version.typical, strict=True), key=lambda pair: -pair[0].feature.sensitivity
    )
    least = _IMPORTANT_FROM * ranked[0][0].feature.sensitivity
    important = [pair for pair in ranked[:_MOST_IMPORTANT] if pair[0].feature.sensitivity > least]
    if not important:
        return
    groups = engine.rows(
        "scoring/output.at_typical",
        rows=rows,
        target=version.target,
        bounds=[bound for bound, _ in important],
        typical=[typical for _, typical in important],
    )
    if question.toward is not None:
        groups = [
            each for each in groups if each["label"] == version.target.labels[question.toward]
        ]
    groups = [each for each in groups if each["row_count"] >= _FEWEST_ROWS]
    for position, (bound, typical) in enumerate(important):
        shares = {
            each["label"]: each["typical_rows"][position] / each["row_count"] for each in groups
        }
        label = max(shares, key=shares.__getitem__, default=None)
        if shares and shares[label] >= _HIDDEN_FROM:
            given = "" if label is None else f" given '{label}'"
            yield (
                f"'{bound.feature.name}' is among the model's most important features, but is"
                f" hidden from the reasons of {shares[label]:.0%} of the rows{given}: they hold"
                f" its typical value, '{bound.feature.text_of(typical)}'. To see it, pass"
                " method='shap', or choose another typical value with `set_reasons`."
            )
