"""Converts any fitted step that maps one category column at a time, by tabulating its answers.

Numbers may pass through such a step unchanged, or have their missing values filled.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from trustsql.coded_rows import UNSEEN_TEXT, Array
from trustsql.models.conversion.asking import Questioner, are_equal
from trustsql.models.conversion.builder import DryRun, GraphBuilder
from trustsql.models.conversion.dispatch import UnlistedError
from trustsql.models.conversion.fields import Field, Usage, is_missing, objects

_SIZES = np.geomspace(1.234e-6, 1.234e12, 19)
_STEPS = (1e-6, -1e-6, 0.4321, 1, -1, 2, 1000)
_MIXED_ROWS, _MOST_MARKERS = 1_000, 1_000


class _Table(NamedTuple):
    """What a step makes of one column."""

    values: Array
    answers: Array  # [value, output]
    is_taken: Array
    fields: dict[int, Field]  # for each output that depends on the column


def add_tabulated(graph: GraphBuilder, step: Any, columns: list[Field]) -> list[Field]:
    if not hasattr(step, "transform"):
        raise UnlistedError
    asked = _questioner(step, columns)
    tables = [_table(graph, asked, at, column) for at, column in enumerate(columns)]
    _require_separate(asked, tables)
    made = {output: field for table in tables for output, field in table.fields.items()}
    return [
        made.get(output) or _constant(graph, columns, value)
        for output, value in enumerate(asked.usual)
    ]


def _questioner(step: Any, columns: Sequence[Field]) -> Questioner:
    """Give the step a data frame, unless it shows that it was fitted on a matrix."""
    ordinary = [next(iter(_present(column)), 1.0) for column in columns]
    names = getattr(step, "feature_names_in_", None)
    if names is not None:
        return Questioner(step, list(names), ordinary)
    if all(column.usage and not column.usage.name.isdigit() for column in columns):
        with suppress(UnlistedError):
            return Questioner(step, [each.usage.name for each in columns if each.usage], ordinary)
    return Questioner(step, None, ordinary)


def _present(column: Field) -> list[Any]:
    """The values that a column is known to have, commonest first."""
    if column.values is not None:
        return [each for each in column.values.tolist() if not is_missing(each)]
    if column.usage is None:
        return []
    if column.usage.texts is not None:
        return list(column.usage.texts)
    return [value for value in map(_number, column.usage.read_values()) if value is not None]


def _number(text: str) -> bool | int | float | None:
    if text in {"true", "false"}:
        return text == "true"
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return None


def _table(graph: GraphBuilder, asked: Questioner, at: int, column: Field) -> _Table:
    is_text = column.usage is not None and column.usage.texts is not None
    if column.values is None and not is_text:
        if table := _number_table(graph, asked, at, column):
            return table
        if column.usage is None or not isinstance(graph, DryRun):
            raise UnlistedError("changes a number, so it cannot be tabulated")
    values = objects(_present(column)) if column.values is None else objects(column.values)
    if column.usage and isinstance(graph, DryRun):
        values = _survey(asked, at, column, column.usage)
    answers, is_taken = asked.vary(at, values)
    fields = {}
    for output in _moved(asked, answers):
        own = answers[:, output]
        if are_equal(own, values)[is_taken].all():
            fields[output] = column
        elif any(isinstance(each, str) for each in own):  # a later step may know more values
            fields[output] = replace(column, values=own)
        else:
            numbers = [np.nan if is_missing(each) else each for each in own]
            fields[output] = Field(column.tensor, np.array(numbers, np.float64))
    return _Table(values, answers, is_taken, fields)


def _moved(asked: Questioner, answers: Array) -> list[int]:
    """The outputs that differ somewhere from the ordinary row's."""
    return np.flatnonzero(~are_equal(answers, asked.usual).all(axis=0)).tolist()


def _number_table(graph: GraphBuilder, asked: Questioner, at: int, column: Field) -> _Table | None:
    """The table of a number that passes through the step, or None if the step changes it."""
    present = _present(column)
    # Booleans are asked about alone, since their dtype could hold nothing else.
    is_flag = any(isinstance(each, bool) for each in present)
    markers = _markers(asked)
    values = objects(present if is_flag else [*present, 0.0, *markers, *_SIZES, *-_SIZES, np.nan])
    answers, is_taken = asked.vary(at, values)
    is_number = is_taken & ~are_equal(values, np.nan)
    fields = {}
    for output in _moved(asked, answers):
        own = answers[:, output]
        if not are_equal(own, values)[is_number].all():
            return None
        fields[output] = column
        if is_taken[-1] and not is_flag and not is_missing(own[-1]):
            filled = [graph.add("IsNaN", column.tensor), graph.constant(own[-1]), column.tensor]
            fields[output] = replace(column, tensor=graph.add("Where", *filled))
    return _Table(values, answers, is_taken, fields)


