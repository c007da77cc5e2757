"""The bins of numbers, and the count of values outside the reference's range."""

import duckdb
import numpy as np
import pandas as pd
import pytest
import reference
from support import put, refused, value_of, version_of

pytestmark = pytest.mark.filterwarnings("ignore::trustsql.TrustWarning")


def mostly_zeros(rows, seed, zeros=0.93):
    random = np.random.default_rng(seed)
    x = np.where(random.random(rows) < zeros, 0, random.lognormal(3, 1, rows))
    p = random.random(rows)
    return pd.DataFrame({"id": range(rows), "x": x, "p": p, "y": random.random(rows) < p})


def register(wh, frame, **options):
    wh.register(
        "m", source=frame, target="y", score="p", features=["x"], keys="id", promote=True, **options
    )
    return version_of(wh, "m").features[0]


@pytest.mark.parametrize("rows", [600, 5_000])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_change_in_the_rest_of_a_mostly_zero_column_is_shifted(wh, rows, sign):
    before, after = (mostly_zeros(rows, seed).eval(f"x = x * {sign}") for seed in (1, 2))
    register(wh, before)
    assert wh.drift("m", after).features[0]["status"] in {"stable", "inconclusive"}
    after["x"] *= 100
    (found,) = wh.drift("m", after).features
    assert found["status"] == "shifted"
    assert found["psi"] == pytest.approx(reference.psi(before.x, after.x))


def test_weights_choose_the_dominant_value_and_the_cuts_as_repeated_rows_do(wh):
    frame = mostly_zeros(900, 1, zeros=0.3)
    frame["w"] = np.where(frame.x == 0, 30, 1 + frame.id % 3)
    weighted = register(wh, frame, weight="w")
    repeated = register(wh, frame.loc[frame.index.repeat(frame.w)])
    assert weighted.edges == repeated.edges
    assert len(weighted.edges) == 11
    assert weighted.weights == pytest.approx(repeated.counts)


@pytest.mark.parametrize("bins", [2, 3, 7, 50])
def test_drift_bins_sets_the_bins_of_later_versions(wh, bins):
    frame = mostly_zeros(2_100, 1, zeros=0)
    first = register(wh, frame)
    wh.configure(drift_bins=bins)
    second = register(wh, frame)
    assert second.counts == (2_100 // bins,) * bins + (0,)
    assert second.typical == first.typical == reference.typical_value(frame.x)
    assert version_of(wh, "m").baseline.output.counts == second.counts
    assert version_of(wh, "m", 1).features[0].counts == (210,) * 10 + (0,)


def test_one_bin_is_refused(wh):
    with refused("invalid_argument", "drift_bins"):
        wh.configure(drift_bins=1)


def test_values_outside_the_range_are_counted_by_score_drift_and_slice(wh):
    fitted = mostly_zeros(300, 1, zeros=0.2).assign(kind=["a", "b"] * 150)
    wh.train("m", fitted, "y", features=["x", "kind"], algorithm="linear", holdout=fitted)
    top = fitted.x.max()
    values = [0, top, np.nan, 5] * 10 + [-1e-9] * 3 + [np.nextafter(top, np.inf)] * 4
    put(wh, "now", pd.DataFrame({"x": values, "kind": "a", "part": np.array(values) < 1}))
    for result in (wh.score("m", "now", "scored"), wh.drift("m", "now", segment="part")):
        assert [row["out_of_range_rows"] for row in result.features] == [7, None]
    assert value_of(wh, "select list(out_of_range_rows) from trust.drift where feature = 'x'") == [
        7,
        7,
    ]
    by_part = "select list(out_of_range_rows order by segment) from trust.drift_slices where feature = 'x'"
    assert value_of(wh, by_part) == [4, 3]

    wh.sql("update trust._features set minimum = null, maximum = null")  # as format 1 stored it
    for result in (wh.score("m", "now", "scored"), wh.drift("m", "now")):
        assert result.features[0]["out_of_range_rows"] is None
        assert result.features[0]["missing_rows"] == 10


@pytest.mark.parametrize("is_trained", [True, False])
def test_an_extreme_is_never_published_and_is_forgotten_with_its_row(wh, tmp_path, is_trained):
    frame = mostly_zeros(300, 1, zeros=0.2)
    second = frame.x.drop(7).max()
    frame.loc[7, "x"] = 987_654.25
    if is_trained:
        held = mostly_zeros(100, 2).eval("id = id + 1000")
        wh.train("m", frame, "y", keys="id", features="x", algorithm="linear", holdout=held)
    else:
        register(wh, frame)
        wh.drift("m", mostly_zeros(100, 2))
        wh.publish(tmp_path / "copy.duckdb")
        with duckdb.connect(tmp_path / "copy.duckdb") as copy:
            tables = copy.sql("select schema_name, table_name from duckdb_tables()").fetchall()
            rows = [copy.sql('from "{}"."{}"'.format(*table)).fetchall() for table in tables]
        assert tables
        assert "987654" not in repr(rows)
    wh.forget("id", [7], dry_run=True)
    assert version_of(wh, "m").features[0].value_range == (0, 987_654.25)
    wh.forget("id", [7])
    assert version_of(wh, "m").features[0].value_range == (0, second)
    assert "987654" not in repr(wh.sql("from trust._features").fetchall())
