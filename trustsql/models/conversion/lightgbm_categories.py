"""Works out which columns of a LightGBM model had a pandas category dtype.

LightGBM stores the categories of each such column, in column order, but not which columns they
were. It also stores each column's range or codes as it received them. A column with a category
dtype arrived as positions in its list and any other as plain numbers, so comparing those records
with the source's values usually leaves one answer.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from trustsql.errors import TrustError, UsageError, listed
from trustsql.models.conversion.builder import UnsupportedError
from trustsql.models.conversion.fields import Usage

_BOOLEANS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
_Value = float | str


class _Assignment(NamedTuple):
    """The columns that own the first lists of categories."""

    conflicts: int = 0  # columns whose values in the source contradict the model's record
    oddities: int = 0  # only chooses between assignments that give the model the same numbers
    owners: tuple[int, ...] = ()
    recoded: tuple[tuple[int, tuple[_Value, ...]], ...] = ()  # owners whose codes are not values


def declared_codes(info: str) -> list[int] | None:
    """The codes in a column's `feature_infos`, if the trees split on it as a category."""
    if info[0] in "[n":  # a number has a range, and a constant has "none"
        return None
    return [int(code) for code in info.split(":") if code != "-1"]


def find_owners(
    usages: Sequence[Usage | None], infos: Sequence[str], dtypes: Sequence[list[Any]]
) -> list[int]:
    """The position of the column that each list of categories belongs to."""
    if not dtypes:
        return []
    lists = [tuple(map(_comparable, each)) for each in dtypes]
    best = [[_Assignment()], *([] for _ in lists)]  # by how many lists they have placed
    for at, (usage, info) in enumerate(zip(usages, infos, strict=True)):
        values = set(map(_comparable, usage.read_values())) if usage else set()
        following: list[list[_Assignment]] = [[] for _ in best]
        if _may_be_plain(usage, values):
            conflicts = _contradicts(info, {each for each in values if isinstance(each, float)})
            for placed, assignments in enumerate(best):
                following[placed] += [
                    each._replace(conflicts=each.conflicts + conflicts) for each in assignments
                ]
        for placed, categories in enumerate(lists):
            if usage and best[placed] and _may_own(usage, info, categories):
                following[placed + 1] += _with_owner(best[placed], at, info, values, categories)
        best = list(map(_two_best, following))
    return _choose(best[-1], usages, dtypes)


def _comparable(value: Any) -> _Value:
    text = str(value).strip().lower()
    with suppress(ValueError):
        return float(text) if text != "nan" else text
    return _BOOLEANS.get(text, text)


def _may_be_plain(usage: Usage | None, values: set[_Value]) -> bool:
    if usage is None:
        return True
    has_words = usage.texts is not None and any(isinstance(each, str) for each in values)
    return usage.stated_categories is None and not has_words


def _may_own(usage: Usage, info: str, categories: tuple[_Value, ...]) -> bool:
    stated = usage.stated_categories
    if stated is not None and tuple(map(_comparable, stated)) != categories:
        return False
    recorded = declared_codes(info) or _range(info)
    return all(each == int(each) and 0 <= each < len(categories) for each in recorded)


def _range(info: str) -> list[float]:
    return list(map(float, info.strip("[]").split(":"))) if info[0] == "[" else []


def _contradicts(info: str, given: set[float]) -> bool:
    """Whether the model's record of a column rules out that it was given these numbers."""
    if (codes := declared_codes(info)) is not None:
        return not given.issuperset(codes)  # the record leaves out rare codes
    ends = _range(info)
    return bool(ends) and not all(ends[0] <= each <= ends[1] for each in given)


def _with_owner(
    assignments: list[_Assignment],
    at: int,
    info: str,
    values: set[_Value],
    categories: tuple[_Value, ...],
) -> list[_Assignment]:
    codes = {float(code) for code, each in enumerate(categories) if each in values}
    conflicts = _contradicts(info, codes) or not values.issubset(categories)
    oddities = (declared_codes(info) is None) + (len(codes) < len(categories))
    is_unchanged = info == "none" or (categories == tuple(range(len(categories))) and not conflicts)
    recoded = () if is_unchanged else ((at, categories),)
    return [
        _Assignment(
            each.conflicts + conflicts,
            each.oddities + oddities,
            (*each.owners, at),
            each.recoded + recoded,
        )
        for each in assignments
    ]


def _two_best(assignments: list[_Assignment]) -> list[_Assignment]:
    """The best assignment, and the best one that would give the model other numbers."""
    ranked = sorted(assignments, key=lambda each: each[:3])
    others = [each for each in ranked if each.recoded != ranked[0].recoded]
    return ranked[:1] + others[:1]


def _choose(
    found: list[_Assignment], usages: Sequence[Usage | None], dtypes: Sequence[list[Any]]
) -> list[int]:
    if not found:
        if stated := [each.column for each in usages if each and each.stated_categories]:
            raise UsageError(
                f"`categories` for {listed(stated)} does not agree with the model, whose columns"
                f" had these categories, in this order: {json.dumps(dtypes, default=str):.400}."
            )
        raise UnsupportedError(
            f"was fitted on {len(dtypes)} columns with a pandas category dtype, and the source's"
            " columns do not fit their categories"
        )
    tied = [each.owners for each in found if each.conflicts == found[0].conflicts]
    in_frame = tuple(at for at, each in enumerate(usages) if each and each.frame_categories)
    if len(tied) == 1 or in_frame in tied:
        return list(in_frame if in_frame in tied else tied[0])
    first, second, categories = next(
        (usages[one], usages[other], own)
        for one, other, own in zip(*tied, dtypes, strict=True)
        if one != other
    )
    assert first
    assert second
    example = json.dumps({first.column: categories}, default=str, ensure_ascii=False)
    raise TrustError(
        f"LightGBM does not record which columns had a pandas category dtype, and '{first.column}'"
        f" fits as well as '{second.column}'. Pass `categories` for the columns that had one, such"
        f" as {example:.400}.",
        code="ambiguous",
    )
