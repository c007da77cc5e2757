"""The features that an ablation retrains with, and their values in a table."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from trustsql.analysis.ablation.dataset import Dataset, Workspace
from trustsql.analysis.ablation.estimator_inputs import Column
from trustsql.analysis.ablation.estimators import fitted_categories, fitted_names
from trustsql.analysis.ablation.learners import Examples
from trustsql.analysis.ablation.options import Options
from trustsql.catalog.feature import Feature
from trustsql.coded_rows import Array
from trustsql.column_names import name_key
from trustsql.models.training.columns import choose_features, kind_of, survey_column
from trustsql.models.training.spellings import categories_of, list_categories
from trustsql.sources.features.binding import Bound, bind, fetch_coded, require_numbers
from trustsql.sources.features.derived import with_derived
from trustsql.sources.features.profiling import with_categories
from trustsql.sources.features.weights import bind_weight
from trustsql.sources.relation import Relation


def chosen_features(space: Workspace, dataset: Dataset, options: Options) -> dict[str, Feature]:
    """Each feature, with the categories that the training rows have, by the model's name for it.

    Unless `features` says otherwise, they are the columns that a fitted `estimator` was fitted on,
    or else the model's own if it predicts this target.
    """
    assert dataset.target is not None
    engine, rows, version = space.engine, dataset.rows, dataset.version
    is_same_target = version and name_key(version.target.column.name) == name_key(
        dataset.target.name
    )
    own = {}
    if version and is_same_target and options.features is None:
        bounds = bind(version.features, rows, version)
        own = {bound.column: replace(bound.feature, name=bound.column) for bound in bounds}
    names = fitted_names(options.estimator)
    if columns := _fitted_columns(dataset, options, names):
        plain = {name: each for name, each in own.items() if not each.derivation}
        features = [plain.get(column) or _surveyed(space, rows, column) for column in columns]
    elif own:
        features = list(own.values())
        if names and set(names) == set(own):
            features = [own[name] for name in names]
    else:
        time_column = rows.find(version.time_column or "") if version else None
        chosen = choose_features(
            engine,
            rows,
            dataset.target.name,
            dataset.keys,
            time_column,
            options.features,
            [*options.exclude, *(_not_features(dataset) if options.features is None else ())],
        )
        features = chosen.features
        space.messages.notes += chosen.notes
    # As in `register`, columns with other names stand for the estimator's own, in order.
    is_renamed = bool(own or options.features) and not rows.among(names)
    if len(names) != len(features) or not (columns or is_renamed):
        names = [each.name for each in features]
    is_as_fitted = getattr(options.estimator, "n_features_in_", None) == len(features)
    categorical = (is_as_fitted and fitted_categories(options.estimator)) or ()
    derived = {name_key(each.name): each.name for each in features if each.derivation}
    excluded = {
        derived.get(name_key(name)) or rows.column(name)
        for name in options.exclude
        if columns or own
    }
    found = {}
    for at, (name, feature) in enumerate(zip(names, features, strict=True)):
        is_enum = options.estimator is not None and _is_enum(_type_of(rows, feature))
        if feature.kind == "category" or is_enum or at in categorical:
            feature = _with_categories(space, dataset, feature, is_known=feature.name in own)
        if feature.name not in excluded:
            found[name] = feature
    return found


def _not_features(dataset: Dataset) -> list[str]:
    """The version's weight, and the columns that hold its score if that is made elsewhere."""
    score = dataset.version and dataset.version.external_score
    return dataset.rows.among([*filter(None, [dataset.weight]), *(score.columns if score else ())])


def _with_categories(
    space: Workspace, dataset: Dataset, feature: Feature, *, is_known: bool
) -> Feature:
    """Spellings such as 'a' and 'A' stay apart if the model keeps them so, or `train` would."""
    assert dataset.target is not None
    engine, rows = space.engine, dataset.rows
    category = Feature(feature.name, "category", derivation=feature.derivation)
    if is_known:
        return with_categories(category, categories_of(engine, rows, feature, feature))
    (listed,), _ = list_categories(engine, rows, [category], dataset.target, {})
    return listed


