"""The protocol for scoring a version of the table, and the adapter for a user's function."""

import inspect
import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any, Protocol

import duckdb

from trustsql.analysis.ablation.code_digest import code_digest
from trustsql.analysis.ablation.options import Options
from trustsql.analysis.ablation.plan import Evaluation, Plan
from trustsql.catalog.ablations import Measurement
from trustsql.coded_rows import Floats
from trustsql.engines.engine import Engine
from trustsql.errors import TrustError, UsageError
from trustsql.results import Row


class Evaluator(Protocol):
    """`work` may run in another process. The other methods run where the connection is."""

    name: str
    identity: Row  # part of the key of each saved evaluation
    ignores_seed: bool
    is_own_code: bool  # it may use the connection, or state that threads would share
    numeric_outcomes: Floats | None  # for `outlier_inflation`, if it fits a regression

    @property
    def work(self) -> Callable[..., Any]: ...
    def prepare(
        self, plan: Plan, evaluation: Evaluation, *, in_parallel: bool
    ) -> tuple[Any, ...]: ...
    def measurement(self, returned: Any) -> Measurement: ...


@dataclass(frozen=True)
class _Call:
    function: Callable[..., Any]
    keywords: tuple[str, ...] | None  # None if the seed and variant go by position
    takes_variant: bool

    def __call__(self, train: Any, seed: int, variant: str) -> Any:
        if not isinstance(train, duckdb.DuckDBPyRelation):
            with duckdb.connect() as connection:
                return self(connection.from_arrow(train), seed, variant)
        extras = (seed, variant) if self.takes_variant else (seed,)
        if self.keywords is None:
            return self.function(train, *extras)
        return self.function(train, **dict(zip(self.keywords, extras, strict=True)))


class OwnEvaluator:
    is_own_code = True
    numeric_outcomes: Floats | None = None

    def __init__(self, engine: Engine, model: str, options: Options) -> None:
        function = options.evaluate
        assert callable(function)
        self._engine, self._metric = engine, options.metric or "score"
        self.work = _call_of(function)
        self.name = getattr(function, "__name__", type(function).__name__)
        self.ignores_seed = bool(options.deterministic)
        self.identity: Row = {"model": model}
        if options.evaluate_version is None:
            self.identity["code"] = code_digest(function)

    def prepare(self, plan: Plan, evaluation: Evaluation, *, in_parallel: bool) -> tuple[Any, ...]:
        train = self._engine.connection.sql(str(plan.query(evaluation.table)))
        return train.to_arrow_table() if in_parallel else train, evaluation.seed, evaluation.variant

    def measurement(self, returned: Any) -> Measurement:
        returned = returned.to_dict() if hasattr(returned, "to_dict") else returned
        named = returned if isinstance(returned, Mapping) else {self._metric: returned}
        if not named:
            raise TrustError(
                "It returned no score. Return a number, or a mapping of numbers.",
                code="invalid_value",
            )
        return Measurement({str(name): finite(name, value) for name, value in named.items()})


def finite(metric: str, value: Any) -> float:
    if getattr(value, "shape", None) == ():
        value = value.item()
    if not isinstance(value, Real | Decimal) or isinstance(value, bool) or not math.isfinite(value):
        raise TrustError(
            f"Its '{metric}' is {value!r:.80}, which is not a finite number.", code="invalid_value"
        )
    return float(value)


def _call_of(function: Callable[..., Any]) -> _Call:
    signature = inspect.signature(function)
    third = [*signature.parameters.values()][2:3]
    # A third parameter with a default and another name is not meant to take the variant.
    wants_variant = "variant" in signature.parameters or any(
        each.default is each.empty for each in third
    )
    for names in [("seed", "variant")] * wants_variant + [("seed",)]:
        with suppress(TypeError):
            signature.bind(None, **dict.fromkeys(names))
            return _Call(function, names, len(names) == 2)
        with suppress(TypeError):
            signature.bind(None, *names)
            return _Call(function, None, len(names) == 2)
    raise UsageError(
        f"`evaluate` must take (train, seed) or (train, seed, variant), not {signature}."
    )
