"""The notes about a run's reasons: what they mean, and what they cannot show."""

from collections.abc import Iterator, Sequence

from trustsql.catalog.run_effects import rows_by_answer
from trustsql.catalog.version import Version
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import Sql
from trustsql.errors import counted
from trustsql.models.effect_basis import EffectBasis
from trustsql.models.questions import no_reasons
from trustsql.scoring.writing import Scoring
from trustsql.sources.features.binding import Bound
from trustsql.udfs.question import Question

_MOST_IMPORTANT = 3
_IMPORTANT_FROM = 0.25  # of the most important feature's sensitivity
_HIDDEN_FROM = 0.8  # of the rows given one answer
_FEWEST_ROWS = 10
_NEARLY_ALL = 0.9  # of a run's rows


def notes_on_reasons(
    engine: Engine, scoring: Scoring, basis: EffectBasis | None, run_id: int, rows: Sql
) -> Iterator[str]:
    """`rows` are the run's scored rows. Its reasons must have been counted."""
    version, question = scoring.version, scoring.question
    if basis is None:
        yield no_reasons(version)
        return
    if version.reasons.codes and not scoring.has_codes:
        yield "There are no reason codes, because they explain another label than `toward`."
    yield str(basis)
    if version.target.task == "binary" and question.toward is None:
        yield from _rare_answer(version, rows_by_answer(engine, run_id))
    if question.method == "shap":
        return
    if question.method == "typical":
        yield from _at_typical(engine, rows, version, scoring.bounds, question)
    if question.toward is not None:
        label = version.target.labels[question.toward]
        counts = engine.row("scoring/reasons.without_reasons", rows=rows, label=label)
        yield from without_reasons(label, **counts)


def _rare_answer(version: Version, answers: dict[str, int]) -> Iterator[str]:
    """For a rare event, nearly every row's reasons explain why it will not happen."""
    total = sum(answers.values())
    usual = max(answers, key=answers.__getitem__, default=None)
    if usual is None or total < _FEWEST_ROWS or answers[usual] < _NEARLY_ALL * total:
        return
    other = next(label for label in version.target.labels if label != usual)
    yield (
        f"{answers[usual] / total:.1%} of the rows were given '{usual}', so their reasons explain"
        f" '{usual}'. To see what pushes each row toward '{other}', pass toward='{other}'."
    )


def without_reasons(label: str, row_count: int, unexplained_rows: int) -> Iterator[str]:
    if unexplained_rows:
        yield (
            f"{unexplained_rows:,} of the {counted(row_count, 'row')} given '{label}'"
            f" {'has' if unexplained_rows == 1 else 'have'} no reason toward it: no change of one"
            f" feature makes '{label}' less likely. Pass method='shap', which also sees"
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
