"""`score`, table to table, with three reasons and drift, for the models that `train` makes."""

from benchmarks import scoring_peers as peers
from benchmarks.harness import Line, timed
from benchmarks.workload import make_warehouse, train, typical_row


def time_score(warehouse, model, repeats=5):
    """Into a new table, after one run that loads the model."""
    warehouse.score(model, "from batch limit 100", "warm_up", replace=True)
    seconds, _ = timed(
        lambda: warehouse.score(model, "batch", "scored"),
        repeats,
        before=lambda: warehouse.sql("drop table if exists scored; checkpoint"),
    )
    return seconds


def time_copy(warehouse):
    seconds, _ = timed(
        lambda: warehouse.sql("create table copied as from batch"),
        5,
        before=lambda: warehouse.sql("drop table if exists copied; checkpoint"),
    )
    return seconds


def time_round_trip(warehouse, pipeline):
    seconds, _ = timed(
        lambda: peers.round_trip(warehouse.connection, pipeline),
        3,
        before=lambda: warehouse.sql("drop table if exists round_trip; checkpoint"),
    )
    return seconds


def run(options):
    with make_warehouse(options) as warehouse:
        connection, scale = warehouse.connection, options.rows / options.peer_rows
        frame = connection.sql("from batch").limit(options.peer_rows).df()

        version, pipeline = train(warehouse, "boosted")
        work, ours, typical = (
            "score, boosted trees",
            time_score(warehouse, "boosted"),
            typical_row(version),
        )
        theirs, answers = timed(lambda: peers.scikit_learn_per_feature(pipeline, frame, typical))
        peers.require_equal(connection, answers)
        yield Line(work, "scikit-learn once per feature", ours, theirs * scale, 100, 60)
        per_feature = theirs * scale
        theirs, answers = peers.onnxruntime_per_feature(version.read_graph(), frame, typical)
        peers.require_equal(connection, answers)
        yield Line(work, "onnxruntime once per feature", ours, theirs * scale, 30, 15)
        yield Line(
            work, "fetch, predict, write back", ours, time_round_trip(warehouse, pipeline), 10, 5
        )
        again, _ = timed(lambda: warehouse.score("boosted", "batch", "scored"), 3)
        yield Line(
            f"{work}, keeping the last run's rows",
            "scikit-learn once per feature",
            again,
            per_feature,
            100,
            60,
        )

        version, _ = train(warehouse, "forest")
        ours = time_score(warehouse, "forest", repeats=1)
        theirs, answers = peers.onnxruntime_per_feature(
            version.read_graph(), frame, typical_row(version)
        )
        peers.require_equal(connection, answers)
        yield Line("score, deep forest", "onnxruntime once per feature", ours, theirs * scale, 6, 3)

        version, pipeline = train(warehouse, "linear")
        ours = time_score(warehouse, "linear")
        peers.require_equal(
            connection, peers.scikit_learn_per_feature(pipeline, frame, typical_row(version))
        )
        yield Line(
            "score, linear", "copying the table", ours, time_copy(warehouse), 1.5, 3, as_cost=True
        )
