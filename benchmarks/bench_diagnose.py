"""`diagnose`'s search for weak segments against sliceline's. Both must find the planted one.

sliceline needs some 40 KB of memory a row here, so it gets `--peer-rows` and its time is scaled up.
"""

import numpy as np
from sliceline.slicefinder import Slicefinder

from benchmarks.harness import Line, timed
from benchmarks.workload import FEATURES, NUMBERS, PARAMETERS, TEXTS, make_frame, make_warehouse
from trustsql.analysis.diagnosis.rows import open_rows
from trustsql.analysis.diagnosis.segments import weak_segments
from trustsql.catalog.runs import read_run
from trustsql.catalog.stored_versions import read_version

BROKEN = {"text_1": "category_2", "text_2": "category_0"}
BINS = 10


def our_segments(engine):
    """From the stored run: joining the outcomes, searching, confirming and writing the SQL."""
    version = read_version(engine, "boosted")
    with open_rows(engine, read_run(engine, "boosted"), version) as rows:
        return weak_segments(engine, version.target, rows)


def their_segment(connection, row_count):
    """sliceline takes only categories, so numbers go in as deciles and text as codes."""
    rows = (
        connection.sql("from scored inner join outcomes using (id)")
        .filter(f"id < {row_count}")
        .df()
    )
    errors = (rows.positive_probability - (rows.label == "yes")).to_numpy() ** 2
    cuts = np.arange(1, BINS) / BINS
    columns = [np.searchsorted(np.quantile(rows[name], cuts), rows[name]) for name in NUMBERS]
    texts = {name: rows[name].factorize() for name in TEXTS}
    columns += [codes for codes, _ in texts.values()]
    finder = Slicefinder(alpha=0.95, k=4, max_l=2, min_sup=0.005, verbose=False)
    best = finder.fit(np.column_stack(columns), errors).top_slices_[0]
    return {
        name: texts[name][1][int(code)] if name in texts else code
        for name, code in zip(FEATURES, best, strict=True)
        if code is not None
    }


def run(options):
    with make_warehouse(options) as warehouse:
        connection = warehouse.connection
        warehouse.train(
            "boosted",
            "select -1 - rowid as id, * from history",
            "label",
            keys="id",
            algorithm="boosted",
            parameters=PARAMETERS["boosted"],
        )
        frame = make_frame(options.rows, 3).assign(id=np.arange(options.rows))
        is_broken = np.all([frame[name] == value for name, value in BROKEN.items()], axis=0)
        frame["label"] = np.where((frame.label == "yes") ^ is_broken, "yes", "no")
        connection.from_df(frame[["id", "label"]].sample(frac=1, random_state=0)).create("outcomes")
        warehouse.score("boosted", frame.drop(columns="label"), "scored", reasons=0)
        warehouse.set_outcomes("boosted", "outcomes", ["id"], "label")

        ours, found = timed(lambda: our_segments(warehouse.session.engine), 3)
        theirs, expected = timed(lambda: their_segment(connection, options.peer_rows))
    theirs *= options.rows / options.peer_rows
    assert expected == BROKEN, expected
    assert found[0].sql == " and ".join(f"\"{name}\" = '{value}'" for name, value in BROKEN.items())
    yield Line("diagnose, segments", "sliceline, scaled up", ours, theirs, 50, 10)
