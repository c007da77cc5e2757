"""Takes the user's own Python off the front of a pipeline, for `derived` to stand in for."""

import copy
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import _safe_indexing

from trustsql.column_names import name_key
from trustsql.models.conversion.linear import dense
from trustsql.models.registration.boosters import unwrapped

Step = tuple[str, Any]

_LIBRARIES = {"sklearn", "imblearn", "category_encoders", "optbinning"}


@dataclass(frozen=True)
class Remainder:
    """A pipeline without its own steps, and the column or derived feature for each input."""

    pipeline: Any
    features: list[str]
    unmatched: list[str]  # those of `features` that neither the source nor `derived` has


def steps_of(model: Any) -> list[Step]:
    """The steps that a row goes through, out of any nested pipelines."""
    model = unwrapped(model)
    if type(model) is not Pipeline:
        return [("step", model)]
    return [
        (f"{name}.{inner}" if type(step) is Pipeline else name, each)
        for name, step in model.steps
        if step not in (None, "passthrough")
        for inner, each in steps_of(step)
    ]


def has_own_steps(model: Any) -> bool:
    """Whether it, or a part of its first ColumnTransformer, begins with the user's Python."""
    before = steps_of(model)[:-1]
    return bool(_own_count(before)) or (bool(before) and _has_own_parts(before[0][1]))


def _is_own(step: Any) -> bool:
    if type(step) is FunctionTransformer:
        return step.func is not None and not isinstance(step.func, np.ufunc)
    return not isinstance(step, str) and type(step).__module__.partition(".")[0] not in _LIBRARIES


def _own_count(steps: Sequence[Step]) -> int:
    """The number of steps up to the last own one, among the leading functions and own steps."""
    count = 0
    for at, (_, step) in enumerate(steps, 1):
        if _is_own(step):
            count = at
        elif type(step) is not FunctionTransformer:
            break
    return count


def _has_own_parts(step: Any) -> bool:
    parts = step.transformers_ if type(step) is ColumnTransformer else ()
    return any(_own_count(steps_of(part)) for _, part, _ in parts)


class OwnSteps:
    """Runs the own steps on some rows, to find the column that gives each of their outputs.

    `columns` has those rows' values in the source's columns, and `derived` in the derived features.
    """

    def __init__(self, pandas: Any, columns: Mapping[str, Any], derived: Mapping[str, Any]) -> None:
        self._pandas, self._derived = pandas, derived
        replaced = set(map(name_key, derived))
        self._columns = {
            name: own for name, own in columns.items() if name_key(name) not in replaced
        }
        self._unmatched: list[str] = []

    def remove(self, model: Any, rows: Any) -> Remainder:
        steps = steps_of(model)
        count = _own_count(steps[:-1])
        made, rest = _transformed(steps[:count], rows), steps[count:]
        first, matched = rest[0][1], self._match(made, steps[max(count, 1) - 1][0])
        names = getattr(first, "feature_names_in_", None)
        if names is not None and hasattr(made, "columns"):
            by_name = dict(zip(map(str, made.columns), matched, strict=True))
            matched = [by_name.get(name, name) for name in names]
        if _has_own_parts(first):
            inputs = dict(zip(_input_names(first), matched, strict=True))
            rest[0] = rest[0][0], self._without_own_parts(first, made, inputs)
            matched = list(inputs.values())
        return Remainder(Pipeline(rest), matched, self._unmatched)

    def _without_own_parts(self, transformer: Any, rows: Any, inputs: dict[str, str]) -> Any:
        """A ColumnTransformer that reads derived features. They are added to `inputs`."""
        names, parts = list(inputs), []
        for name, part, selected in transformer.transformers_:
            chosen = [names[at] for at in transformer._transformer_to_input_indices[name]]
            if part == "drop" or not chosen:
                continue
            steps = steps_of(part)
            if count := _own_count(steps):
                made = _transformed(steps[:count], _safe_indexing(rows, selected, axis=1))
                chosen = [_input_for(each, inputs) for each in self._match(made, name)]
                part = _taking_any_names(steps[count:])
            parts.append((name, part, chosen))
        weights = transformer.transformer_weights or {}
        # Fitting one that only routes columns sets the private attributes of any release.
        routed = ColumnTransformer(
            [(f"{name}.", "passthrough", chosen) for name, _, chosen in parts],
            transformer_weights={f"{name}.": weight for name, weight in weights.items()},
        ).fit(self._pandas.DataFrame(0.0, [0], list(inputs)))
        routed.transformers_ = [(f"{name}.", part, chosen) for name, part, chosen in parts]
        routed.sparse_output_ = transformer.sparse_output_
        return routed

    def _match(self, made: Any, step: str) -> list[str]:
        """For each output of a step: the derived feature of its name, or else of its values.

        Failing that, it is the source's column. The parity gate then checks these guesses.
        """
        is_named = hasattr(made, "columns")
        frame = made if is_named else self._pandas.DataFrame(dense(made))
        outputs = [frame.iloc[:, at] for at in range(frame.shape[1])]
        names = [
            str(name) if is_named else f"output {at} of the step {step}"
            for at, name in enumerate(frame.columns, 1)
        ]
        found: dict[int, str] = {}
        for candidates in (self._derived, self._columns):
            by_key = {name_key(name): name for name in candidates}
            for at, name in enumerate(names):
                if at not in found and name_key(name) in by_key:
                    found[at] = by_key[name_key(name)]
            for at, values in enumerate(outputs):
                free = (name for name in candidates if name not in found.values())
                equal = (name for name in free if self._are_equal(values, candidates[name]))
                if at not in found and (column := next(equal, None)):
                    found[at] = column
        self._unmatched += [name for at, name in enumerate(names) if at not in found]
        return [found.get(at, name) for at, name in enumerate(names)]

    def _are_equal(self, one: Any, other: Any) -> bool:
        try:
            numbers = [each.to_numpy(np.float64, na_value=np.nan) for each in (one, other)]
        except (TypeError, ValueError):
            texts = [each.astype(object).where(each.notna(), "").map(str) for each in (one, other)]
            return bool(texts[0].tolist() == texts[1].tolist())
        return len(one) == len(other) and np.allclose(numbers[0], numbers[1], 1e-6, 1e-12, True)


def _transformed(steps: Sequence[Step], rows: Any) -> Any:
    rows = copy.deepcopy(rows)  # the user's code may write into its input
    with warnings.catch_warnings(action="ignore"):
        for _, step in steps:
            rows = step.transform(rows)
    return rows


def _input_names(transformer: Any) -> list[str]:
    unnamed = map(str, range(transformer.n_features_in_))
    return list(getattr(transformer, "feature_names_in_", unnamed))


def _input_for(column: str, inputs: dict[str, str]) -> str:
    """The name of the input that is this column or feature, added if there is none."""
    name = next((name for name, own in inputs.items() if own == column), f"derived {column}")
    inputs[name] = column
    return name


def _taking_any_names(steps: Sequence[Step]) -> Any:
    """The steps as one transformer that does not check the names of its columns."""
    if not steps:
        return FunctionTransformer()
    copies = [(name, copy.copy(step)) for name, step in steps]
    for _, step in copies:
        vars(step).pop("feature_names_in_", None)
    return Pipeline(copies)