def _fitted_columns(dataset: Dataset, options: Options, names: Sequence[str]) -> list[str]:
    """The source's column for each of a fitted estimator's, or none unless all can be used."""
    rows = dataset.rows
    underscored = {column.replace(" ", "_"): column for column in rows.columns}  # as in LightGBM
    found = [rows.find(name) or underscored.get(name) for name in names]
    columns = [column for column in found if column]
    wanted = columns if options.features is None else map(rows.column, options.features)
    has_target = dataset.target is not None and dataset.target.name in columns
    return columns if all(found) and set(wanted) == set(columns) and not has_target else []


def _surveyed(space: Workspace, rows: Relation, column: str) -> Feature:
    sql_type = rows.columns[column]
    kind = kind_of(survey_column(space.engine, rows, column), sql_type)
    return Feature(column, kind, is_float32=sql_type == "FLOAT")


def _type_of(rows: Relation, feature: Feature) -> str:
    return feature.derivation.sql_type if feature.derivation else rows.columns[feature.name]


def _is_enum(sql_type: str) -> bool:
    return sql_type.startswith("ENUM")


def read_examples(
    space: Workspace,
    rows: Relation,
    features: Sequence[Feature],
    target: Feature,
    weight: str | None,
    *,
    raw: bool,
) -> Examples:
    """The rows that have a label. `raw` also reads the categories' own values."""
    bounds = bind([*features, target], rows, "the ablation")
    require_numbers(space.engine, rows.table, bounds)
    coded = fetch_coded(space.engine, rows.table, bounds)
    values = {}
    for at, bound in enumerate(bounds[:-1]):
        if raw and bound.feature.kind == "category":
            values[at] = np.fromiter(_fetch(space, rows, bound).to_pylist(), object)
            values[at][coded[:, at] == bound.feature.input.missing_code] = np.nan
    outcomes = coded[:, -1].astype(np.int64 if target.categories else np.float64)
    has_label = outcomes < len(target.categories) if target.categories else ~np.isnan(outcomes)
    column = bind_weight(rows, weight)
    weights = fetch_coded(space.engine, rows.table, [column])[:, 0] if column else None
    return Examples(coded[:, :-1], outcomes, values, weights).take(has_label)


def _fetch(space: Workspace, rows: Relation, bound: Bound) -> Any:
    with with_derived(space.engine, rows, [bound.feature]) as widened:
        query = space.sql("versions.columns_of", rows=widened.table, columns=[bound.column])
        return space.engine.arrow(query).column(0)


def spelled_like(train: Examples, holdout: Examples) -> Examples:
    """The holdout, with each category spelled and typed as it is in the training rows."""

    def respelled(at: int) -> Array:
        known = set(train.raw[at])
        by_code = dict(zip(train.coded[:, at], train.raw[at], strict=True))
        pairs = zip(holdout.raw[at], holdout.coded[:, at], strict=True)
        return np.fromiter(
            (value if value in known else by_code.get(code, value) for value, code in pairs), object
        )

    return replace(holdout, raw={at: respelled(at) for at in holdout.raw})


def frame_columns(
    space: Workspace, rows: Relation, features: dict[str, Feature], train: Examples
) -> list[Column]:
    columns = []
    for at, (name, feature) in enumerate(features.items()):
        sql_type = _type_of(rows, feature)
        if _is_enum(sql_type):
            ordered = (
                _fetch(space, rows, *bind([feature], rows, "the ablation"))
                .chunk(0)
                .dictionary.to_pylist()
            )
            columns.append(Column(name, categories=ordered, is_enum=True))
        elif feature.kind == "category":
            present = sorted(value for value in set(train.raw[at]) if value == value)
            columns.append(Column(name, categories=present))
        elif sql_type.endswith(("INT", "INTEGER")):
            columns.append(Column(name, "int64"))
        else:
            dtypes = {"BOOLEAN": "bool", "FLOAT": "float32"}
            columns.append(Column(name, dtypes.get(str(sql_type), "float64")))
    return columns
