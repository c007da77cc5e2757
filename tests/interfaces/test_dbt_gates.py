"""dbt's tests fail as long as offending rows are in the table."""

import shutil
from datetime import date, timedelta

import pytest
from forked_dbt import Project
from support import refused, value_of

import trustsql

pytestmark = pytest.mark.filterwarnings("ignore::trustsql.TrustWarning")

BAD_DAY, GOOD_DAY = (date.today() - timedelta(days=days) for days in (2, 1))
SHIFT = "select * replace (calls + 3 as calls)"
BAD = f"{SHIFT}, date '{BAD_DAY}' as day from customers where id % 2 = 0"
FIXED = f"select *, date '{BAD_DAY}' as day from customers where id % 2 = 0"
GOOD = f"select *, date '{GOOD_DAY}' as day from customers where id % 2 = 1"


def unaccepted(wh):
    rows = wh.sql("select kind, first_at::date from trust.findings where not is_acknowledged")
    return set(rows.fetchall())


def test_a_day_whose_cause_has_ended_can_be_acknowledged(shop):
    for rows in (BAD, GOOD):
        shop.score("churn", rows, "log", as_of="day", append=True)
    health = shop.sql("select * from trust.health").fetchall()
    assert value_of(shop, "select count(*) from trust.causes where is_open") == 0
    assert ("drift", BAD_DAY) in unaccepted(shop)

    with refused("not_found", "drift calls"):
        shop.acknowledge("churn", "decay")
    shop.acknowledge("churn", "drift", "calls", note="A campaign.")
    assert ("drift", BAD_DAY) not in unaccepted(shop)
    assert shop.sql("select * from trust.health").fetchall() == health

    # It holds when the same day is scored again, but not for another day.
    shop.score("churn", f"{BAD} union all {GOOD}", "log", as_of="day", replace=True)
    assert ("drift", BAD_DAY) not in unaccepted(shop)
    worse = GOOD.replace("select *", SHIFT)
    shop.score("churn", worse, "log", as_of="day", append=True, supersede=True)
    assert ("drift", GOOD_DAY) in unaccepted(shop)

    shop.configure(model="churn", drift_ignore=["calls"])
    assert value_of(shop, "select count(*) from trust.findings where kind = 'drift'") == 0


def test_days_under_an_acknowledged_cause_stay_accepted_once_it_ends(shop):
    shifted = f"{SHIFT} from customers"
    shop.score("churn", shifted, "log", as_of=BAD_DAY - timedelta(days=1), append=True)
    shop.acknowledge("churn", "drift")
    shop.score("churn", shifted, "log", as_of=BAD_DAY, append=True)
    shop.score("churn", "customers", "log", as_of=GOOD_DAY, append=True)
    found = "select list(is_acknowledged) from trust.findings where kind = 'drift'"
    assert value_of(shop, found) == [True, True]


def test_each_table_answers_for_its_own_rows(shop_file, tmp_path):
    project = Project(tmp_path / "project")
    with trustsql.connect(shutil.copy(shop_file, project.database)) as wh:
        for table in ("log", "mended"):
            for rows in (BAD, GOOD):
                wh.score("churn", rows, table, as_of="day", append=True)
        wh.score("churn", f"{BAD} union all {GOOD}", "pooled", as_of="day")
        wh.score("churn", FIXED, "mended", as_of="day", append=True, supersede=True)
        run_id = wh.score("churn", "customers", "clean").run_id
        wh.set_outcomes("churn", "select id, id % 3 = 0 as churned from outcomes", "id", "churned")
        wh.evaluate("churn", run_id)
        wh.sql("create view judged as select * from trust.evaluations")

    def gate(name, test, where=None, **arguments):
        settings = {"name": name, "arguments": arguments, "config": {"where": where}}
        return {f"trustsql.{test}": settings}

    recent = f"day = '{GOOD_DAY}'"
    tests = {
        "log": [gate("old_day", "no_drift"), gate("own_limit", "no_drift", max_psi=0.5)],
        "pooled": [
            gate("pooled", "no_drift"),
            gate("recent", "no_drift", recent),
            gate("lax", "no_drift", max_psi=50),
        ],
        "mended": [gate("mended", "no_drift")],
        "clean": [gate("clean", "no_drift"), gate("no_groups", "selection_ratio")],
        "judged": [
            gate("decayed", "no_decay", "run_id > 0", allow_unmeasured=True),
            gate("decay_limit", "no_decay", max_decay=0.01),
        ],
    }
    tables = [{"name": name, "data_tests": own} for name, own in tests.items()]
    project.use_models(sources={"sources": [{"name": "main", "tables": tables}]})

    def failing():
        statuses = project.dbt("test", fails=True)
        assert set(statuses.values()) == {"pass", "fail"}, project.printed
        return {name for name, status in statuses.items() if status == "fail"}

    assert failing() == {"old_day", "own_limit", "pooled", "no_groups", "decayed", "decay_limit"}
    with trustsql.connect(project.database) as wh:
        for (kind,) in wh.sql("select distinct kind from trust.findings").fetchall():
            wh.acknowledge("churn", kind)
    assert failing() == {"no_groups"}
