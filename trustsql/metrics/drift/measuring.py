"""Measures the drift of a batch's features, of its output and of its answers."""

from collections.abc import Sequence
from dataclasses import replace

from trustsql.catalog.feature import Feature
from trustsql.catalog.settings import Settings
from trustsql.catalog.version import Version
from trustsql.engines.engine import Engine
from trustsql.metrics.cases import as_scored
from trustsql.metrics.drift.comparison import Drift, compare
from trustsql.metrics.drift.psi import Histogram
from trustsql.sources.features.binding import bind
from trustsql.sources.features.counting import Counted, Slicing, add_up, count_bins
from trustsql.sources.features.weights import weight_of
from trustsql.sources.relation import Relation


def measure_drift(
    engine: Engine,
    version: Version,
    settings: Settings,
    feature_counts: Sequence[Counted],
    scored: Relation | None,
    slicing: Slicing | None,
    *,
    is_exact: bool = True,
) -> list[Drift]:
    """The drift of the whole batch, then of each slice.

    Args:
        feature_counts: The features' bins in each slice, or with no `slicing` in the whole batch.
        scored: The batch or a sample of it, with a scored table's columns, if it has scores.
        is_exact: Whether the slices get the permutation test, as the whole batch does.
    """
    outputs, counts, baseline_answers = list[Feature](), list[Counted](), None
    if version.baseline and scored:
        answer = _answer_feature(version)
        outputs = [version.baseline.output, *filter(None, [answer])]
        counts = _count(engine, version, outputs, scored, slicing)
        if answer:
            holdout = version.row_table(engine, "holdout")
            with as_scored(engine, version, holdout, version.threshold) as rows:
                baseline_answers = _answers(*_count(engine, version, [answer], rows, None))

    def drift(features: Counted, output: Counted | None, *, is_whole: bool) -> Drift:
        how = {"is_whole": is_whole, "is_exact": is_exact or is_whole}
        found = compare(version.features, features, settings, is_output=False, **how)
        if output is None:
            return Drift(found, None)
        scores = replace(output, features=output.features[:1])
        (of_output,) = compare(outputs[:1], scores, settings, is_output=True, **how)
        return Drift(found, of_output, baseline_answers and (_answers(output), baseline_answers))

    by_slice = {(part.period, part.segment): part for part in counts}
    whole_output = add_up(outputs, counts) if outputs else None
    return [drift(add_up(version.features, feature_counts), whole_output, is_whole=True)] + [
        drift(part, by_slice.get((part.period, part.segment)), is_whole=False)
        for part in (feature_counts if slicing else ())
    ]


def _answer_feature(version: Version) -> Feature | None:
    """The predicted class, with a bin for each label. None if the version decides nothing."""
    target = version.target
    if not (target.labels and version.holdout_rows) or (
        target.is_ranking and version.threshold is None
    ):
        return None
    edges = tuple((float(code), True) for code in range(len(target.labels)))
    return replace(target.column, name="prediction", edges=edges, counts=(0,) * (len(edges) + 2))


def _count(
    engine: Engine,
    version: Version,
    outputs: Sequence[Feature],
    scored: Relation,
    slicing: Slicing | None,
) -> list[Counted]:
    weight = weight_of(engine, scored, version.weight)
    return count_bins(engine, scored.table, bind(outputs, scored, version), slicing, weight)


def _answers(counted: Counted) -> Histogram:
    bins = counted.features[-1]
    return Histogram(bins.counts, bins.weights, counted.effective_rows(bins))
