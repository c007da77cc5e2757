"""Judges stored figures by today's limits, so that a page's badges agree with its text.

A view keeps the status that a run was given when it was measured. The verdict follows the current
settings, and so does a page.
"""

from collections.abc import Sequence

from trustsql.analysis.explanation_tables import grouped
from trustsql.catalog.settings import Settings
from trustsql.metrics.drift.psi import Histogram, assess
from trustsql.metrics.fairness.rates import NO_FLAG, REVIEW, check_status
from trustsql.metrics.performance.decay import (
    BETTER,
    BY_SEVERITY,
    CALIBRATION_LIMITS,
    DECAYED,
    INCONCLUSIVE,
    NOT_ENOUGH_DATA,
    NOT_MEASURED,
    STABLE,
    Decay,
    overall_status,
)
from trustsql.metrics.verdict import fairness
from trustsql.monitoring.small_groups import TOO_FEW_ROWS
from trustsql.reporting.formats import OVER_THE_LIMIT
from trustsql.results import Row


def psi_status(psi: float | None, stored: str, settings: Settings) -> str:
    if psi is None:
        return stored
    if psi < settings.drift_moderate:
        return STABLE
    if stored in {"moderate", "shifted"}:  # it is known to be beyond chance
        return "shifted" if psi > settings.drift_shifted else "moderate"
    return OVER_THE_LIMIT if stored == STABLE else stored


def tested_status(bins: Sequence[Row], comparisons: int, settings: Settings) -> str:
    """The status of an unweighted PSI that was never tested against chance, from its bins."""
    reference, now = (
        Histogram([row[name] for row in bins]) for name in ("reference_count", "row_count")
    )
    return assess(reference, now, comparisons, settings).status


def metric_status(row: Row, settings: Settings) -> str | None:
    """`row` is of trust.evaluations or trust.evaluation_slices."""
    stored: str | None = row["status"]
    is_judged = stored in {STABLE, INCONCLUSIVE, BETTER, DECAYED} and row["decay"] is not None
    if not is_judged or row["metric"] in CALIBRATION_LIMITS:
        return stored
    if abs(row["decay"]) <= settings.decay_limit:
        return STABLE
    return OVER_THE_LIMIT if stored == STABLE else stored


def accuracy_status(rows: Sequence[Row], primary: str, settings: Settings) -> str | None:
    """The status of a run or a slice, from all of its metrics. None if none was judged."""
    judged = {row["metric"]: found for row in rows if (found := metric_status(row, settings))}
    if judged.get(primary) not in {*BY_SEVERITY, OVER_THE_LIMIT}:
        return judged.get(primary)
    overall = overall_status(
        {
            name: Decay(None, INCONCLUSIVE if judged[name] == OVER_THE_LIMIT else judged[name])
            for name in (primary, *judged)
        }
    )
    is_untested = overall == INCONCLUSIVE and OVER_THE_LIMIT in judged.values()
    return OVER_THE_LIMIT if is_untested else overall


def groups_status(groups: Sequence[Row]) -> str:
    """The status of a run's worst attribute."""
    statuses = map(check_status, grouped(groups, "attribute").values())
    return max(statuses, key=fairness.BY_SEVERITY.index, default=NOT_MEASURED)


def judged_groups(shown: Sequence[Row], measured: Sequence[Row], limit: float) -> list[Row]:
    """The groups that may be `shown`. A ratio that is withheld or rounded is judged as measured."""
    statuses = {
        (row["attribute"], row["group_value"]): (REVIEW if row["ratio"] < limit else NO_FLAG)
        if row["status"] in {REVIEW, NO_FLAG}
        else row["status"]
        for row in measured
    }
    named = {(row["attribute"], row["group_value"]) for row in shown}
    has_small_flagged = {
        key[0] for key, status in statuses.items() if status == REVIEW and key not in named
    }
    judged = []
    for row in shown:
        if row["withheld"] == TOO_FEW_ROWS:
            status = REVIEW if row["attribute"] in has_small_flagged else NOT_ENOUGH_DATA
        else:
            status = statuses[row["attribute"], row["group_value"]]
        has_changed = status != row["status"]
        judged.append(
            row
            | {"status": status, "has_changed": has_changed}
            | ({"could_be_chance": None} if has_changed else {})
        )
    return judged
