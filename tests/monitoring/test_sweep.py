from datetime import timedelta

import pytest
from pages import local_inbox
from support import refused, value_of

import trustsql
from trustsql import TrustWarning
from trustsql.catalog import audit

FLIPPED = "select id, if(churned = 'yes', 'no', 'yes') as churned from outcomes"
MOVED = "select * replace (age + 60 as age) from customers"
LINEAR = {"algorithm": "linear", "parameters": {}}


@pytest.fixture
def days_pass(monkeypatch):
    real, passed = audit.now, []
    monkeypatch.setattr(audit, "now", lambda: real() + timedelta(days=sum(passed)))
    return passed.append


@pytest.fixture
def inbox(monkeypatch):
    with local_inbox(monkeypatch) as server:
        yield server


def measured(result):
    return [step["run_id"] for step in result.steps if step["step"] == "measure"]


def test_2011s_bike_model_decays_in_2012_and_its_owner_hears(cli, real_data, inbox):
    with trustsql.connect("warehouse.duckdb") as wh:
        wh.sql(f"create table hours as from read_csv('{real_data / 'hour.csv'}')")
        wh.train(
            "bikes",
            "from hours where yr = 0",
            "cnt",
            exclude="casual,registered",
            algorithm="boosted",
            parameters={},
        )
        wh.score("bikes", "select * exclude (cnt) from hours where yr = 1", "scored")
        wh.set_outcomes("bikes", real_data / "hour.csv", "instant", "cnt")
    assert [cli("sweep", "--fail-on", kinds).code for kinds in ("decay", "decay", "fairness")] == [
        3,
        3,
        0,
    ]
    (message,) = inbox.messages
    assert "'bikes'" in message["title"]
    assert "Accuracy has decayed in run 1" in message["message"]


def days_ago(days):
    return audit.now().date() - timedelta(days=days)


def test_runs_are_measured_daily_within_their_window_the_latest_first(shop, days_pass):
    shop.configure(sweep_runs=2)
    shop.set_outcomes("churn", "outcomes", "id", "churned", horizon="10 days")
    for age in (11, 9, 20, 15):
        shop.score("churn", "customers", "scored", as_of=days_ago(age))
    assert [measured(shop.sweep()) for _ in range(3)] == [[1, 4], [3], []]
    days_pass(1)
    assert sorted(measured(shop.sweep()) + measured(shop.sweep())) == [1, 2, 3, 4]
    days_pass(29)
    assert measured(shop.sweep()) == [2]


def test_fully_matched_runs_get_only_the_turns_that_are_left(shop, days_pass):
    shop.configure(sweep_runs=2)
    shop.set_outcomes("churn", "from outcomes where id > 10000", "id", "churned")
    complete = "from customers where id > 10000"
    for age in (3, 2):
        shop.score("churn", complete, "scored", as_of=days_ago(age), reasons=0)
    assert measured(shop.sweep()) == [2, 1]
    days_pass(1)
    shop.score("churn", "customers", "scored", reasons=0)  # one row has no outcome
    assert measured(shop.sweep()) == [3, 2]
    days_pass(1)
    shop.score("churn", complete, "scored", reasons=0)
    assert measured(shop.sweep()) == [4, 3]
    assert measured(shop.sweep()) == [1, 2]


def test_a_backfill_is_measured_and_awaits_outcomes_from_when_it_was_scored(shop, days_pass):
    shop.sql("create table arrived as from outcomes where id % 2 = 0")
    shop.set_outcomes("churn", "arrived", "id", "churned", horizon="10 days")
    shop.score("churn", "customers", "scored", as_of=days_ago(400))
    assert [step["outcome"][-18:] for step in shop.sweep().steps if step["run_id"]] == [
        "on 300 of 600 rows"
    ]
    days_pass(29)
    assert shop.prune(0).run_count == 0
    assert measured(shop.sweep()) == [1]
    days_pass(1)
    assert measured(shop.sweep()) == []
    assert shop.prune(0).run_count == 1


def test_a_run_is_measured_once_however_late_the_first_sweep_is(shop, days_pass):
    shop.score("churn", "customers", "scored")
    days_pass(100)
    shop.set_outcomes("churn", "from outcomes where id % 2 = 0", "id", "churned")
    first = shop.sweep()
    assert (measured(first), first.warnings) == ([1], [])
    days_pass(1)
    assert measured(shop.sweep()) == []


