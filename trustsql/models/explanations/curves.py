"""Effect curves: partial dependence, and accumulated local effects."""

from collections.abc import Iterator, Sequence

import numpy as np

from trustsql.catalog.explanations import Explanation
from trustsql.coded_rows import Floats, Integers
from trustsql.errors import listed
from trustsql.models.explanations.context import MOST_ROWS, ExplanationContext, finite
from trustsql.models.explanations.correlation import strongest_correlations
from trustsql.models.explanations.finding import NotMeasuredError
from trustsql.models.explanations.grids import (
    CATEGORIES,
    POINTS,
    edges_of,
    grid_of,
    numbers_of,
    texts_of,
)
from trustsql.results import Row
from trustsql.udfs.model import Model

INDIVIDUAL_CURVES = 5
_PDP_ROWS = 1_000


def partial_dependence(context: ExplanationContext) -> Explanation:
    """The mean output, with every row's feature set to each value in turn."""
    features, reference = context.version.features, context.reference
    rows = reference[: context.sample_size(_PDP_ROWS, POINTS * len(features))]
    correlated = strongest_correlations(features, reference)

    def curves(at: int) -> list[Row]:
        grid = grid_of(features[at], reference[:, at])
        outputs = finite(context.model.varied(rows, [at], grid[:, None, None]))
        individual = outputs[:, :INDIVIDUAL_CURVES]
        return [
            curve | {"individual": individual[:, :, output].T.tolist()} | correlated.get(at, {})
            for output, curve in _curves(
                context, at, grid, outputs.mean(axis=1), [len(rows)] * len(grid)
            )
        ]

    found = context.map("Partial dependence", curves, range(len(features)))
    notes = []
    if correlated:
        notes.append(
            f"Prefer ALE for {listed(features[at].name for at in correlated)}: each is strongly"
            " correlated with another feature, so its partial dependence rests on unlikely rows."
        )
    if truncated := [each.name for each in features if len(each.categories) > CATEGORIES]:
        notes.append(f"Curves show the {CATEGORIES} commonest categories of {listed(truncated)}.")
    return Explanation(
        row_count=len(rows),
        units=context.units,
        notes=notes,
        curves=[curve for own in found for curve in own],
    )


def accumulated_local_effects(context: ExplanationContext) -> Explanation:
    """For numbers only, since categories have no order to accumulate along."""
    features = context.version.features
    numbers = [at for at, each in enumerate(features) if each.kind == "number"]
    if not numbers:
        raise NotMeasuredError("ALE needs an ordered feature, and all are categories. See pdp")
    rows = context.reference[: context.sample_size(MOST_ROWS, 2 * len(numbers))]

    def curves(at: int) -> list[Row]:
        present = rows[~missing] if (missing := np.isnan(rows[:, at])).any() else rows
        if not len(present):
            return []
        edges = edges_of(present[:, at])
        effects, counts = accumulate(context.model, present, at, edges)
        return [curve for _, curve in _curves(context, at, edges, effects, counts.tolist())]

    found = context.map("Local effects", curves, numbers)
    empty = [features[at].name for at, own in zip(numbers, found, strict=True) if not own]
    return Explanation(
        row_count=len(rows),
        units=context.units,
        notes=[f"No ALE for {listed(empty)}: missing in every sampled row."] if empty else [],
        curves=[curve for own in found for curve in own],
    )


def accumulate(model: Model, rows: Floats, feature: int, edges: Floats) -> tuple[Floats, Integers]:
    """The centred effects at the edges, [edge, output], and the rows of the bucket below each."""
    if len(edges) == 1:
        return np.zeros_like(model.predict(rows[:1])), np.array([len(rows)])
    upper = edges.searchsorted(rows[:, feature]).clip(1)
    low, high = finite(model.varied(rows, [feature], edges[[upper - 1, upper], None]))
    counts = np.bincount(upper, minlength=len(edges))
    increases = np.stack([np.bincount(upper, each, len(edges)) for each in (high - low).T], axis=1)
    effects = (increases / counts.clip(1)[:, None]).cumsum(axis=0)
    # A bucket's rows are taken to lie midway between its edges.
    return effects - counts[1:] @ (effects[1:] + effects[:-1]) / 2 / len(rows), counts


def _curves(
    context: ExplanationContext, at: int, grid: Floats, effects: Floats, row_counts: Sequence[int]
) -> Iterator[tuple[int, Row]]:
    feature = context.version.features[at]
    shared: Row = {
        "position": at + 1,
        "texts": texts_of(feature, grid),
        "numbers": numbers_of(feature, grid),
        "row_counts": row_counts,
        "individual": [],
        "correlated_with": None,
        "correlation": None,
    }
    for output, label in context.outputs.items():
        yield output, shared | {"label": label, "effects": effects[:, output].tolist()}
