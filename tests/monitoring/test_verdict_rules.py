"""The verdict against a small model of its rules, under any order of commands."""

import shutil
import tempfile
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from sklearn.linear_model import LogisticRegression
from support import put

import trustsql
from trustsql.catalog import audit

pytestmark = pytest.mark.filterwarnings("ignore::trustsql.TrustWarning")

START = datetime(2030, 1, 1, 12)
TABLES = st.sampled_from(["one", "two"])
# What each batch's rows call for, as a kind of cause. `z` does not move the output.
FAULTS = {"clean": set(), "moved": {"drift"}, "wrong": {"decay"}}
BATCHES = st.sampled_from(["clean", "clean", "moved", "wrong"])


@dataclass
class Run:
    number: int
    table: str
    version: int
    day: int
    batch: str
    threshold: float | None
    measured: int | None = None  # the day when its outcomes were first matched
    is_gone: bool = False


class Verdicts(RuleBasedStateMachine):
    template = monkeypatch = None

    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.wh = trustsql.connect(shutil.copy(self.template, Path(self.folder.name, "w.duckdb")))
        self.wh.sql("set threads = 1; set fsync_mode = 'none'")
        self.runs, self.tables, self.acknowledged = [], set(), {}
        self.today, self.production, self.thresholds = 0, 1, {1: None, 2: None}
        self.fresh_for, self.is_lenient = None, False
        self.monkeypatch.setattr(
            audit, "datetime", type("Clock", (), {"now": lambda zone: self.now()})
        )
        self.pass_time(0)

    def now(self):
        return START + timedelta(days=self.today)

    def teardown(self):
        self.wh.close()
        self.folder.cleanup()

    @rule(days=st.sampled_from([1, 1, 5, 40]))
    def pass_time(self, days):
        self.today += days
        self.wh.sql(f"create or replace temp macro now() as timestamptz '{self.now()}+00'")

    @rule(
        table=TABLES,
        batch=BATCHES,
        ago=st.sampled_from([0, 0, 0, 3, 50]),
        shadow=st.sampled_from([False, False, True]),
        measures=st.booleans(),
    )
    def score(self, table, batch, ago, shadow, measures):
        version, day = 3 - self.production if shadow else self.production, self.today - ago
        as_of = (START + timedelta(days=day)).date()
        number = self.wh.score(
            "m", batch, table, reasons=0, version=version, as_of=as_of, replace=True
        ).run_id
        for run in self.runs:
            run.is_gone |= (run.table, run.day) == (table, day)
        self.runs.append(Run(number, table, version, day, batch, self.thresholds[version]))
        self.tables.add(table)
        self.note_recoveries()
        if measures:
            self.measure(self.runs[-1])

    def measure(self, run):
        self.wh.evaluate("m", run.number)
        run.measured = self.today if run.measured is None else run.measured
        self.note_recoveries()

    @precondition(lambda self: self.runs)
    @rule(data=st.data())
    def evaluate(self, data):
        self.measure(data.draw(st.sampled_from(self.runs)))

    @rule(batch=BATCHES)
    def look(self, batch):
        self.wh.drift("m", batch)

    @rule(version=st.sampled_from([1, 1, 2]))
    def promote(self, version):
        self.wh.promote("m", version)
        self.production = version
        self.note_recoveries()

    @rule(threshold=st.sampled_from([None, None, 0.5]))
    def set_threshold(self, threshold):
        self.wh.set_threshold("m", threshold)
        self.thresholds[self.production] = threshold
        self.note_recoveries()

    @rule(fresh_for=st.sampled_from([None, 2, 100]), is_lenient=st.booleans())
    def configure(self, fresh_for, is_lenient):
        self.fresh_for, self.is_lenient = fresh_for, is_lenient
        self.wh.configure(
            model="m",
            reset=["fresh_for", "drift_ignore"],
            fresh_for=fresh_for,
            drift_ignore=["z"] if is_lenient else None,
        )
        self.note_recoveries()

    @precondition(lambda self: self.tables)
    @rule(data=st.data())
    def drop(self, data):
        table = data.draw(st.sampled_from(sorted(self.tables)))
        self.wh.sql(f"drop table {table}")
        self.tables.remove(table)

    @precondition(lambda self: self.expected()[0])
    @rule(data=st.data(), days=st.sampled_from([None, 3]))
    def acknowledge(self, data, days):
        kind = data.draw(st.sampled_from(sorted(self.expected()[0])))
        self.wh.acknowledge("m", kind, until=days)
        self.note_recoveries()
        self.acknowledged[self.production, kind] = self.today + (days or 10**6)

    def expected(self):
        """The kinds of the open causes, and whether drift and accuracy both have fresh evidence."""
        streams, threshold = [], self.thresholds[self.production]
        for table in self.tables:
            every = [
                run for run in self.runs if (run.table, run.version) == (table, self.production)
            ]
            runs = sorted((run for run in every if not run.is_gone), key=lambda run: run.day)
            if not runs:
                continue
            gaps = np.diff([run.day for run in runs])
            limit = self.fresh_for or (max(7, 3 * median(gaps)) if len(gaps) else 35)
            measured = [run for run in runs if run.measured is not None][-1:]
            kinds = FAULTS[runs[-1].batch] & (set() if self.is_lenient else {"drift"})
            kinds |= {"decay" for run in measured if run.batch == "wrong"}
            is_recent = self.today + 0.5 - runs[-1].day <= limit
            is_fresh = is_recent and runs[-1].threshold == threshold
            is_measured = any(
                self.today - run.measured <= limit and run.threshold == threshold
                for run in measured
            )
            streams.append((is_fresh, is_measured, kinds, is_recent))
        live = [each for each in streams if each[3]] or streams
        return set().union(*(each[2] for each in live)), any(each[0] for each in live) and any(
            each[1] for each in live
        )

    def note_recoveries(self):
        """An acknowledgement ends with its cause, which is noticed when trustsql next writes."""
        open_now = {(self.production, kind) for kind in self.expected()[0]}
        self.acknowledged = {
            key: until for key, until in self.acknowledged.items() if key in open_now
        }

    @invariant()
    def check(self):
        kinds, is_confirmed = self.expected()
        found = self.wh.sql(
            "select kind, is_acknowledged from trust.causes where is_open and level = 'act'"
        ).fetchall()
        assert {kind for kind, _ in found} == kinds
        accepted = {
            kind
            for kind in kinds
            if self.acknowledged.get((self.production, kind), -1) >= self.today
        }
        assert {kind for kind, is_acknowledged in found if is_acknowledged} == accepted
        expected = (
            "needs attention"
            if kinds - accepted
            else "holding"
            if is_confirmed
            else "not confirmed"
        )
        assert self.wh.sql("select health from trust.health").fetchall() == [(expected,)]