def test_a_run_dated_by_a_column_is_measured_from_when_its_first_rows_mature(shop, days_pass):
    shop.set_outcomes("churn", "outcomes", "id", "churned", horizon="60 days")
    dated = f"select *, date '{days_ago(59)}' + (id % 2 * 59)::int as day from customers"
    shop.score("churn", dated, "scored", as_of="day")
    assert measured(shop.sweep()) == []
    for days, matched in [(1, 300), (80, 600)]:
        days_pass(days)
        assert measured(shop.sweep()) == [1]
        assert value_of(shop, "select max(matched_rows) from trust.evaluations") == matched


def test_a_run_that_nothing_matches_is_not_an_error_and_expires_once(shop, days_pass):
    shop.set_outcomes(
        "churn", "select -id as id, churned from outcomes", "id", "churned", absent_means="no"
    )
    shop.score("churn", "customers", "scored")
    assert not shop.sweep().alerts
    assert shop.sql("select distinct status from trust.evaluations").fetchall() == [
        ("not enough data",)
    ]
    days_pass(30)
    with pytest.warns(TrustWarning, match="Run 1 of 'churn' expired unmeasured"):
        shop.sweep()
    assert not shop.sweep().steps


def test_a_cause_is_sent_once_until_it_recovers_and_again_if_delivery_fails(shop, inbox):
    def sent_after(source):
        shop.score("churn", source, "scored")
        return shop.sweep().delivered

    causes = sent_after(MOVED)
    assert causes == value_of(shop, "select count(*) from trust.causes where is_open") > 0
    assert [sent_after(source) for source in (MOVED, "customers", "customers")] == [0, causes, 0]
    assert [message["type"] for message in inbox.messages] == ["warning", "success"]
    assert inbox.messages[1]["message"].startswith("Recovered. Version 1.")
    inbox.status = 500
    with pytest.warns(TrustWarning, match="did not reach") as warned:
        assert sent_after(MOVED) == 0
    inbox.status = 200
    assert (shop.sweep().delivered, len(inbox.messages)) == (causes, 3)
    assert "s3cret" not in str(
        [
            warned[0].message,
            shop.sql("from trust.audit").fetchall(),
            shop.sql("from trust._causes").fetchall(),
        ]
    )


def test_alerts_go_to_the_owner_alone_and_stay_when_there_is_no_address(shop, inbox):
    shop.configure(model="churn", owner="someone else")
    shop.score("churn", MOVED, "scored")
    assert (shop.sweep().alerts, inbox.messages) == (["drift", "output_drift"], [])
    assert value_of(shop, "select count(*) from trust.alerts") == 1


def test_measuring_an_old_run_again_does_not_reopen_its_alert(shop, days_pass):
    shop.set_outcomes(
        "churn", f"{FLIPPED} union all select id + 1000, churned from outcomes", "id", "churned"
    )
    for source in ("customers", "select * replace (id + 1000 as id) from customers"):
        shop.score("churn", source, "scored", append=True)
        shop.sweep()
        days_pass(1)
    shop.evaluate("churn", 1)
    shop.sweep()
    assert shop.sql("select is_open from trust.causes where kind = 'decay'").fetchall() == [
        (False,)
    ]


def test_schedules_run_when_due_and_one_failure_stops_nothing_else(cli, shop, shop_file, days_pass):
    shop.train("broken", "history", "churned", **LINEAR)
    shop.sql("create table doomed as from customers")
    shop.schedule("broken", every="daily", source="doomed", output="never")
    for _ in range(2):
        shop.sql(
            "call trust.schedule('churn', job := 'score', every := '1 day', source := 'customers', output := 'scored')"
        )
    shop.sql("drop table doomed")
    shop.close()
    for days, runs in [(0, 1), (0, 1), (0.999, 2)]:
        days_pass(days)
        finished = cli("sweep", "--db", shop_file)
        assert (finished.code, "doomed" in finished.err) == (1, True)
        assert cli(
            "sql", "select count(*) as n from trust.runs", "--json", "--db", shop_file
        ).json == [{"n": runs}]
    cli("schedule", "--name", "broken score", "--remove", "--db", shop_file)
    assert cli("sweep", "--db", shop_file).code == 0


@pytest.fixture
def weak(shop):
    """A model fitted on a table that has since grown, and a schedule to retrain it."""
    shop.sql("create table growing as from history where id % 50 = 0")
    shop.train(
        "m", "growing", "churned", keys="id", algorithm="boosted", parameters={"max_iter": 30}
    )
    shop.sql("insert into growing from history where id % 50 > 0")
    return shop


