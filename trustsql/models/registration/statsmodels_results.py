"""The results of fitting a statsmodels regression, as a model to register."""

import re
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from trustsql.coded_rows import Floats
from trustsql.errors import TrustError, UsageError
from trustsql.models.conversion.dispatch import naming, refusing
from trustsql.models.conversion.fields import Usage
from trustsql.models.conversion.regressions import Regression
from trustsql.models.registration.boosters import BoosterOptions, require_applicable
from trustsql.models.registration.original import ModelInput, Outputs
from trustsql.models.registration.python_models import PythonModel


class StatsmodelsResults(PythonModel):
    def __init__(self, results: Any, options: BoosterOptions) -> None:
        if not hasattr(results, "params") or not hasattr(results, "model"):
            raise TrustError(
                f"This {type(results).__name__} is not fitted. Pass what its `fit` returns.",
                code="unsupported_model",
            )
        with refusing(), naming(results, None):
            self._fitted = fitted = Regression(results)
        names = fitted.names
        is_unnamed = not fitted.formula and names == [f"x{at + 1}" for at in range(len(names))]
        super().__init__(results, options, None if is_unnamed else names, len(names))
        self.algorithm = f"statsmodels {type(fitted.model).__name__}"
        self._is_classifier = False

    def _require_applicable(self) -> None:
        """statsmodels keeps the values of an offset, though not the name of their column."""
        options, model = self.options, self._fitted.model
        others = {k: v for k, v in options.given.items() if k not in {"offset", "exposure"}}
        require_applicable(BoosterOptions(**others), set(), None)
        recorded = {name: getattr(model, name, None) for name in ("offset", "exposure")}
        had = [name for name, own in recorded.items() if own is not None and np.any(own)]
        self._fitted_offsets = sum(np.asarray(recorded[name], np.float64) for name in had)
        given = [name for name in recorded if name in options.given]
        if len(given) > 1:
            raise UsageError("Pass `offset` or `exposure`, not both.")
        if given and not had:
            raise UsageError(f"The model was fitted without an offset. Leave out `{given[0]}`.")
        if had and not given:
            raise UsageError(
                f"The model was fitted with an {' and an '.join(had)}. Pass `offset`, the column"
                " that holds the whole offset, or `exposure`, the column whose logarithm it is."
            )

    def survey(self, usages: list[Usage]) -> None:
        super().survey(usages)
        if self._offset is not None:
            self._require_fitted_offsets(self._offset)

    def _require_fitted_offsets(self, usage: Usage) -> None:
        """Most of the column's values must be among those that the model was fitted with."""
        found = np.array([np.nan])
        if usage.texts is None and set(usage.read_values()).isdisjoint({"true", "false"}):
            values = np.char.strip(np.array(usage.read_values(), str))
            found = np.asarray(self.offsets({usage.name: values[values != ""]}))
        if not _mostly_among(found, self._fitted_offsets):
            option = "offset" if self.options.exposure is None else "exposure"
            raise TrustError(
                f"'{usage.column}' does not hold the {option} that the model was fitted with. Pass"
                " as `offset` the column that was added to the linear predictor, or as `exposure`"
                " the column whose logarithm was.",
                code="invalid_argument",
            )

    def require_response(self, column: str, actual: Floats) -> None:
        """If the formula's left side is an expression, the target must hold its values."""
        model, found = self._fitted.model, np.unique(actual[np.isfinite(actual)])
        left = model.endog_names
        is_computed = self._fitted.formula and isinstance(left, str) and not left.isidentifier()
        if is_computed and len(found) and not _mostly_among(found, model.endog):
            raise TrustError(
                f"The model predicts {left}, and '{column}' does not hold those values. Add them as"
                " a column in a SELECT, and name that as `target`.",
                code="invalid_argument",
            )

    def describe_outputs(self, given: ModelInput, *, is_target_binary: bool) -> Outputs:
        """A binomial model of shares, rather than of two classes, is a regression."""
        self._is_classifier = self._fitted.is_binary and is_target_binary
        return Outputs(self._classes() if self._is_classifier else ())

    def _classes(self) -> Sequence[Any]:
        """A formula makes a column of each level of a text or Boolean response, such as `y[no]`.

        A binomial GLM gives the probability of the first, which is so the second class.
        """
        names = self._fitted.model.endog_names
        pair = "" if isinstance(names, str) else "\n".join(names)
        levels = re.fullmatch(r"(.+)\[(.*)\]\n\1\[(.*)\]", pair)
        return [levels[3], levels[2]] if levels and self._fitted.formula else range(2)

    def outputs(self, given: ModelInput) -> Floats:
        rows, fitted = self.frame(given), self._fitted
        if not fitted.formula:
            rows = np.asarray(rows, np.float64)
            rows = rows if fitted.constant is None else np.insert(rows, fitted.constant, 1, axis=1)
        offsets = self.offsets(given)
        if offsets is not None and not np.isfinite(offsets).all():
            raise ValueError("an offset is missing or infinite, or an exposure is not above 0")
        arguments = {} if offsets is None else {"offset": offsets}
        # The logarithm of 0 would otherwise pass, as a probability of exactly 0 or 1.
        with warnings.catch_warnings(action="ignore"), np.errstate(divide="raise"):
            found = np.asarray(self._model.predict(rows, **arguments), np.float64).reshape(-1, 1)
        return np.hstack([1 - found, found]) if self._is_classifier else found

    def decisions(self, given: ModelInput) -> None:
        return None


def _mostly_among(found: Floats, fitted: Any) -> bool:
    known = np.unique(fitted)
    above = known.searchsorted(found)
    nearest = known.take([above - 1, above], mode="clip")
    is_met = np.isclose(nearest, found, 1e-6, 1e-9).any(axis=0)
    return bool(is_met.sum() > min(len(found), len(known)) / 2)
