"""`score` from a file, against DuckDB's own load of it followed by `score`."""

from benchmarks.harness import Line, timed
from benchmarks.workload import make_warehouse, train

_SUMS = "select count(*), sum(hash(probability, reason_1)) from scored"


def run(options):
    with make_warehouse(options) as warehouse:
        train(warehouse, "boosted")
        warehouse.score("boosted", "from batch limit 100", "warm_up")
        for kind in ("csv", "parquet"):
            file = options.folder / f"batch.{kind}"
            warehouse.connection.execute("copy batch to ?", [str(file)])
            ours, sums = time_score(warehouse, file)
            theirs, their_sums = time_score(warehouse, f"from '{file}'")
            assert sums == their_sums
            yield Line(f"score from .{kind}", "DuckDB's reader", ours, theirs, 1, 2.5, as_cost=True)


def time_score(warehouse, source):
    seconds, _ = timed(
        lambda: warehouse.score("boosted", source, "scored"),
        3,
        before=lambda: warehouse.sql("drop table if exists scored; checkpoint"),
    )
    return seconds, warehouse.sql(_SUMS).fetchall()
