"""Scoring through `CALL`, `trust.predict` and dbt, against the Python call, start-up aside."""

import json
import subprocess
import sys
from pathlib import Path

from benchmarks.bench_score import time_score
from benchmarks.harness import Line, timed
from benchmarks.workload import make_warehouse, train

ROOT = Path(__file__).parents[1]
STATEMENTS = {
    "CALL": "call trust.score('boosted', source := 'batch', output := 'scored')",
    "trust.predict": "create table scored as from trust.predict('boosted', 'batch')",
}
DBT_REPEATS = 3


def time_dbt(folder):
    """The median time of a node, after one that loads the model."""
    (folder / "models").mkdir()
    files = {
        "dbt_project.yml": "{name: bench, profile: trustsql}",
        "packages.yml": json.dumps({"packages": [{"local": str(ROOT)}]}),
        "profiles.yml": (ROOT / "profiles.yml")
        .read_text()
        .replace("warehouse.duckdb", "bench.duckdb"),
        "models/scored_0.sql": "{{ trustsql.score('boosted') }} select * from batch limit 10000",
    }
    for number in range(1, DBT_REPEATS + 1):
        after = f"{{% do ref('scored_{number - 1}') %}}"
        files[f"models/scored_{number}.sql"] = (
            after + "{{ trustsql.score('boosted') }} select * from batch"
        )
    for name, text in files.items():
        (folder / name).write_text(text)
    for command in ("deps", "run"):
        program = [
            Path(sys.executable).with_name("dbt"),
            "--no-version-check",
            "--no-send-anonymous-usage-stats",
            command,
        ]
        subprocess.run(program, cwd=folder, check=True, capture_output=True)
    results = json.loads((folder / "target" / "run_results.json").read_text())["results"]
    return sorted(each["execution_time"] for each in results[1:])[DBT_REPEATS // 2]


def run(options):
    with make_warehouse(options) as warehouse:
        train(warehouse, "boosted")
        (python,) = time_score(warehouse, "boosted", rounds=3, method=None)
        summary = (
            "select reason_1, count(*), round(sum(probability), 3) from {} group by 1 order by 1"
        )
        expected = warehouse.sql(summary.format("scored")).fetchall()
        for interface, statement in STATEMENTS.items():
            seconds, _ = timed(
                lambda statement=statement: warehouse.sql(statement),
                3,
                lambda: warehouse.sql("drop table scored; checkpoint"),
            )
            assert warehouse.sql(summary.format("scored")).fetchall() == expected
            yield Line(
                f"score through {interface}",
                "the Python call",
                seconds,
                python,
                1.2,
                1.2,
                as_cost=True,
            )
    yield Line(
        "score through dbt",
        "the Python call",
        time_dbt(options.folder),
        python,
        1.2,
        1.2,
        as_cost=True,
    )
