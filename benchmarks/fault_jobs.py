"""The drill's database and jobs, and the processes that run them."""

import lzma
import os
import re
import resource
import signal
import subprocess
import sys
import time
import traceback
from pathlib import Path

import trustsql
from trustsql.interfaces.cli import main
from trustsql.udfs import loading

_PEOPLE = """
    create table {name} as
    select
        range as id,
        (18 + hash(range, 1) % 60)::int as age,
        (hash(range, 2) % 10000) / 100 as spend,
        ['basic', 'plus', 'pro'][(1 + hash(range, 3) % 3)::int] as plan,
        spend - age + (hash(range, 4) % 60)::int > 35 as churned
    from range({first}, {last})"""
_TRAIN = "train churn --source history --target churned --keys id --algorithm boosted"
_ABLATE = 'ablate churn --checks {"cheap":"spend<90"} --repeats 3'
JOBS = {
    "train": f'{_TRAIN} --parameters {{"max_iter":10,"max_leaf_nodes":4}} --no-promote',
    "score": "score churn --source customers --output scored",
    "sweep": "sweep",
    "ablate": f"{_ABLATE} --jobs 1",
    "ablate with workers": f"{_ABLATE} --jobs 2",
    "monitor": "monitor churn --source rated",
    "compact": "compact",
    "migration": "models",  # on a catalog of format 1, which any command upgrades first
}
_PATIENCE = 20  # seconds for a job's workers to notice that it has gone


def make_database(file):
    """A model with one run, and work that is due for a sweep."""
    with trustsql.connect(file) as warehouse:
        warehouse.sql(_PEOPLE.format(name="history", first=0, last=600))
        warehouse.sql(_PEOPLE.format(name="customers", first=1_000, last=3_000))
        small = {"max_iter": 8, "max_leaf_nodes": 4}
        warehouse.train(
            "churn", "history", "churned", keys="id", algorithm="boosted", parameters=small
        )
        warehouse.configure(copy_rows=1_000)  # so that a run must save the last one's rows
        warehouse.score("churn", "customers", "scored")
        warehouse.sql("create table rated as select * exclude (run_id) from scored")
        warehouse.set_outcomes("churn", "customers", keys="id", outcome="churned")
        warehouse.schedule("churn", every="1 day", source="customers", output="scored")


def make_format_1(file):
    """The database that the first release wrote for the tests."""
    kept = Path(__file__).parents[1] / "tests" / "catalog" / "format_1" / "shop.duckdb.xz"
    file.write_bytes(lzma.decompress(kept.read_bytes()))


def run_command(words):
    """The command line's exit code."""
    sys.argv = ["trustsql", *words]
    try:
        main()
    except SystemExit as stop:
        return stop.code or 0
    return 0


class Process:
    """A command in a process group of its own. Forking skips start-up, which writes nothing."""

    def __init__(self, command, file, size_limit=None):
        reading, writing = os.pipe()
        sys.stdout.flush()
        self.pid = os.fork()
        if not self.pid:
            self._be_child([*command.split(), "--db", str(file)], writing, size_limit)
        os.close(writing)
        self._output = open(reading, encoding="utf-8")  # noqa: SIM115, PTH123
        self.printed = ""

    @staticmethod
    def _be_child(words, output, size_limit):
        code = 1
        try:
            os.setsid()
            loading._loaded.clear()  # like a new process, it reads its model from the file
            signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
            os.dup2(os.open(os.devnull, os.O_RDWR), 0)
            os.dup2(output, 1)
            os.dup2(output, 2)
            # The parent's streams may have been opened on a file, and would try to seek.
            sys.stdout, sys.stderr = (os.fdopen(number, "w", buffering=1) for number in (1, 2))
            if size_limit is not None:
                resource.setrlimit(resource.RLIMIT_FSIZE, (size_limit, size_limit))
            code = run_command(words)
            sys.stdout.flush()
        except Exception:
            traceback.print_exc()
        except KeyboardInterrupt:  # it came as the command returned
            code = 128 + signal.SIGINT
        finally:
            os._exit(code)

    def statements(self):
        """With `--show-sql`, each statement as it starts. What follows the last is `printed`."""
        for line in self._output:
            self.printed += line
            if self.printed.endswith(";\n\n"):
                statement, self.printed = self.printed.strip(";\n"), ""
                yield statement

    def send(self, number):
        """Ctrl-C goes to the whole group, as from a terminal; a kill only to the job itself."""
        (os.killpg if number == signal.SIGINT else os.kill)(self.pid, number)

    def finish(self):
        """The exit code, once no process of the group is left."""
        signal.signal(signal.SIGALRM, self._give_up)
        signal.alarm(10 * _PATIENCE)
        for _ in self.statements():  # the pipe closes with the last process that holds it
            pass
        code = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        signal.alarm(_PATIENCE)
        while self._has_members():
            time.sleep(0.05)
        signal.alarm(0)
        self._output.close()
        assert "Traceback" not in self.printed, self.printed
        return code

    def require(self, code, words=""):
        assert self.finish() == code, self.printed
        assert words in self.printed, self.printed

    def _has_members(self):
        listing = subprocess.check_output(["ps", "-A", "-o", "pgid=,stat="], text=True)
        return bool(re.search(rf"^ *{self.pid} +[^Z ]", listing, re.MULTILINE))

    def _give_up(self, *_):
        os.killpg(self.pid, signal.SIGKILL)
        raise AssertionError("the job hangs, or has left a process behind")
