"""Times each operation through each interface: `python -m benchmarks.operations [TABLE ...]`.

A table is a number of synthetic rows, or `FILE:TARGET:LABEL:GROUP` for a two-class file with its
favourable label and a column of groups. The command's time is that of its whole process.
"""

import argparse
import json
import subprocess
import sys
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import trustsql
from benchmarks.harness import timed
from benchmarks.workload import make_frame
from trustsql.engines.quoting import literal


def steps(folder, target, favourable, group):
    """A model's life: a title, the operation, what goes before its options, and those."""
    model, rows = ["m"], {"source": "rows"}
    learning = rows | {"target": target, "keys": "id"}
    one = {"source": "select * from rows where id = 7"}
    scores = "positive_probability as p from scored join rows using (id)"
    rated = {"source": f"select rows.*, {scores}"}
    checks = {"checks": {"most": "id % 10 > 0"}, "variants": "drop_each"}
    return [
        ("train", "train", model, learning),
        ("export", "export", model, {"path": f"{folder}/m.onnx"}),
        ("register", "register", ["r", f"{folder}/m.onnx"], learning),
        ("score", "score", model, rows | {"output": "scored"}),
        ("score, replacing", "score", model, rows | {"output": "scored"}),
        ("explain", "explain", model, one),
        ("what_if", "what_if", model, one | {"features": group}),
        ("drift", "drift", model, rows),
        ("drift, by segment", "drift", model, rows | {"segment": group}),
        ("set_outcomes", "set_outcomes", model, rows | {"keys": "id", "outcome": target}),
        ("evaluate", "evaluate", model, {}),
        ("set_fairness", "set_fairness", model, {"attributes": group, "favourable": favourable}),
        ("fairness", "fairness", model, {}),
        ("proxies", "proxies", model, {"attribute": group}),
        ("set_threshold", "set_threshold", model, {"threshold": 0.4}),
        ("thresholds", "thresholds", model, {}),
        ("explain_model", "explain_model", model, {}),
        ("export, as SQL", "export", model, {"path": f"{folder}/m.sql", "table": "rows"}),
        ("export, whole", "export", model, {"path": f"{folder}/m.trust"}),
        ("register, whole", "register", ["whole", f"{folder}/m.trust"], {}),
        ("register, a score", "register", ["outside"], rated | {"target": target, "score": "p"}),
        ("monitor", "monitor", ["outside"], rated),
        ("diagnose", "diagnose", model, {}),
        ("recalibrate", "recalibrate", model, {}),
        ("compare", "compare", model, {}),
        ("ablate", "ablate", model, checks),
        ("sweep", "sweep", [], {}),
        ("models", "models", [], {}),
        ("report", "report", [], {"output": f"{folder}/report.html"}),
        ("publish", "publish", [], {"path": f"{folder}/published.duckdb"}),
        ("rename", "rename", ["r"], {"to": "renamed"}),
        ("forget", "forget", [], {"keys": "id", "values": "7"}),
        ("prune", "prune", [], {"older_than": "1 second"}),
        ("compact", "compact", [], {}),
    ]


def through_python(warehouse, name, leading, options):
    getattr(warehouse, name)(*leading, **options)


def through_call(warehouse, name, leading, options):
    given = [*map(literal, leading), *(f'"{key}" := {literal(options[key])}' for key in options)]
    warehouse.sql(f"call trust.{name}({', '.join(given)})").fetchall()


def through_command(path, name, leading, options):
    words = [name.replace("_", "-"), *leading, "--db", path]
    for key, value in options.items():
        text = value if isinstance(value, str) else json.dumps(value)
        words += [f"--{key.replace('_', '-')}", text]
    subprocess.run(
        [sys.executable, "-m", "trustsql", *words], check=True, stdout=subprocess.DEVNULL
    )


INTERFACES = {"Python": through_python, "CALL": through_call, "command": through_command}


def time_interface(table, interface, skipped):
    with TemporaryDirectory() as folder, trustsql.connect(f"{folder}/w.duckdb") as warehouse:
        connection = warehouse.connection
        if table.isdigit():
            about, rows = ("label", "no", "text_2"), connection.from_df(make_frame(int(table), 1))
        else:
            file, *about = table.split(":")
            rows = connection.read_csv(file)
        rows.select("row_number() over () as id, *").create("rows")
        if interface == "command":
            warehouse.close()
        database = f"{folder}/w.duckdb" if interface == "command" else warehouse
        return {
            title: timed(lambda step=step: INTERFACES[interface](database, *step))[0]
            for title, *step in steps(folder, *about)
            if title not in skipped
        }


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.operations", description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", default=["1000", "1000000"])
    parser.add_argument("--interfaces", nargs="+", choices=INTERFACES, default=list(INTERFACES))
    parser.add_argument("--skip", nargs="+", default=[], metavar="OPERATION")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", trustsql.TrustWarning)
    time_interface("1000", "Python", [])  # imports and compiles everything once
    columns = {
        f"{Path(table.split(':')[0]).stem}, {interface}": time_interface(
            table, interface, arguments.skip
        )
        for table in arguments.tables
        for interface in arguments.interfaces
    }
    print("| Seconds |", " | ".join(columns), "|")
    for title in next(iter(columns.values())):
        print(f"| {title} |", " | ".join(f"{each[title]:.2f}" for each in columns.values()), "|")


if __name__ == "__main__":
    main()
