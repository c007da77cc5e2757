"""Reads the diagnosis that a model's page shows."""

from dataclasses import dataclass

from trustsql.catalog.diagnoses import DIAGNOSED_KINDS, NO_FINDING, is_outdated, lead_of
from trustsql.engines.engine import Engine
from trustsql.monitoring.disclosure import Disclosure
from trustsql.results import Row


@dataclass(frozen=True, kw_only=True)
class StoredDiagnosis:
    run: Row
    sentences: list[Row]
    parts: list[Row]
    features: list[Row]
    segments: list[Row]
    remedies: list[Row]
    explains_a_cause: bool  # one that is open and calls for action
    is_outdated: bool

    @property
    def lead(self) -> list[str]:
        """The finding and what would help, if they explain what is wrong now."""
        return lead_of(self.sentences) if self.explains_a_cause and not self.is_outdated else []


def read_diagnosis(
    engine: Engine, shown: Disclosure, model: str, version: int
) -> StoredDiagnosis | None:
    """That of a run which has an open cause or, failing that, of the latest run that has one."""
    which: Row = {"model": model, "version": version}
    sentences = shown.rows("diagnosis_sentences", ["position"], **which)
    if not sentences:
        return None
    at_fault = {
        cause["run_id"]
        for cause in shown.rows("causes", **which, is_open=True, level="act", is_acknowledged=False)
        if cause["kind"] in DIAGNOSED_KINDS
    }
    of_causes = [row for row in sentences if row["run_id"] in at_fault]
    naming = [row for row in of_causes if row["cause"] not in NO_FINDING]
    run_id = max(row["run_id"] for row in naming or of_causes or sentences)
    return StoredDiagnosis(
        run=shown.rows("runs", run_id=run_id)[0],
        sentences=[row for row in sentences if row["run_id"] == run_id],
        parts=shown.rows("diagnoses", ["part"], run_id=run_id),
        features=shown.rows("moved_features", ["feature_rank"], run_id=run_id),
        segments=shown.rows("weak_segments", ["segment_rank"], run_id=run_id),
        remedies=shown.rows("remedies", ["gain"], run_id=run_id)[::-1],
        explains_a_cause=run_id in at_fault,
        is_outdated=is_outdated(engine, run_id),
    )
