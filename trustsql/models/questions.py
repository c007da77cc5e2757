"""Turns a user's options, and a version's defaults, into a request to the UDF."""

from dataclasses import replace

from trustsql.catalog.runs import Run
from trustsql.catalog.stored_versions import read_reason_defaults, stored_reason_defaults
from trustsql.catalog.version import Version
from trustsql.engines.engine import Engine
from trustsql.errors import TrustError, UsageError, suggestion
from trustsql.models.backgrounds import current_background
from trustsql.results import Row
from trustsql.sources.features.binding import Label, code_of
from trustsql.udfs.question import Question

METHODS = ("shap", "average", "typical")
MAX_REASONS = 100


def label_position(engine: Engine, version: Version, label: Label, role: str) -> int:
    if not version.target.labels:
        raise TrustError(
            f"{role} names a class, but {version} is a regression. Leave it out.",
            code="invalid_argument",
        )
    return int(code_of(engine, version.target.column, label, role))


def choose_method(version: Version, method: str | None) -> str:
    chosen = (method or version.reasons.method or version.default_method).lower()
    if chosen not in METHODS:
        raise TrustError(
            f"There is no method named '{method}'. {suggestion(chosen, METHODS)}",
            code="invalid_argument",
        )
    return chosen


def require_reason_count(reasons: int) -> None:
    if not 0 <= reasons <= MAX_REASONS:
        raise UsageError(f"`reasons` must be from 0 to {MAX_REASONS}, not {reasons}.")


def no_reasons(version: Version) -> str:
    return (
        f"{version} gives no probabilities, so it has no reasons: an effect is a change in a"
        " probability. To get them, register it inside CalibratedClassifierCV."
    )


def ask(
    engine: Engine, version: Version, reasons: int, toward: Label | None, method: str | None
) -> Question:
    version.require_predictor()
    method = choose_method(version, method)
    return Question(
        reasons=reasons,
        has_probabilities=version.target.has_probabilities,
        positive=version.target.positive,
        threshold=version.threshold,
        toward=version.reasons.toward
        if toward is None
        else label_position(engine, version, toward, "`toward`"),
        method=method,
        background=None if method == "typical" else current_background(version),
    )


def stored_options(question: Question, version: Version) -> Row:
    """What a run keeps of how it was scored, so that `explain` can give the same reasons later."""
    return {
        "question": {
            "reasons": question.reasons,
            "positive": question.positive,
            "threshold": question.threshold,
            "toward": question.toward,
            "method": question.method,
            "background": question.background,
            "has_probabilities": question.has_probabilities,
        },
        "reasons": stored_reason_defaults(version.reasons),
        "letter_length": question.reasons,
        "sums_codes": True,
    }


def as_scored_in(version: Version, run: Run) -> Version:
    """The version with the threshold and the reason settings that a run used."""
    version = replace(version, threshold=run.threshold)
    if run.kind != "score":
        return version
    question, reasons = run.settings["question"], read_reason_defaults(run.settings["reasons"])
    return replace(
        version, reasons=replace(reasons, toward=question["toward"], method=question["method"])
    )
