import subprocess
import sys
from contextlib import contextmanager

import pytest

import trustsql

JOB = """
create or replace temp table batch as select * replace (age + $shift::int as age) from customers where plan <> $plan;
call trust.score('churn', source := 'batch', output := $output);
"""
PARAMETERS = [
    "--param",
    "shift=60",
    "--param",
    "plan='; drop table history; --",
    "--param",
    "output=scored",
]


@pytest.fixture(autouse=True)
def in_shop(shop_file, monkeypatch, tmp_path):
    monkeypatch.setenv("TRUSTSQL_DB", str(shop_file))
    (tmp_path / "job.sql").write_text(JOB)


@contextmanager
def held(file, *, read_only=False):
    """Another process with the file open."""
    code = f"import duckdb; held = duckdb.connect({str(file)!r}, read_only={read_only}); print(flush=True); input()"
    with subprocess.Popen(
        [sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as holder:
        holder.stdout.readline()
        yield holder
        holder.communicate(b"\n")


def test_a_job_takes_parameters_and_honours_fail_on(cli):
    assert cli("run", "job.sql", *PARAMETERS, "--fail-on", "drift").code == 3
    assert cli("run", "job.sql", *PARAMETERS).code == 0
    assert cli("sql", "select count(*) as n from trust.runs, history", "--json").json == [
        {"n": 6_000}
    ]
    assert "'output', 'plan'" in cli("run", "job.sql", "--param", "shift=1").err
    assert "Did you mean 'shift'" in cli("run", "job.sql", *PARAMETERS, "--param", "shfit=1").err
    assert "Line 2" in cli("run", "job.sql", *PARAMETERS, "--param", "shift=x").err


def test_an_uncommitted_transaction_is_not_a_success(cli):
    assert (
        "did not commit"
        in cli("sql", "begin; call trust.score('churn', 'customers', 'scored')").err
    )


def test_a_locked_file_is_waited_for_by_name_and_then_given_up(cli, shop_file):
    with held(shop_file) as holder:
        finished = cli("sweep", "--wait", 0.3)
    assert finished.code == 1
    assert finished.err.count(f"(PID {holder.pid})") == 2
    assert "Gave up" in finished.err


@pytest.mark.parametrize(
    "command",
    [
        ["models"],
        ["sql", "from trust.predict('churn', 'customers') limit 1"],
        ["explain", "churn", "--source=from customers limit 1"],
        ["thresholds", "churn"],
        ["configure"],
        ["prune", "--older-than=1", "--dry-run"],
        ["publish", "--path=bi.duckdb"],
    ],
    ids=lambda command: command[0],
)
def test_a_command_that_only_reads_shares_the_file_with_a_bi_tool(cli, shop_file, command):
    with held(shop_file, read_only=True):
        assert cli(*command, "--wait", 0).code == 0


def test_overlapping_runs_of_one_job_do_its_work_once(shop_file):
    command = [
        sys.executable,
        "-m",
        "trustsql",
        "run",
        "job.sql",
        *PARAMETERS,
        "--fail-on",
        "drift",
    ]
    with held(shop_file):
        jobs = [
            subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
            for _ in range(3)
        ]
        assert all("Waiting" in job.stderr.readline() for job in jobs)
    assert sum("Skipped" in job.communicate()[1] for job in jobs) == 2
    assert [job.returncode for job in jobs] == [3] * 3
    with trustsql.connect(shop_file) as wh:
        assert wh.sql("select count(*) from trust.runs").fetchone() == (1,)
