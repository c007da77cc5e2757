"""Says when a recalibrated version's baseline is worse than that of the version it was made from.

No rising map brings back a lost ranking, and decay is judged against the new baseline. So promoting
the new version would close a cause of decay without mending it.
"""

from collections.abc import Iterator

from trustsql.catalog.runs import Run
from trustsql.catalog.settings import read_settings
from trustsql.catalog.version import Version
from trustsql.engines.engine import Engine
from trustsql.metrics.cases import with_own_outcomes
from trustsql.metrics.observed_baseline import observed_holdout
from trustsql.metrics.performance.decay import DECAYED, judge
from trustsql.metrics.performance.quality import Quality, assess
from trustsql.models.baseline import holdout_cases
from trustsql.sources.opening import open_run


def worse_baseline_warnings(
    engine: Engine, parent: Version, run: Run, observed_when: str | None, new: Quality
) -> Iterator[str]:
    """`new` is the recalibrated version's quality on its own holdout."""
    if not parent.holdout_rows:
        return
    target = parent.target
    with (
        open_run(engine, run.run_id) as scored,
        holdout_cases(engine, parent, run.threshold) as holdout,
        observed_holdout(engine, parent, holdout, scored, observed_when) as observed,
        with_own_outcomes(engine, parent, observed.cases) as cases,
    ):
        old = assess(engine, cases, target)
    metric = "gini" if target.task == "binary" else target.primary_metric
    limit = read_settings(engine, parent.model).decay_limit
    if judge(new.sums, old.sums, metric, limit).status == DECAYED:
        yield (
            f"Recalibration does not mend all of the decay: its {metric} is"
            f" {new.metrics[metric]:.4g}, against {old.metrics[metric]:.4g} in version"
            f" {parent.version}'s baseline. Once it is promoted, decay is judged against the worse"
            " figure. Retraining may gain more."
        )
