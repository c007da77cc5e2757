"""Reads the option `monotone` of `train`: features that may move the output only one way."""

from collections.abc import Mapping, Sequence
from typing import Any

from trustsql.catalog.feature import Feature
from trustsql.catalog.version import Target
from trustsql.column_names import name_key
from trustsql.errors import TrustError, UsageError, suggestion

CONSTRAINTS = "monotonic_cst"  # scikit-learn's parameter
_DIRECTIONS = {"1": 1, "+1": 1, "increasing": 1, "-1": -1, "decreasing": -1}


def monotone_algorithm(
    monotone: Mapping[str, Any] | None, algorithm: str | None, parameters: Mapping[str, Any] | None
) -> str | None:
    """The algorithm to fit. Only boosting can keep the constraints.

    scikit-learn's linear models have none, and its forests then take no missing values.
    """
    own = (parameters or {}).get(CONSTRAINTS)
    if isinstance(own, Mapping) or (monotone and own is not None):
        raise UsageError(f"Give constraints by name in `monotone`, and leave out `{CONSTRAINTS}`.")
    if not monotone:
        return algorithm
    if algorithm not in {None, "boosted"}:
        raise UsageError(
            f"The algorithm '{algorithm}' cannot keep the constraints in `monotone`. Use 'boosted'."
        )
    return "boosted"


def read_monotone(
    monotone: Mapping[str, Any] | None, features: Sequence[Feature], target: Target
) -> dict[str, int]:
    """Each constrained feature's direction, as scikit-learn takes it: for the second label."""
    if monotone and target.task == "multiclass":
        raise TrustError(
            f"`monotone` needs two classes or a number to predict, and '{target.column.name}' has"
            f" {len(target.labels)} classes.",
            code="unsupported",
        )
    by_name, directions = {name_key(each.name): each for each in features}, {}
    for name, given in (monotone or {}).items():
        feature = by_name.get(name_key(str(name)))
        if feature is None:
            close = suggestion(str(name), [each.name for each in features])
            raise UsageError(f"`monotone` names '{name}', which is not a feature. {close}")
        if feature.name in directions:
            raise UsageError(f"`monotone` names '{feature.name}' twice.")
        if feature.kind == "category":
            raise UsageError(
                f"`monotone` names '{name}', whose values are categories and have no order. Number"
                " them in a `derived` feature, and constrain that."
            )
        direction = _DIRECTIONS.get(str(given).lower().removesuffix(".0"))
        if direction is None:
            raise UsageError(
                f"In `monotone`, '{name}' must be 1 or 'increasing', or -1 or 'decreasing', not"
                f" {given!r}."
            )
        directions[feature.name] = -direction if target.positive == 0 else direction
    return directions
