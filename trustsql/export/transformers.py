"""Preprocessing steps. Each takes a list of [rows, 1] tensors and gives the encoded ones."""

from collections.abc import Callable
from typing import Any

from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from trustsql.export.builder import GraphBuilder
from trustsql.export.rare import GroupRare


def add_transformer(graph: GraphBuilder, step: Any, columns: list[str]) -> list[str]:
    return _CONVERTERS[type(step)](graph, step, columns)


def _pipeline(graph: GraphBuilder, pipeline: Any, columns: list[str]) -> list[str]:
    for _, step in pipeline.steps:
        columns = add_transformer(graph, step, columns)
    return columns


def _by_column(graph: GraphBuilder, transformer: Any, columns: list[str]) -> list[str]:
    return [
        encoded
        for _, step, chosen in transformer.transformers_
        if step != "drop" and len(chosen)
        for encoded in add_transformer(graph, step, [columns[at] for at in chosen])
    ]


def _imputer(graph: GraphBuilder, imputer: Any, columns: list[str]) -> list[str]:
    missing = [graph.add("IsNaN", column) for column in columns]
    filled = [
        graph.add("Where", is_missing, graph.constant(fill), column)
        for is_missing, fill, column in zip(missing, imputer.statistics_, columns, strict=True)
    ]
    flagged = imputer.indicator_.features_ if imputer.add_indicator else []
    return filled + [graph.double(missing[at]) for at in flagged]


def _scaler(graph: GraphBuilder, scaler: Any, columns: list[str]) -> list[str]:
    return [
        graph.add("Div", graph.add("Sub", column, graph.constant(mean)), graph.constant(scale))
        for column, mean, scale in zip(columns, scaler.mean_, scaler.scale_, strict=True)
    ]


def _one_hot(graph: GraphBuilder, encoder: Any, columns: list[str]) -> list[str]:
    return [
        graph.double(graph.add("Equal", column, graph.constant(category)))
        for column, categories in zip(columns, encoder.categories_, strict=True)
        for category in categories
    ]


def _group_rare(graph: GraphBuilder, step: GroupRare, columns: list[str]) -> list[str]:
    grouped = list(columns)
    for at, missing in step.missing_codes.items():
        is_missing = graph.add("Equal", columns[at], graph.constant(missing))
        capped = graph.add("Min", columns[at], graph.constant(step.keep))
        grouped[at] = graph.add("Where", is_missing, graph.constant(step.keep + 1), capped)
    return grouped


_CONVERTERS: dict[type, Callable[[GraphBuilder, Any, list[str]], list[str]]] = {
    ColumnTransformer: _by_column,
    FunctionTransformer: lambda graph, passthrough, columns: columns,
    GroupRare: _group_rare,
    OneHotEncoder: _one_hot,
    Pipeline: _pipeline,
    SimpleImputer: _imputer,
    StandardScaler: _scaler,
}