@pytest.fixture
def template(wh, tmp_path):
    """Each batch repeats the holdout's values under new keys, so that no verdict is left to chance."""
    random = np.random.default_rng(0)
    rows = pd.DataFrame(
        {"id": range(900), "x": random.normal(size=900), "z": random.normal(size=900)}
    )
    rows["y"] = 2 * rows.x + random.logistic(size=900) > 0
    fitted, held = rows[:500], rows[500:]
    batches = {
        "clean": held.assign(id=held.id + 1_000),
        "moved": held.assign(id=held.id + 2_000, z=held.z + 2),
        "wrong": held.assign(id=held.id + 3_000, y=random.permutation(held.y)),
    }
    for name, frame in (
        batches | {"fitted": fitted, "held": held, "outcomes": pd.concat(batches.values())}
    ).items():
        put(wh, name, frame)
    model = LogisticRegression().fit(fitted[["x", "z"]], fitted.y)
    model.coef_[0, 1] = 1e-9
    for _ in range(2):
        wh.register("m", model, "fitted", "y", holdout="held", keys="id")
    wh.set_outcomes("m", "outcomes", "id", "y")
    wh.configure(drift_impact=0)
    wh.close()
    return tmp_path / "test.duckdb"


def test_the_verdict_follows_its_rules_in_any_order(template, monkeypatch):
    Verdicts.template, Verdicts.monkeypatch = template, monkeypatch
    chosen = settings(max_examples=8, stateful_step_count=25, phases=[Phase.generate])
    run_state_machine_as_test(Verdicts, settings=chosen)