def production(warehouse):
    return value_of(warehouse, "select production_version from trust.models where model = 'm'")


def test_retraining_promotes_only_a_better_version(weak, days_pass):
    weak.schedule("m", job="retrain", every="1 week")
    assert "Version 2 is better than version 1" in weak.sweep().notes[0]
    days_pass(7)
    assert "Version 3 is no better" in weak.sweep().notes[0]
    assert production(weak) == 2


@pytest.mark.parametrize(("allowed", "version"), [(False, 1), (True, 2)])
def test_a_promotion_that_would_drop_a_threshold_waits_unless_allowed(weak, allowed, version):
    weak.set_threshold("m", 0.3)
    weak.schedule("m", job="retrain", every=7, allow_threshold_drop=allowed)
    assert (weak.sweep().alerts, production(weak)) == ([] if allowed else ["promotion"], version)
    weak.promote("m", 2)
    assert not weak.sweep().alerts


def test_the_contest_leaves_out_rows_that_the_current_version_trained_on(shop):
    shop.train("m", "history", "churned", keys="id", holdout=0.1, **LINEAR)
    challenger = shop.train(
        "m", "history", "churned", keys="id", holdout=0.5, promote="if-better", **LINEAR
    )
    unseen = value_of(
        shop, "select holdout_rows from trust.versions where model = 'm' and version = 1"
    )
    assert any(f"on {unseen} rows that neither trained on" in note for note in challenger.notes)


@pytest.mark.parametrize(
    ("options", "code", "named"),
    [
        ({"job": "score", "every": "1 day"}, "invalid_argument", "`source` and `output`"),
        (
            {"job": "score", "every": "often", "source": "customers", "output": "o"},
            "invalid_argument",
            "often",
        ),
        (
            {"job": "score", "every": 1, "source": "outcomes", "output": "o"},
            "missing_column",
            "'age'",
        ),
        ({"job": "retrain", "every": 1, "output": "o"}, "invalid_argument", "'output'"),
        ({"every": 1, "source": "customers", "output": "nowhere.o"}, "not_found", "'nowhere'"),
    ],
)
def test_a_schedule_that_could_not_run_is_refused_at_once(shop, options, code, named):
    with refused(code, named):
        shop.schedule("churn", **options)


def test_a_backlog_expires_together_and_explained_versions_are_not_read(shop, days_pass):
    shop.set_outcomes("churn", "from outcomes limit 0", "id", "churned")
    shop.score("churn", "customers", "scored", reasons=0)
    shop.sweep()  # a run whose rows are kept does not expire untried
    shop.sql(
        "insert into trust._runs select t.* replace (range as run_id) from trust._runs t, range(2, 31)"
    )
    shop.explain_model("churn")
    shop.sql("update trust._features set details = '{}'")
    days_pass(40)
    with pytest.warns(TrustWarning):
        swept = shop.sweep()
    assert [step["run_id"] for step in swept.steps] == list(range(11, 31))
    assert "So did 10 earlier runs" in swept.warnings[-1]
    assert value_of(shop, "select count(*) from trust.audit where event = 'ml.run.expired'") == 30
    assert shop.sweep().steps == []


def test_a_measurement_that_failed_is_tried_again_by_the_next_sweep(shop):
    shop.set_outcomes("churn", "outcomes", "id", "churned")
    shop.score("churn", "customers", "scored", reasons=0)
    shop.sql("alter table outcomes rename to away")
    with pytest.warns(TrustWarning, match="'measure' failed"):
        shop.sweep()
    shop.sql("alter table away rename to outcomes")
    again = shop.sweep()
    assert (measured(again), again.open_causes, measured(shop.sweep())) == ([1], [], [])


def test_a_limit_on_the_whole_sweep_cannot_be_set_for_one_model(shop):
    with refused("invalid_argument", "`sweep_runs`"):
        shop.configure(model="churn", sweep_runs=1)


def test_a_retraining_compares_by_the_metric_that_its_schedule_names(weak):
    for options in ({"metric": "rmse"}, {"metric": "brier", "promote": True}):
        with refused("invalid_argument", "metric"):
            weak.schedule("m", job="retrain", every=7, **options)
    with refused("invalid_argument", "metric"):
        weak.schedule("m", every=7, source="customers", output="scored", metric="brier")
    weak.schedule("m", job="retrain", every=7, metric="brier")
    (note,) = weak.sweep().notes
    assert note.startswith("Version 2 is better than version 1: brier")
