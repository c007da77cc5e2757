"""Reads a version's drift and accuracy by run, by period and by segment, under today's settings."""

from collections.abc import Sequence
from dataclasses import dataclass

from trustsql.analysis.explanation_tables import grouped
from trustsql.catalog.evidence import accuracy_statuses
from trustsql.catalog.settings import Settings
from trustsql.engines.engine import Engine
from trustsql.metrics.drift.psi import BY_SEVERITY
from trustsql.metrics.performance.decay import NOT_MEASURED
from trustsql.monitoring.disclosure import Disclosure
from trustsql.reporting import limits
from trustsql.reporting.formats import OVER_THE_LIMIT, severity
from trustsql.results import Row

MOST_RUNS = 60
_MOST_SLICINGS = 4
_DRIFT_SEVERITY = (*BY_SEVERITY[:-1], OVER_THE_LIMIT, BY_SEVERITY[-1])


@dataclass(frozen=True)
class Slices:
    """One run, cut by period, by segment or by both. Periods are in order, segments worst first."""

    run: Row
    period_unit: str | None
    segment_column: str | None
    rows: list[Row]


@dataclass(frozen=True)
class SliceReader:
    engine: Engine
    shown: Disclosure
    version: Row
    settings: Settings
    ignored: Sequence[str]  # features whose drift sets no status

    @property
    def _scope(self) -> Row:
        return {"model": self.version["model"], "version": self.version["version"]}

    def features(self, rows: Sequence[Row], bins: Sequence[Row]) -> list[Row]:
        """A run's rows of trust.drift, the worst first."""
        judged, bins_of = [], grouped(bins, "feature")
        for row in rows:
            status = limits.psi_status(row["psi"], row["status"], self.settings)
            if status == OVER_THE_LIMIT and not self.version["weight"]:
                status = limits.tested_status(bins_of[row["feature"],], len(rows), self.settings)
            judged.append(row | {"status": status, "is_ignored": row["feature"] in self.ignored})
        return sorted(
            judged,
            key=lambda row: (
                row["is_ignored"],
                row["psi"] is None,
                severity(row["status"]),
                -(row["psi"] or 0),
            ),
        )

    def headline(self, run: Row, features: Sequence[Row]) -> Row:
        """A run's largest PSI and its statuses. A score with no features is judged by itself."""
        output = {"psi": run["output_psi"], "status": run["output_status"]}
        deciding = [row for row in features if not row["is_ignored"]] if features else [output]
        return self._worst(
            [*(row | {"is_output": False} for row in deciding), output | {"is_output": True}]
        )

    def drift_by_run(self) -> list[Row]:
        runs = self.engine.rows(
            "reporting/evidence.runs", runs=self.shown.query("runs"), **self._scope, limit=MOST_RUNS
        )
        features = self.engine.rows(
            "reporting/evidence.drift_by_run",
            drift=self.shown.query("drift"),
            run_ids=[run["run_id"] for run in runs],
            ignored=self.ignored,
        )
        by_run = grouped(features, "run_id")
        return [
            run
            | self._worst(
                [
                    *by_run.get((run["run_id"],), ()),
                    {"is_output": True, "psi": run["output_psi"], "status": run["output_status"]},
                ]
            )
            for run in reversed(runs)
        ]

    def drift_slices(self) -> list[Slices]:
        found = []
        for run, cut in self._latest("drift_slices"):
            measured = self.engine.rows(
                "reporting/evidence.drift_by_slice",
                drift_slices=self.shown.query("drift_slices"),
                run_id=run["run_id"],
                # Within a segment, its own column has one value, and so has always shifted.
                ignored=[*self.ignored, *filter(None, [cut["segment_column"]])],
            )
            rows = [
                {
                    "period": period,
                    "segment": segment,
                    "row_count": max(row["row_count"] for row in parts),
                }
                | self._worst(parts)
                for (period, segment), parts in grouped(measured, "period", "segment").items()
            ]
            if cut["segment_column"]:
                rows.sort(key=lambda row: (severity(row["drift_status"]), -(row["max_psi"] or 0)))
            found += [Slices(run, cut["period_unit"], cut["segment_column"], rows)] * bool(rows)
        return found

    def _worst(self, parts: Sequence[Row]) -> Row:
        """The largest PSI and the worst status among `parts`, for the features and the output."""
        summary: Row = {}
        for is_output, psi, status in (
            (False, "max_psi", "drift_status"),
            (True, "output_psi", "output_status"),
        ):
            own = [row for row in parts if row["is_output"] == is_output and row["status"]]
            largest = max(own, key=lambda row: row["psi"] or 0, default={})
            statuses = [limits.psi_status(row["psi"], row["status"], self.settings) for row in own]
            summary[psi] = largest.get("psi")
            summary[status] = max(statuses, key=_DRIFT_SEVERITY.index, default=NOT_MEASURED)
            summary.setdefault("feature", largest.get("feature"))
        return summary

    def accuracy_by_run(self) -> list[Row]:
        """Each metric of the latest evaluated runs, the oldest first, with its run's status."""
        rows = self.engine.rows(
            "reporting/evidence.accuracy",
            evaluations=self.shown.query("evaluations"),
            **self._scope,
            limit=MOST_RUNS,
        )
        statuses = accuracy_statuses(self.engine, self.version["model"])
        for (run_id,), metrics in grouped(rows, "run_id").items():
            statuses[run_id] = self.status_now(metrics, statuses[run_id])
        return [row | {"status": statuses[row["run_id"]]} for row in rows]

    def status_now(self, metrics: Sequence[Row], stored: str) -> str:
        """An evaluated run's status, which stands unless that of one of its metrics has changed."""
        if all(limits.metric_status(row, self.settings) == row["status"] for row in metrics):
            return stored
        primary = self.version["primary_metric"]
        return limits.accuracy_status(metrics, primary, self.settings) or stored

    def accuracy_slices(self) -> list[Slices]:
        found, primary = [], self.version["primary_metric"]
        for run, cut in self._latest("evaluation_slices"):
            measured = self.shown.rows("evaluation_slices", ["period", "segment"], **cut)
            rows = [
                row | self._slice_status(metrics)
                for metrics in grouped(measured, "period", "segment").values()
                for row in metrics
                if row["metric"] == primary
            ]
            if cut["segment_column"]:
                rows.sort(key=lambda row: (severity(row["status"]), -(row["decay"] or 0)))
            found += [Slices(run, cut["period_unit"], cut["segment_column"], rows)] * bool(rows)
        return found

    def _slice_status(self, metrics: Sequence[Row]) -> Row:
        """A slice's status, and the metric that sets it if the primary one does not."""
        primary = self.version["primary_metric"]
        status = limits.accuracy_status(metrics, primary, self.settings)
        names = [
            row["metric"] for row in metrics if limits.metric_status(row, self.settings) == status
        ]
        return {
            "status": status,
            "deciding": None if primary in names else min(names, default=None),
        }

    def _latest(self, view: str) -> list[tuple[Row, Row]]:
        """For each way in which runs were cut: the latest such run, and the cut."""
        cuts = self.engine.rows(
            f"reporting/evidence.latest_{view}", **self._scope, limit=_MOST_SLICINGS
        )
        return [(self.shown.rows("runs", run_id=cut["run_id"])[0], cut) for cut in cuts]
