"""Reads the target: its task, its labels, and which of them is positive."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from trustsql.catalog.feature import Feature
from trustsql.catalog.version import Target
from trustsql.engines.engine import Engine
from trustsql.engines.templates import macros
from trustsql.errors import TrustError, UsageError, listed, suggestion
from trustsql.models.scored_columns import is_added_column
from trustsql.models.training.columns import kind_of, survey_column
from trustsql.models.training.spellings import Matching, read_labels
from trustsql.results import Row
from trustsql.sources.features.binding import Label, code_of
from trustsql.sources.features.profiling import read_categories, unknown_labels, with_categories
from trustsql.sources.relation import Relation

MAX_CLASSES = 200
TASKS = ("classification", "binary", "multiclass", "regression", "forecast")
_MOST_NUMERIC_CLASSES = 10
_FEWEST_OF_A_CLASS = 5


def target_feature(
    engine: Engine, source: Relation, column: str, task: str | None, matching: Matching = None
) -> tuple[Feature, list[str]]:
    """The target as a category or a number, with notes on what was decided for the user."""
    if task is not None and task not in TASKS:
        raise UsageError(f"There is no task named '{task}'. {suggestion(task, TASKS)}")
    survey = survey_column(engine, source, column)
    is_number = kind_of(survey, source.columns[column]) == "number" and matching != "exact"
    labels, notes, different = Feature(column, "category"), list[str](), survey["different"]
    if different <= MAX_CLASSES:
        labels, notes = read_labels(engine, source, column, matching)
        different = len(labels.categories)
    if different == 1:
        raise TrustError(
            f"The target '{column}' has only one class or value, '{labels.categories[0]}'."
            " A model needs rows with at least two.",
            code="not_enough_data",
        )
    if task is None:
        is_few = different == 2 or (survey["is_whole"] and different <= _MOST_NUMERIC_CLASSES)
        task = "regression" if is_number and not is_few else "classification"
        if is_number and is_few and different > 2:
            notes.append(
                f"'{column}' has {different} whole values, so each is taken as a class."
                " If it is a quantity, pass task='regression'."
            )
    if task in {"regression", "forecast"}:
        return Feature(column, "number"), []
    if different > MAX_CLASSES:
        raise TrustError(
            f"The target '{column}' has {different:,} classes, and a model takes at most"
            f" {MAX_CLASSES}. Group them, or pass task='regression' if it is a quantity.",
            code="limit_exceeded",
        )
    if task == "binary" and different > 2:
        raise TrustError(
            f"The task is binary, but '{column}' has the classes {listed(labels.categories)}.",
            code="invalid_value",
        )
    return labels, notes


def read_target(
    engine: Engine, fitted: Relation, column: Feature, positive: Label | None
) -> Target:
    """Labels keep the spelling and the type that they have in the fitted rows."""
    if is_added_column(column.name):
        raise TrustError(
            f"Scoring adds a column named '{column.name}', so the target needs another name."
            " Rename it in a SELECT.",
            code="duplicate_column",
        )
    target = Target(column, "DOUBLE")
    if column.kind == "category":
        found = read_categories(engine, fitted.table, column.name, column)
        found.sort(key=lambda row: row["sort_position"])
        if len(found) < 2:
            raise TrustError(
                f"Outside the holdout, '{column.name}' has only one class,"
                f" '{found[0]['category']}'. Add rows of another class, or change `holdout`.",
                code="not_enough_data",
            )
        target = Target(
            with_categories(column, found, "spelling"), str(fitted.columns[column.name])
        )
    return with_positive(engine, target, positive)


def class_warnings(engine: Engine, source: Relation, target: Target) -> Iterator[str]:
    """Warnings of classes that are more likely mistakes, or too rare to learn."""
    name = target.column.name
    found = read_categories(engine, source.table, name, target.column) if target.labels else []
    if markers := [row["category"] for row in found if _is_like_missing(row["category"], found)]:
        yield (
            f"{listed(markers)} in '{name}' is taken as a class. If it means missing, make it NULL"
            " in a SELECT."
        )
    if rare := [row["category"] for row in found if row["row_count"] < _FEWEST_OF_A_CLASS]:
        yield (
            f"These classes of '{name}' have under {_FEWEST_OF_A_CLASS} rows each, too few to"
            f" learn or to measure: {listed(rare)}. Correct them if they are typing mistakes."
        )


def _is_like_missing(label: str, found: Sequence[Row]) -> bool:
    """'None' is an ordinary label beside words, but beside numbers it may mean missing."""
    if label.lower() == "none":
        return all(row["category"].isdigit() or row["category"] == label for row in found)
    return label.lower() in macros("sources/values/text").markers


def with_positive(engine: Engine, target: Target, positive: Label | None) -> Target:
    if target.task == "binary":
        position = 1 if positive is None else code_of(engine, target.column, positive, "`positive`")
        return replace(target, positive=int(position))
    if positive is not None:
        raise TrustError(
            f"`positive` is for two classes, and this task is {target.task}. Leave it out.",
            code="invalid_argument",
        )
    return target


def require_known_labels(engine: Engine, rows: Relation, target: Target, where: str) -> None:
    column = rows.column(target.column.name)
    if target.labels and (unknown := unknown_labels(engine, rows.table, column, target.column)):
        raise TrustError(
            f"{where} has labels that the model does not know: {listed(unknown)}."
            f" It knows {listed(target.labels)}. Map them in a SELECT.",
            code="unknown_label",
        )
