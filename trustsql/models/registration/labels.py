"""Pairs the model's classes with the target's own labels."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from trustsql.catalog.feature import Feature
from trustsql.catalog.version import Target
from trustsql.coded_rows import Floats
from trustsql.engines.engine import Engine
from trustsql.errors import TrustError, UsageError, counted, listed
from trustsql.models.registration.column_values import compared, text_of
from trustsql.models.registration.original import Outputs
from trustsql.models.training.target import MAX_CLASSES, read_target, require_known_labels
from trustsql.sources.features.binding import Label, bind, is_number_type, require_numbers
from trustsql.sources.features.profiling import keeping_apart, read_categories
from trustsql.sources.relation import Relation


class LabelPairing(NamedTuple):
    target: Target
    order: list[int]  # each label's position among the model's classes
    scale: float = 1.0  # the parity bound's unit: a regression target's standard deviation
    is_guess: bool = False

    def in_model_order(self, coded: Floats) -> Floats:
        """A coded target, with each label as its position among the model's classes, or NaN."""
        if not self.target.labels:
            return coded
        return np.array([*self.order, np.nan, np.nan])[coded.astype(np.intp)]


def pair_labels(
    engine: Engine,
    source: Relation,
    column: str,
    outputs: Outputs,
    labels: Sequence[Label] | None,
    positive: Label | None,
) -> LabelPairing:
    classes = list(outputs.classes)
    if labels is not None and len(labels) != len(classes):
        raise TrustError(
            f"`labels` has {counted(len(labels), 'label')}, and the model has"
            f" {listed(classes) or 'no classes'}. Give one for each, in that order.",
            code="invalid_argument",
        )
    if not classes:
        quantity = Feature(column, "number")
        (bound,) = bind([quantity], source, "the model")
        require_numbers(engine, source.table, [bound])
        spread = engine.value("models/registration/values.spread", source=source.table, bound=bound)
        return LabelPairing(read_target(engine, source, quantity, positive), [0], spread or 1.0)
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise TrustError(
            f"A classifier has from 2 to {MAX_CLASSES} classes, not {len(classes)}.",
            code="limit_exceeded",
        )

    spelled = list(labels or classes)
    known = _as_feature(engine, column, spelled)
    found = read_categories(engine, source.table, column, known)
    source_keys = {row["match_key"] for row in found}
    if len(found) < len(classes):  # the model may tell apart labels such as 'AA' and 'Aa'
        found = [each for row in found for each in row["spellings"]]
    is_numbered = known.match_keys == tuple(map(str, range(len(classes))))
    is_guess = (
        not labels
        and is_numbered
        and len(found) == len(classes)
        and not source_keys.issubset(known.match_keys)
    )
    if is_guess:  # as scikit-learn's LabelEncoder numbers them
        order = float if is_number_type(source.columns[column]) else str
        spelled = sorted((row["spelling"] for row in found), key=order)
        known = _as_feature(engine, column, spelled)
        source_keys = set(known.match_keys)
    keys = known.match_keys
    try:
        require_known_labels(engine, source, Target(known, ""), "The source")
    except TrustError as error:
        raise TrustError(
            f"{error} Or pass `labels`, one for each of the model's classes.", code=error.code
        ) from None

    query = engine.render(
        "models/registration/values.labels",
        source=source.table,
        column=column,
        type=source.columns[column],
        others=[
            text_of(one) for one, key in zip(spelled, keys, strict=True) if key not in source_keys
        ],
    )
    with engine.temporary(query) as table:
        if {row["match_key"] for row in read_categories(engine, table, column, known)} != set(keys):
            raise TrustError(
                f"The column '{column}' is of type {source.columns[column]}, which cannot hold all"
                f" of the model's labels, {listed(spelled)}. Cast it in a SELECT.",
                code="invalid_value",
            )
        target = read_target(engine, replace(source, table=table), known, positive)
    target = replace(target, has_probabilities=outputs.has_probabilities)
    return LabelPairing(target, list(map(keys.index, target.column.match_keys)), is_guess=is_guess)


def _as_feature(engine: Engine, column: str, labels: Sequence[Any]) -> Feature:
    """The target with these labels, in this order. Labels that compare alike stay apart."""
    rows = compared(engine, labels)
    trimmed, keys = [row["trimmed"] for row in rows], [row["match_key"] for row in rows]
    if None in keys or len(set(trimmed)) < len(trimmed):
        raise UsageError(f"The labels {listed(labels)} are not all different, or one is blank.")
    # `keeping_apart` sorts by the count of rows, so a falling count keeps the labels' order.
    own = [
        {"category": text, "match_key": key, "row_count": -at}
        for at, (text, key) in enumerate(zip(trimmed, keys, strict=True))
    ]
    alike = [row | {"spellings": [row]} for row in own if keys.count(row["match_key"]) > 1]
    return keeping_apart(Feature(column, "category"), own, alike)


def confirm_guess(paired: LabelPairing, actual: Floats, outputs: Floats) -> str:
    """Refuse a guessed pairing if another fits the model's outputs better, or else give a note.

    `actual` and `outputs` are both in the order of the target's labels.
    """
    labels = paired.target.labels
    met = [at for at in range(len(labels)) if (actual == at).any()]
    means = np.array([outputs[actual == at].mean(axis=0) for at in met]).reshape(-1, len(labels))
    rows, best = linear_sum_assignment(means, maximize=True)
    taken = listed(labels[at] for at in np.argsort(paired.order))
    if means[rows, best].sum() > means[rows, met].sum() + 1e-9:
        raise TrustError(
            f"The model numbers its classes from 0, and its answers do not fit {taken} in that"
            " order. Pass `labels`: the target's label for each class, from class 0 on.",
            code="ambiguous",
        )
    return f"The model's classes, from 0 on, are taken as {taken}. `labels` changes that."
