"""Builds the design matrix of a patsy formula from raw columns."""

from collections.abc import Mapping
from functools import reduce
from importlib import import_module
from itertools import product
from typing import Any

import numpy as np

from trustsql.coded_rows import Array
from trustsql.models.conversion.builder import DryRun, GraphBuilder, UnsupportedError
from trustsql.models.conversion.fields import Field, is_missing, number, objects
from trustsql.models.conversion.formula_factors import Factor


class Formula:
    def __init__(self, design: Any, data_names: set[str]) -> None:
        self._design = design
        factors = dict.fromkeys(factor for term in design.terms for factor in term.factors)
        self._factors = {each: Factor(design.factor_infos[each], data_names) for each in factors}
        self.names = list(dict.fromkeys(n for each in self._factors.values() for n in each.names))

    def add_columns(self, graph: GraphBuilder, columns: list[Field]) -> list[Field | None]:
        """The design's columns, in order. The intercept's is None."""
        named = dict(zip(self.names, columns, strict=True))
        values = {key: _add_factor(graph, each, named) for key, each in self._factors.items()}
        made: list[Field | None] = []
        for subterms in self._design.term_codings.values():
            for subterm in subterms:
                parts = [
                    _coded(values[each][0], subterm.contrast_matrices[each].matrix)
                    if each in subterm.contrast_matrices
                    else values[each]
                    for each in subterm.factors
                ]
                # In an interaction, the first factor's columns change the fastest.
                made += [_product(graph, each) for each in product(*reversed(parts))]
        return made


def _add_factor(graph: GraphBuilder, factor: Factor, columns: Mapping[str, Field]) -> list[Field]:
    """A numeric factor's columns, or a table of a categorical one's position among its levels."""
    levels = list(factor.info.categories or ())
    if not factor.names:
        raise UnsupportedError(f"has the term {factor.code}, which reads no column of its data")
    column, usage = columns[factor.names[0]], columns[factor.names[0]].usage
    is_text = usage is not None and usage.texts is not None
    if len(factor.names) == 1 and (is_text or (levels and factor.is_plain)):
        present = (
            levels if factor.is_plain else [*((usage and usage.texts) or ()), *factor.literals]
        )
        known = [each.item() if isinstance(each, np.generic) else each for each in present]
        column.as_category(known, has_numeric_dtype=not any(isinstance(e, str) for e in known))
        if usage and not factor.is_plain:  # the expression may read a new value in any way
            usage.refuses_unseen = True
        if column.values is not None:
            return _tabulated(factor, column.tensor, column.values, levels)
        if isinstance(graph, DryRun):
            return [Field("", np.zeros(1))] * (factor.info.num_columns or 1)
        raise UnsupportedError(f"takes '{factor.names[0]}' both as a category and as a number")
    if not levels:
        return [Field(each) for each in factor.add_numbers(graph, columns)]
    return [Field(graph.whole(factor.add_levels(graph, columns)), np.arange(len(levels) + 1.0))]


def _tabulated(factor: Factor, codes: str, values: Array, levels: list[Any]) -> list[Field]:
    """Rows with a missing value or an unknown level are refused before they reach the graph."""
    pandas = import_module("pandas")  # which statsmodels requires
    usual = next(each for each in values if not is_missing(each))
    filled = objects(usual if is_missing(each) else each for each in values)
    given = {factor.names[0]: pandas.Series(filled, dtype=object)}
    found = filled if factor.is_plain else factor.evaluate(given)
    if not levels:
        return [Field(codes, own) for own in found.astype(np.float64).reshape(len(values), -1).T]
    places = {level: at for at, level in enumerate(levels)}
    return [Field(codes, np.array([places.get(each, 0) for each in found], np.float64))]


def _coded(levels: Field, contrasts: Array) -> list[Field]:
    """A value that is in no level gives NaN, as it does in statsmodels."""
    places = np.asarray(levels.values).astype(np.intp)
    return [Field(levels.tensor, np.append(own, np.nan)[places]) for own in contrasts.T]


def _product(graph: GraphBuilder, parts: tuple[Field, ...]) -> Field | None:
    if len(parts) < 2:
        return next(iter(parts), None)
    tensors = [number(graph, each) for each in parts]
    return Field(reduce(lambda first, second: graph.add("Mul", first, second), tensors))