def _markers(asked: Questioner) -> list[float]:
    """The numbers that the step holds, whole ones first, and one in each range between them."""
    held = [float(each) for each in asked.held if not isinstance(each, str)]
    chosen = np.unique(sorted(held, key=lambda each: not each.is_integer())[:_MOST_MARKERS])
    return [*chosen.tolist(), *((chosen[1:] + chosen[:-1]) / 2).tolist()]


def _survey(asked: Questioner, at: int, column: Field, usage: Usage) -> Array:
    """Record the column as a category, with the values that the step knows. Gives all it tried."""
    present = _present(column)
    is_text = any(isinstance(each, str) for each in present)
    held = [each for each in asked.held if isinstance(each, str) == is_text]
    held = [each for each in held if is_text or each % 1 == 0]
    # A step that refuses new values fails once for each, so a few are tried first.
    made_up = _made_up(present[:2], [*present, *held], is_text=is_text)[:8]
    if asked.vary(at, made_up)[1].any():
        made_up = _made_up([*present, *held], [*present, *held], is_text=is_text)
    answers, is_taken = asked.vary(at, made_up)
    # An output that repeats a text leaves it to the later steps, which are asked in their turn.
    is_repeated = np.asarray(are_equal(answers, made_up[:, None]).all(axis=0) & is_text)
    is_alike = not is_taken.any() or (
        is_taken.all() and (are_equal(answers, answers[0]).all(axis=0) | is_repeated).all()
    )
    if not is_alike and not is_text:
        raise UnlistedError(f"changes the number '{usage.column}', so it cannot be tabulated")
    usage.refuses_unseen |= not is_alike

    # Where new values are refused, one that only the step knows is refused too, and not mistaken.
    takes_unseen = is_alike and is_taken.any()
    tried = objects(dict.fromkeys([*present, *(held if takes_unseen else ())]))
    found, is_known = asked.vary(at, tried)
    if takes_unseen:
        as_unseen = np.where(is_repeated, tried[:, None], answers[0])
        listed = set(present) & set(held)
        is_listed = np.array([each in listed for each in tried])
        is_known &= is_listed | ~are_equal(found, as_unseen).all(axis=1)
    values = np.concatenate([tried[is_known], objects([*present, made_up[0], np.nan])])
    moved = _moved(asked, asked.vary(at, values)[0])
    if moved and not (is_repeated[moved].all() and are_equal(found[:, moved].T, tried).all()):
        column.as_category(tried[is_known].tolist(), has_numeric_dtype=not is_text)
        usage.is_partly_known = True
    return values


def _made_up(like: Sequence[Any], known: Sequence[Any], *, is_text: bool) -> Array:
    """New values, both far from these and close to them."""
    like, taken = like[:_MOST_MARKERS], set(known)
    values: list[Any]
    if is_text:
        values = [
            UNSEEN_TEXT,
            " Zq 7 ",
            *(own for each in like for own in (f"{each}~", f"~{each}")),
        ]
    else:
        values = [_SIZES[-1], -_SIZES[-1], *(each + step for each in like for step in _STEPS)]
    return objects(each for each in values if each not in taken)


def _require_separate(asked: Questioner, tables: Sequence[_Table]) -> None:
    """Check on random rows that the tables together give the step's own answers."""
    random = np.random.default_rng(0)
    picks = [random.choice(len(each.values), _MIXED_ROWS, p=_chances(each)) for each in tables]
    expected = np.tile(asked.usual, (_MIXED_ROWS, 1))
    for table, picked in zip(tables, picks, strict=True):
        expected[:, list(table.fields)] = table.answers[picked][:, list(table.fields)]
    rows = {at: table.values[picks[at]] for at, table in enumerate(tables)}
    outputs = [output for table in tables for output in table.fields]
    with suppress(Exception):  # it takes each of these values, but not in one row
        if len(set(outputs)) == len(outputs) and are_equal(asked.answers(rows), expected).all():
            return
    raise UnlistedError("combines columns or rows, so it cannot be tabulated")


def _chances(table: _Table) -> Array:
    """A missing value gets a third of the rows, since a step may fill it from another column."""
    chances = table.is_taken * (1 + are_equal(table.values, np.nan) * table.is_taken.sum() / 2)
    return np.asarray(chances / chances.sum())


def _constant(graph: GraphBuilder, columns: Sequence[Field], value: Any) -> Field:
    """An output that no value changes. It is made from a column, to have one value for each row."""
    if isinstance(graph, DryRun):
        return Field("", objects([value]))
    column = next((each for each in columns if each.tensor), None)
    if column is None:
        raise UnlistedError("gives the same answer for every value")
    if column.values is not None:
        return Field(column.tensor, np.repeat(objects([value]), len(column.values)))
    return Field(graph.whole(graph.add("IsNaN", column.tensor)), objects([value, value]))
