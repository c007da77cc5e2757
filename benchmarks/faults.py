"""The fault drill: `python -m benchmarks.faults`. docs/faults.md has its method and figures."""

import argparse
import os

# A forked child cannot use the thread pools of its parent.
os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import io
import shutil
import signal
import sys
import time
from collections import Counter
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from functools import cache, partial
from itertools import count, cycle, islice, pairwise
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import duckdb

from benchmarks.fault_checks import (
    failed_steps,
    read_any_format,
    read_state,
    require_earlier_results,
    same_results,
)
from benchmarks.fault_jobs import JOBS, Process, make_database, make_format_1, run_command

_CROWD = ["train", "score", "sweep", "ablate"]
_EACH = [*_CROWD, "monitor", "compact", "migration"]
_TURNS = [*_EACH, *_EACH, *_EACH, "ablate with workers"]  # which is slow to start
_TOO_LATE = "it finished first, so another moment was drawn"
_DAMAGE = {
    "a changed byte": "update trust._graphs set graph = graph[:99] || '?'::blob || graph[101:]",
    "a cut graph": "update trust._graphs set graph = graph[:100]",
    "no graph": "delete from trust._graphs",
    "a lost feature": "delete from trust._features where position = 2",
    "other categories": "update trust._features set details = replace(details, 'plus', 'plux')",
    "unreadable details": "update trust._versions set details = '{}'",
}


@dataclass(frozen=True)
class Rehearsal:
    """A job that met no fault: how long each statement took, and the results."""

    seconds: list[float]
    commits: list[int]  # their places among the statements
    state: dict


def _reader(job):
    return read_any_format if job == "migration" else read_state


