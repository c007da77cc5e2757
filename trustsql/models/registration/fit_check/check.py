"""Runs the checks that apply to a model."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from trustsql.coded_rows import Floats
from trustsql.models.registration.fit_check.missing_values import require_same_missing
from trustsql.models.registration.fit_check.offsets import require_no_offset
from trustsql.models.registration.original import ModelInput
from trustsql.models.registration.python_models import PythonModel


def require_fit(
    model: PythonModel,
    given: ModelInput,
    actual: Floats,
    read_numbers: Callable[[], Mapping[str, Floats]],
    features: set[str],
) -> None:
    """Refuse the model if another reading of it fits the target better.

    `actual` is the target of the rows in `given`: a value, or the position of a row's class among
    the model's, and NaN if unknown. `read_numbers` gives the source's numeric columns.
    """
    if not model.boosters:
        return
    is_known = np.isfinite(actual)
    given, actual = {name: values[is_known] for name, values in given.items()}, actual[is_known]
    if len(np.unique(actual)) < 2:
        return
    outputs = model.outputs(given)
    if "xgboost" in model.libraries:
        require_same_missing(model, given, actual, outputs)
    booster = model.booster
    if booster and booster.width == 1 and model.options.offset_column is None:
        columns = {name: values[is_known] for name, values in read_numbers().items()}
        first_round = model.with_options(replace(model.options, iterations=1)).outputs(given)
        with np.errstate(all="ignore"):
            require_no_offset(
                booster, actual, outputs[:, -1], first_round[:, -1], columns, features
            )
