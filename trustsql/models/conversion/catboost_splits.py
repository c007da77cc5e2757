"""CatBoost's splits, read from its JSON format as tables over the values of raw columns.

CatBoost keeps only the hashes of categories. It splits on one-hot values and on counters (CTRs),
which are statistics of the target for a category, or for a combination of categories and of
earlier splits.
"""

import json
from collections.abc import Sequence
from functools import cached_property
from importlib import import_module
from math import prod
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from trustsql.coded_rows import Array, Integers

MULTIPLIER = 0x4906BA494954CB65  # of the hash of a combination
_INVERSE = pow(MULTIPLIER, -1, 2**64)
_EMPTY_SLOT = 2**64 - 1
_MOST_CELLS = 1 << 20

Json = dict[str, Any]


class Variable(NamedTuple):
    """A category column, whose values are its codes; or whether a number is above a border."""

    column: int
    border: float | None = None


def read_json(model: Any, pool: Any = None) -> Json:
    with TemporaryDirectory() as folder:
        path = Path(folder) / "model.json"
        model.save_model(str(path), format="json", pool=pool)
        found: Json = json.loads(path.read_bytes())
    return found


def hashes_of(texts: Sequence[str]) -> dict[str, int]:
    """Each text's hash. CatBoost shows them only when it saves a model together with its rows."""
    catboost, listed = import_module("catboost"), list(dict.fromkeys([*texts, "a", "b"]))
    options = {"iterations": 1, "thread_count": 1, "verbose": 0, "allow_writing_files": False}
    model = catboost.CatBoostRegressor(**options).fit([["a"], ["b"]], [0, 1], cat_features=[0])
    pool = catboost.Pool([[text] for text in listed], cat_features=[0], thread_count=1)
    found = read_json(model, pool)["features_info"]["cat_features_hash"]
    return {each["value"]: (each["hash"] + 2**31) % 2**32 - 2**31 for each in found}


class Counter:
    """One CTR: a value for each combination of its elements that the fitted rows had."""

    def __init__(self, info: Json, data: Json, variables: Sequence[Variable]) -> None:
        self.elements, self.variables = info["elements"], variables
        self._info, self._data = info, data

    @cached_property
    def _entries(self) -> tuple[Integers, Array]:
        stride, listed = self._data["hash_stride"], self._data["hash_map"]
        keys = np.array(list(map(int, listed[::stride])), np.uint64)
        counts = np.array([listed[at::stride] for at in range(1, stride)], np.float32).T
        keys, counts = keys[keys != _EMPTY_SLOT].view(np.int64), counts[keys != _EMPTY_SLOT]
        return keys[keys.argsort()], counts[keys.argsort()]

    @property
    def keys(self) -> Integers:
        """The hashes of the known combinations, sorted."""
        return self._entries[0]

    @cached_property
    def values(self) -> Array:
        """The value for each key, and last for an unknown one. CatBoost computes in float32."""
        info, counts = self._info, self._entries[1]
        position = info.get("target_border_idx", 0)
        match info["ctr_type"]:
            case "Counter" | "FeatureFreq":
                total = np.full(len(counts), self._data["counter_denominator"], np.float32)
                good = counts[:, 0]
            case "BinarizedTargetMeanValue" | "FloatTargetMeanValue":
                good, total = counts.T
            case "Buckets":
                good, total = counts[:, position], counts.sum(axis=1)
            case _:
                good, total = counts[:, position + 1 :].sum(axis=1), counts.sum(axis=1)
        good, total = (np.append(each, np.float32(0)) for each in (good, total))
        numerator, denominator, shift, scale = (
            np.float32(info[name])
            for name in ("prior_numerator", "prior_denomerator", "shift", "scale")
        )
        return np.asarray(((good + numerator) / (total + denominator) + shift) * scale, np.float64)

    def terms(self, hashes: dict[int, Integers]) -> list[tuple[Variable, Integers]]:
        """Each variable's term for each of its values. The hash is their sum, which wraps."""
        terms: dict[Variable, Integers] = {}
        for at, (element, variable) in enumerate(zip(self.elements, self.variables, strict=True)):
            own = np.arange(2) if variable.border is not None else hashes[variable.column]
            if "value" in element:
                own = (own == element["value"]).astype(np.int64)
            factor = np.uint64(pow(MULTIPLIER, len(self.elements) - at + 1, 2**64))
            terms[variable] = terms.get(variable, 0) + (own.view(np.uint64) * factor).view(np.int64)
        return list(terms.items())

    def places(self, hashes: dict[int, Integers]) -> Integers | None:
        """Each combination's position in `values`, with an axis for each term. None if too many."""
        terms = [own for _, own in self.terms(hashes)]
        if len(terms) > 1 and prod(map(len, terms)) > _MOST_CELLS:
            return None
        sums = sum(np.ix_(*terms), np.zeros(1, np.int64))
        found = self.keys.searchsorted(sums)
        return np.where(self.keys.take(found, mode="clip") == sums, found, len(self.keys))

    def category_hashes(self) -> set[int]:
        """For a counter of one category, the hashes of that one's values."""
        if len(self.elements) > 1:
            return set()
        undone = self.keys.view(np.uint64) * np.uint64(_INVERSE**2 % 2**64)
        return set(undone.view(np.int64).tolist())


class Split(NamedTuple):
    """A number above its border, a category whose hash is `level`, or a counter above `level`."""

    variable: Variable | None
    counter: Counter | None = None
    level: float = 0


class Features:
    """A model's columns and counters, and every split that its trees may name."""

    def __init__(self, model: Json) -> None:
        info = model["features_info"]
        numbers, categories = info.get("float_features", []), info.get("categorical_features", [])
        number_at, category_at = (
            {each["feature_index"]: each["flat_feature_index"] for each in listed}
            for listed in (numbers, categories)
        )
        self.missing_is_high = {
            each["flat_feature_index"]: each["nan_value_treatment"] == "AsTrue" for each in numbers
        }
        self.one_hot = {each["flat_feature_index"]: each.get("values", []) for each in categories}
        self.counters: list[Counter] = []
        self.splits = [
            Split(Variable(each["flat_feature_index"], float(np.float32(border))))
            for each in numbers
            for border in each.get("borders") or []
        ]
        self.splits += [
            Split(Variable(at), None, value) for at, own in self.one_hot.items() for value in own
        ]
        for each in info.get("ctrs", []):
            variables = [
                Variable(number_at[one["float_feature_index"]], float(np.float32(one["border"])))
                if "float_feature_index" in one
                else Variable(category_at[one["cat_feature_index"]])
                for one in each["elements"]
            ]
            counter = Counter(each, model["ctr_data"][each["identifier"]], variables)
            self.counters.append(counter)
            self.splits += [Split(None, counter, float(np.float32(at))) for at in each["borders"]]

    def known_hashes(self, column: int) -> set[int]:
        """The hashes that the model shows for a category. It may have more, in combinations."""
        own = (each for each in self.counters if each.variables[0].column == column)
        return set(self.one_hot[column]).union(*(each.category_hashes() for each in own))