class Drill:
    def __init__(self, folder, seed):
        self._folder, self._numbers, self._random = folder, count(), Random(seed)
        self._template = folder / "template.duckdb"
        make_database(self._template)
        self._before = read_state(self._template)
        self._format_1 = folder / "format_1.duckdb"
        make_format_1(self._format_1)
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            for job in _CROWD:  # so that the children find everything imported
                assert run_command([*JOBS[job].split(), "--db", str(self._copy())]) == 0
        self._rehearsal = cache(self._rehearse)

    def _new_file(self):
        return self._folder / f"{next(self._numbers)}.duckdb"

    def _start_of(self, job):
        return self._format_1 if job == "migration" else self._template

    def _copy(self, job=None):
        return shutil.copy(self._start_of(job), self._new_file())

    def _rehearse(self, job):
        process = Process(f"{JOBS[job]} --show-sql", file := self._copy(job))
        started = [(time.perf_counter(), statement) for statement in process.statements()]
        times = [moment for moment, _ in started] + [time.perf_counter()]
        process.require(0)
        return Rehearsal(
            [end - start for start, end in pairwise(times)],
            [at for at, (_, statement) in enumerate(started) if statement == "commit"],
            _reader(job)(file),
        )

    def interrupt(self, job, number):
        """Send a signal during a statement, or the Python that follows it.

        A third are drawn by time, a third by statement, and a third fall in a commit.
        """
        rehearsal, random = self._rehearsal(job), self._random
        places = range(len(rehearsal.seconds))
        ways = [
            random.choices(places, rehearsal.seconds)[0],
            random.choice(places),
            random.choice(rehearsal.commits or places),
        ]
        place, share = random.choice(ways), random.random()
        process = Process(f"{JOBS[job]} --show-sql", file := self._copy(job))
        next(islice(process.statements(), place, None), None)
        time.sleep(share * rehearsal.seconds[place])
        process.send(number)
        code = process.finish()
        assert code in (0, 130 if number == signal.SIGINT else -number), (code, process.printed)
        outcome = self._recover(job, file, code)
        return outcome if code else _TOO_LATE

    def fill_disk(self, job):
        """No file may grow past a limit: one from 100 bytes to a little over the database."""
        most = 1.2 * self._start_of(job).stat().st_size
        limit = round(100 * (most / 100) ** self._random.random())
        process = Process(JOBS[job], file := self._copy(job), size_limit=limit)
        code = process.finish()
        assert code == 0 or (code == 1 and "disk is full" in process.printed), process.printed
        return self._recover(job, file, code, steps_may_fail=code != 0)

    def fill_new_disk(self, limit):
        file = self._new_file()
        Process("configure --copy-rows 5", file, size_limit=limit).require(1, "too large")
        Process("configure --copy-rows 5", file).require(0)
        return "nothing saved"

    def _recover(self, job, file, code, steps_may_fail=False):
        """Check what a job has left, and that the same command then gets where it should."""
        read = _reader(job)
        before, state, wanted = read(self._start_of(job)), read(file), self._rehearsal(job).state
        require_earlier_results(before, state)
        is_done, is_undone = same_results(state, wanted), same_results(state, before)
        assert is_done or code != 0, "it claims a success that it did not save"
        assert is_done or is_undone or job == "sweep", "half of its results are saved"
        failures = failed_steps(state)
        assert steps_may_fail or not failures, "the audit has a failure that did not happen"
        Process(JOBS[job.removesuffix(" with workers")], file).require(0)
        after = read(file)
        require_earlier_results(state, after)
        if failures:  # a sweep whose scoring failed has measured the run before instead
            after["evaluations"] &= wanted["evaluations"]
        assert is_done or same_results(after, wanted), "the next run gives other results"
        file.unlink()
        return "all saved" if is_done else "nothing saved" if is_undone else "whole steps saved"

    def start_together(self, where):
        """Two of each job. Or, on a new file, four that fail and four that each add a setting."""
        if where == "a new file":
            file, failing = self._new_file(), "train m --source absent --target y"
            jobs = [failing, "configure --copy-rows {}"] * 4
        else:
            file, jobs = self._copy(), [JOBS[job] for job in _CROWD * 2]
        self._random.shuffle(jobs)
        started = [Process(job.replace("{}", str(at)), file) for at, job in enumerate(jobs)]
        for job, process in zip(jobs, started, strict=True):
            process.require(*(1, "no table") if "absent" in job else (0,))
        with duckdb.connect(file, read_only=True) as plain:
            events = Counter(plain.sql("select event from trust.audit").fetchnumpy()["event"])
        if where == "a new file":
            assert events == {"ml.configure": 4}, events
        else:
            require_earlier_results(self._before, read_state(file))
            # Beside the first version and run: the schedule is due for only one of the sweeps.
            assert [events[f"ml.{job}"] for job in ("train", "score", "ablate")] == [3, 4, 2], (
                events
            )
        return "all saved"

    def damage(self, how):
        """The model is refused, its results stay, and a new version puts it right."""
        with duckdb.connect(file := self._copy()) as plain:
            plain.execute(_DAMAGE[how])
        Process(JOBS["score"], file).require(1, "is damaged")
        assert read_state(file, is_damaged=True)["audit"] == self._before["audit"]
        Process(JOBS["train"].replace("--no-promote", "--promote"), file).require(0)
        Process(JOBS["score"], file).require(0)
        assert read_state(file, is_damaged=True)["run rows"] > self._before["run rows"]
        return "refused"


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.faults")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--ctrl-c", type=int, default=36)
    parser.add_argument("--full-disks", type=int, default=24)
    parser.add_argument("--crowds", type=int, default=10, help="how often eight jobs start at once")
    parser.add_argument("--damages", type=int, default=len(_DAMAGE))
    asked = parser.parse_args()
    outcomes = Counter()
    with TemporaryDirectory() as folder:
        drill = Drill(Path(folder), asked.seed)
        for fault, trial, subjects, times in [
            ("kill", partial(drill.interrupt, number=signal.SIGKILL), _TURNS, asked.kills),
            ("Ctrl-C", partial(drill.interrupt, number=signal.SIGINT), _TURNS, asked.ctrl_c),
            ("full disk", drill.fill_disk, _EACH, asked.full_disks),
            (
                "full disk, new file, limit",
                drill.fill_new_disk,
                [5_000, 0, 13_000],
                min(3, asked.full_disks),
            ),
            ("eight at once", drill.start_together, ["a new file", "two of each"], asked.crowds),
            ("damage", drill.damage, _DAMAGE, asked.damages),
        ]:
            for subject in islice(cycle(subjects), times):
                try:
                    while (outcome := trial(subject)) == _TOO_LATE:
                        outcomes[fault, subject, outcome] += 1
                except (AssertionError, duckdb.Error) as error:
                    print(f"FAILED: {fault}, {subject}: {error}", flush=True)
                    outcome = "FAILED"
                outcomes[fault, subject, outcome] += 1
    for names, times in sorted(outcomes.items()):
        print("|", " | ".join(map(str, [*names, times])), "|")
    sys.exit(any(outcome == "FAILED" for *_, outcome in outcomes))


if __name__ == "__main__":
    main()
