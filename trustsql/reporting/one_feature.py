"""All that is known about the feature that a reader has picked."""

from collections.abc import Iterator
from dataclasses import replace

from trustsql.errors import counted
from trustsql.reporting import figures, learned
from trustsql.reporting.evidence import Evidence
from trustsql.reporting.figures import Figure
from trustsql.reporting.formats import number

_CURVES = {"pdp": "Partial dependence (PDP)", "ale": "Accumulated local effects (ALE)"}


def charts(evidence: Evidence) -> Iterator[Figure]:
    for row in evidence.drift:
        if row["feature"] == evidence.feature and row["psi"] is not None:
            yield replace(figures.feature_bins(evidence, row), title="Where the rows fall")
    psi = {row["run_id"]: row["psi"] for row in evidence.feature_by_run}
    runs = [row for row in figures.comparable_runs(evidence) if psi.get(row["run_id"]) is not None]
    if len(runs) > 1:
        names = [f"run {row['run_id']}" for row in runs]
        drawing = figures.psi_lines(evidence, names, {"PSI": [psi[row["run_id"]] for row in runs]})
        yield Figure("PSI by run", drawing, origin=figures.span(runs))
    units = {row["method"]: row["units"] for row in evidence.explanations}
    for method, title in _CURVES.items():
        for curve in learned.effect_curves(evidence, method, evidence.feature):
            yield replace(curve, title=title, note=f"Units: {units[method]}. {curve.note}")


def facts(evidence: Evidence) -> Iterator[str]:
    name = evidence.feature
    for row in evidence.importance:
        if row["feature"] == name:
            yield (
                f"By {row['method'].replace('_', ' ')} importance, it is number"
                f" {row['importance_rank']} of {len(evidence.features)}."
            )
    reasons = [row for row in evidence.reasons if row["feature"] == name]
    if reasons and evidence.reasons_run:
        among, first = (sum(row[each] for row in reasons) for each in ("row_count", "first_rows"))
        yield (
            f"In run {evidence.reasons_run['run_id']} it was a reason for {counted(among, 'row')},"
            f" and the first for {first:,}."
        )
    for row in evidence.proxies:
        if row["feature"] == name and row["cramers_v"] is not None:
            yield (
                f"Its tie to '{row['attribute']}' is {row['strength']}:"
                f" Cramér's V is {number(row['cramers_v'])}."
            )
