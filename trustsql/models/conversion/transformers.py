"""Lists the supported preprocessing steps, and converts those that only route columns."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import decomposition, feature_selection, preprocessing
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.pipeline import FeatureUnion, Pipeline

from trustsql.models.conversion import encoders, scalers, smooth
from trustsql.models.conversion.binning import BINNING_PROCESS, add_binning
from trustsql.models.conversion.builder import GraphBuilder, UnsupportedError
from trustsql.models.conversion.by_skl2onnx import add_foreign_transformer, is_known_to_skl2onnx
from trustsql.models.conversion.dispatch import Converter, UnlistedError, dispatch
from trustsql.models.conversion.fields import Field, number
from trustsql.models.conversion.pipelines import SAMPLING_PIPELINE, without_samplers
from trustsql.models.conversion.rare import GroupRare
from trustsql.models.conversion.tabulation import add_tabulated


def add_transformer(
    graph: GraphBuilder, step: Any, columns: list[Field], name: str | None = None
) -> list[Field]:
    if step is None or step == "passthrough":
        return columns
    return dispatch(TRANSFORMERS, graph, step, columns, name, _unlisted)


def _unlisted(graph: GraphBuilder, step: Any, columns: list[Field]) -> list[Field]:
    if is_known_to_skl2onnx(step):
        return add_foreign_transformer(graph, step, columns)
    return add_tabulated(graph, step, columns)


def _function(graph: GraphBuilder, step: Any, columns: list[Field]) -> list[Field]:
    try:
        return scalers.add_function(graph, step.func, step.kw_args, columns)
    except UnsupportedError as refusal:
        try:
            return add_tabulated(graph, step, columns)
        except UnlistedError:
            raise refusal from None


def _pipeline(graph: GraphBuilder, pipeline: Any, columns: list[Field]) -> list[Field]:
    return add_steps(graph, without_samplers(pipeline).steps, columns)


def add_steps(
    graph: GraphBuilder, steps: list[tuple[str, Any]], columns: list[Field]
) -> list[Field]:
    for name, step in steps:
        columns = add_transformer(graph, step, columns, name)
    return columns


def _by_column(graph: GraphBuilder, transformer: Any, columns: list[Field]) -> list[Field]:
    parts = [
        (name, step, [columns[at] for at in transformer._transformer_to_input_indices[name]])
        for name, step, _ in transformer.transformers_
    ]
    joined = _join(graph, parts, transformer.transformer_weights)
    return [replace(column, is_sparse=transformer.sparse_output_) for column in joined]


def _union(graph: GraphBuilder, union: Any, columns: list[Field]) -> list[Field]:
    parts = [(name, step, columns) for name, step in union.transformer_list]
    joined = _join(graph, parts, union.transformer_weights)
    is_sparse = any(column.is_sparse for column in joined)
    return [replace(column, is_sparse=is_sparse) for column in joined]


def _join(
    graph: GraphBuilder, parts: list[tuple[str, Any, list[Field]]], weights: Any
) -> list[Field]:
    joined = []
    for name, step, chosen in parts:
        made = add_transformer(graph, step, chosen, name) if step != "drop" and chosen else []
        if name in (weights or {}):
            made = [
                each.derived(graph.by("Mul", number(graph, each), weights[name])) for each in made
            ]
        joined += made
    return joined


def _selector(graph: GraphBuilder, selector: Any, columns: list[Field]) -> list[Field]:
    return [columns[at] for at in selector.get_support(indices=True)]


def _group_rare(graph: GraphBuilder, step: GroupRare, columns: list[Field]) -> list[Field]:
    grouped = list(columns)
    for at, missing in step.missing_codes.items():
        codes = np.arange(missing + 1.0)[:, None]
        values = GroupRare({0: missing}, step.keep).transform(codes)[:, 0]
        grouped[at] = replace(columns[at], values=values)
    return grouped


_SELECTORS = (
    *("GenericUnivariateSelect", "RFE", "RFECV", "SelectFdr", "SelectFpr", "SelectFromModel"),
    *("SelectFwe", "SelectKBest", "SelectPercentile", "SequentialFeatureSelector"),
    "VarianceThreshold",
)

TRANSFORMERS: dict[Any, Converter[list[Field]]] = {
    ColumnTransformer: _by_column,
    FeatureUnion: _union,
    FrozenEstimator: lambda graph, step, columns: add_transformer(graph, step.estimator, columns),
    GroupRare: _group_rare,
    MissingIndicator: encoders.add_indicator,
    Pipeline: _pipeline,
    SAMPLING_PIPELINE: _pipeline,
    BINNING_PROCESS: add_binning,
    SimpleImputer: encoders.add_imputer,
    decomposition.PCA: scalers.add_projection,
    decomposition.TruncatedSVD: scalers.add_projection,
    preprocessing.Binarizer: scalers.add_binarizer,
    preprocessing.FunctionTransformer: _function,
    preprocessing.KBinsDiscretizer: scalers.add_bins,
    preprocessing.MaxAbsScaler: scalers.add_max_abs,
    preprocessing.MinMaxScaler: scalers.add_min_max,
    preprocessing.Normalizer: scalers.add_normalizer,
    preprocessing.OneHotEncoder: encoders.add_one_hot,
    preprocessing.OrdinalEncoder: encoders.add_ordinal,
    preprocessing.PolynomialFeatures: scalers.add_polynomial,
    preprocessing.PowerTransformer: scalers.add_power,
    preprocessing.QuantileTransformer: smooth.add_quantiles,
    preprocessing.RobustScaler: scalers.add_robust,
    preprocessing.SplineTransformer: smooth.add_splines,
    preprocessing.StandardScaler: scalers.add_standard,
    preprocessing.TargetEncoder: encoders.add_ordinal,
    **{getattr(feature_selection, name): _selector for name in _SELECTORS},
}
