"""The latest diagnosis of each run."""

from collections.abc import Sequence

from trustsql.catalog.audit import now
from trustsql.engines.engine import Engine
from trustsql.results import Row

# The kinds of cause that a diagnosis can explain.
DIAGNOSED_KINDS = ("drift", "output_drift", "decay", "calibration")
NO_FINDING = ("none", "unknown")  # the values of a diagnosis's `cause` that name nothing


def save_diagnosis(
    engine: Engine,
    run_id: int,
    facts: Row,
    *,
    sentences: Sequence[Row],
    parts: Sequence[Row],
    features: Sequence[Row],
    unlike_segments: Sequence[Row],
    segments: Sequence[Row],
    remedies: Sequence[Row],
) -> None:
    """Replace the run's diagnosis."""
    evaluated = engine.value("catalog/diagnoses.evaluated_as", run_id=run_id)
    tables = {
        "_diagnoses": [facts | {"evaluated_as": evaluated, "diagnosed_at": now()}],
        "_diagnosis_sentences": sentences,
        "_diagnosis_parts": parts,
        "_moved_features": features,
        "_unlike_segments": unlike_segments,
        "_weak_segments": segments,
        "_remedies": remedies,
    }
    for table, rows in tables.items():
        engine.delete(table, {"run_id": run_id})
        engine.insert(table, [{"run_id": run_id} | row for row in rows])


def runs_to_diagnose(engine: Engine) -> list[tuple[str, int]]:
    """The model and run of each cause to act on, unless the run has an up-to-date diagnosis."""
    found = engine.rows("catalog/diagnoses.due", kinds=DIAGNOSED_KINDS)
    return [(row["model"], row["run_id"]) for row in found]


def is_outdated(engine: Engine, run_id: int) -> bool:
    """Whether the run has been evaluated with other outcomes since it was diagnosed."""
    return bool(engine.value("catalog/diagnoses.is_outdated", run_id=run_id))


def lead_of(sentences: Sequence[Row]) -> list[str]:
    """Of a run's sentences, those that lead an alert; none unless the finding names a cause."""
    wanted = [row for row in sentences if row["topic"] in {"finding", "period", "remedy"}]
    if not wanted or wanted[0]["topic"] != "finding" or wanted[0]["cause"] in NO_FINDING:
        return []
    return [row["sentence"] for row in wanted]
