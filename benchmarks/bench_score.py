"""`score`, table to table, with three typical-value reasons and drift, for trained models."""

from functools import partial

from benchmarks import scoring_peers as peers
from benchmarks.harness import Line, in_turns, timed
from benchmarks.workload import make_warehouse, train, typical_row


def time_score(warehouse, model, *rivals, rounds=5, method="typical"):
    """The seconds for `score` into a new table, with the model loaded, and for each rival."""
    warehouse.score(model, "from batch limit 100", "warm_up", replace=True, method=method)
    *theirs, ours = in_turns(
        [*rivals, lambda: warehouse.score(model, "batch", "scored", method=method)],
        rounds,
        before=lambda: warehouse.sql(
            "drop table if exists scored; drop table if exists written; checkpoint"
        ),
    )
    return ours, *theirs


def run(options):
    with make_warehouse(options) as warehouse:
        connection, scale = warehouse.connection, options.rows / options.peer_rows
        frame = connection.sql("from batch").limit(options.peer_rows).df()

        version, pipeline = train(warehouse, "boosted")
        work, typical = "score, boosted trees", typical_row(version)
        each = partial(peers.scikit_learn_per_feature, pipeline, frame, typical)
        trip = partial(peers.round_trip, connection, pipeline)
        ours, per_feature, round_trip = time_score(warehouse, "boosted", each, trip)
        per_feature *= scale
        peers.require_equal(connection, each())
        yield Line(work, "scikit-learn once per feature", ours, per_feature, 120, 60)
        theirs, answers = peers.onnxruntime_per_feature(
            version.predictor.read_graph(), frame, typical
        )
        peers.require_equal(connection, answers)
        yield Line(work, "onnxruntime once per feature", ours, theirs * scale, 50, 25)
        yield Line(work, "fetch, predict, write back", ours, round_trip, 10, 5)
        again, _ = timed(lambda: warehouse.score("boosted", "batch", "scored", method="typical"), 3)
        yield Line(
            f"{work}, keeping the last run's rows",
            "scikit-learn once per feature",
            again,
            per_feature,
            120,
            60,
        )

        version, _ = train(warehouse, "forest")
        (ours,) = time_score(warehouse, "forest", rounds=1)
        theirs, answers = peers.onnxruntime_per_feature(
            version.predictor.read_graph(), frame, typical_row(version)
        )
        peers.require_equal(connection, answers)
        yield Line(
            "score, deep forest", "onnxruntime once per feature", ours, theirs * scale, 25, 10
        )

        version, pipeline = train(warehouse, "linear")
        ours, copy = time_score(warehouse, "linear", partial(peers.copy, connection), rounds=9)
        peers.require_equal(
            connection, peers.scikit_learn_per_feature(pipeline, frame, typical_row(version))
        )
        yield Line("score, linear", "copying the table", ours, copy, 2.5, 4, as_cost=True)
