"""The operations' functions. Each is imported on first use, so that a job loads only its own."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

# From the top layer down, since a lower one may have a file of the same name.
_PACKAGES = ("reporting", "monitoring", "analysis", "scoring", "runs", "models", "catalog")

if TYPE_CHECKING:
    from trustsql.analysis.compare import compare as compare
    from trustsql.analysis.diagnose import diagnose as diagnose
    from trustsql.analysis.explain_model import explain_model as explain_model
    from trustsql.analysis.recalibrate import recalibrate as recalibrate
    from trustsql.analysis.what_if import what_if as what_if
    from trustsql.catalog.compact import compact as compact
    from trustsql.models.export import export as export
    from trustsql.models.models import models as models
    from trustsql.models.promote import promote as promote
    from trustsql.models.register import register as register
    from trustsql.models.rename import rename as rename
    from trustsql.models.rollback import rollback as rollback
    from trustsql.models.train import train as train
    from trustsql.monitoring.acknowledge import acknowledge as acknowledge
    from trustsql.monitoring.configure import configure as configure
    from trustsql.monitoring.drift import drift as drift
    from trustsql.monitoring.evaluate import evaluate as evaluate
    from trustsql.monitoring.fairness import fairness as fairness
    from trustsql.monitoring.monitor import monitor as monitor
    from trustsql.monitoring.proxies import proxies as proxies
    from trustsql.monitoring.retire import retire as retire
    from trustsql.monitoring.schedule import schedule as schedule
    from trustsql.monitoring.set_description import set_description as set_description
    from trustsql.monitoring.set_fairness import set_fairness as set_fairness
    from trustsql.monitoring.set_outcomes import set_outcomes as set_outcomes
    from trustsql.monitoring.set_threshold import set_threshold as set_threshold
    from trustsql.monitoring.sweep import sweep as sweep
    from trustsql.monitoring.thresholds import thresholds as thresholds
    from trustsql.reporting.narrate_fairness import narrate_fairness as narrate_fairness
    from trustsql.reporting.publish import publish as publish
    from trustsql.reporting.report import report as report
    from trustsql.reporting.suggest_columns import suggest_columns as suggest_columns
    from trustsql.runs.forget import forget as forget
    from trustsql.runs.prune import prune as prune
    from trustsql.scoring.explain import explain as explain
    from trustsql.scoring.predict import predict as predict
    from trustsql.scoring.score import score as score
    from trustsql.scoring.set_reasons import set_reasons as set_reasons
else:

    def __getattr__(name: str) -> object:
        for package in _PACKAGES:
            if find_spec(module := f"trustsql.{package}.{name}"):
                return getattr(import_module(module), name)
        raise AttributeError(f"There is no operation named '{name}'.")
