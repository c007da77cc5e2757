"""`score` on Spark, table to table, against a pandas UDF that calls scikit-learn per feature."""

import os
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
from pyspark import cloudpickle
from pyspark.sql import SparkSession
from pyspark.sql.functions import pandas_udf, struct

import trustsql
from benchmarks import scoring_peers as peers
from benchmarks.harness import Line, timed
from benchmarks.workload import FEATURES, make_warehouse, train, typical_row

TIMES_THE_ROWS = 4  # on one machine's worth, Java is still compiling when the job ends
PEER_ROWS = 200_000  # its time is scaled up. On fewer, its start would weigh too much
PEER_BATCH_ROWS = 50_000  # quicker for scikit-learn than Spark's 10,000
EFFECTS = [f"reason_{rank}_effect" for rank in (1, 2, 3)]


def start_spark(folder):
    os.environ |= {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
    settings = {
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "ERROR",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.memory": "3g",
        "spark.sql.shuffle.partitions": os.cpu_count(),
        "spark.sql.warehouse.dir": str(folder / "warehouse"),
    }
    return SparkSession.builder.master("local[*]").config(map=settings).getOrCreate()


def peer_score(spark, pipeline, typical, source):
    """It writes the probability and the three effects, and measures no drift."""
    columns = ["positive_probability", *EFFECTS]

    @pandas_udf(", ".join(f"{name} double" for name in columns))
    def answer(frame: pd.DataFrame) -> pd.DataFrame:
        found = peers.scikit_learn_per_feature(pipeline, frame, typical)
        return pd.DataFrame(np.column_stack(found), columns=columns)

    rows = spark.table(source).withColumn("answer", answer(struct(FEATURES)))
    rows.select("id", *FEATURES, "answer.*").write.saveAsTable("theirs", mode="overwrite")


def time_peer(spark, pipeline, typical, peer_rows):
    """Its seconds for any job, and for each row."""
    cloudpickle.register_pickle_by_value(peers)
    spark.conf.set("spark.sql.execution.arrow.maxRecordsPerBatch", PEER_BATCH_ROWS)
    for name, count in {"few": 100, "part": peer_rows}.items():
        save(spark.table("batch").where(f"id < {count}"), name)
    fixed, _ = timed(lambda: peer_score(spark, pipeline, typical, "few"), 3)
    seconds, _ = timed(lambda: peer_score(spark, pipeline, typical, "part"))
    return fixed, (seconds - fixed) / peer_rows


def save(rows, name):
    rows.repartition(os.cpu_count()).write.saveAsTable(name)


def require_equal(spark, peer_rows):
    found, expected = (
        spark.table(name).where(f"id < {peer_rows}").orderBy("id").toPandas()
        for name in ("scored", "theirs")
    )
    for column in ["positive_probability", *EFFECTS]:
        # By size, since a peer's rounding noise orders a tie of opposite signs either way.
        np.testing.assert_allclose(found[column].fillna(0).abs(), expected[column].abs(), atol=1e-9)


def run(options):
    file, rows = str(options.folder / "batch.parquet"), options.rows * TIMES_THE_ROWS
    with make_warehouse(replace(options, rows=rows)) as warehouse:
        version, pipeline = train(warehouse, "boosted")
        warehouse.connection.sql("select rowid as id, * from batch").write_parquet(file)
    spark, peer_rows = start_spark(options.folder), min(options.rows, PEER_ROWS)
    try:
        save(spark.read.parquet(file), "batch")
        save(spark.table("batch").where(f"id < {options.rows}"), "small")
        with trustsql.connect(options.folder / "bench.duckdb", spark=spark) as warehouse:
            first, _ = timed(lambda: warehouse.score("boosted", "small", "first", method="typical"))
            small, _ = timed(
                lambda: warehouse.score("boosted", "small", "second", method="typical")
            )
            ours, _ = timed(lambda: warehouse.score("boosted", "batch", "scored", method="typical"))
        fixed, each = time_peer(spark, pipeline, typical_row(version), peer_rows)
        require_equal(spark, peer_rows)
    finally:
        spark.stop()
    print(
        f"{options.rows:,} rows on Spark: {first:.1f} s in a new session, then {small:.1f} s."
        f" The pandas UDF: {fixed + each * options.rows:.0f} s."
    )
    peer = "a pandas UDF, scikit-learn once per feature"
    yield Line(f"score on Spark, {rows:,} rows", peer, ours, fixed + each * rows, 20, 20)
