from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from support import refused, snapshot

from trustsql import TrustWarning

CHECKS = {"adult": "age >= 18", "low": "y < 1", "early": "id < 185"}


def failing(people):
    masks = {"adult": people.age < 18, "low": people.y >= 1, "early": people.id >= 185}
    return {name: set(people.id[mask]) for name, mask in masks.items()}


def by_name(result):
    return {row["variant"]: row for row in result.effects}


def assert_removes(result, people, expected):
    assert by_name(result).keys() == expected.keys()
    for name, ids in expected.items():
        row, mean = by_name(result)[name], people.y[~people.id.isin(ids)].mean()
        assert row["rows_removed"] == len(ids)
        assert row["mean"] == pytest.approx(mean)
        assert row["delta_vs_full"] == pytest.approx(mean - people.y.mean())


def test_drop_variants_remove_what_they_say_and_leave_the_table_alone(lab, ablate, people):
    before, sets = snapshot(lab), failing(people)
    variants = ["drop_each", "drop_all", {"drop_steps": ["adult", "low"]}, "drop_all_but_each"]
    expected = sets | {
        "drop_all": set().union(*sets.values()),
        "drop_steps: adult + low": sets["adult"] | sets["low"],
        "drop_all_but: adult": sets["low"] | sets["early"],
        "drop_all_but: low": sets["adult"] | sets["early"],
        "drop_all_but: early": sets["adult"] | sets["low"],
    }
    result = ablate(checks=CHECKS, variants=variants)
    assert_removes(result, people, expected)
    assert result.evaluations == 8  # two of the nine versions are equal
    assert snapshot(lab).keys() == before.keys()
    assert snapshot(lab)["memory", "main", "people"] == before["memory", "main", "people"]


def test_groups_include_null_and_many_must_be_listed(ablate, people):
    expected = {
        f"team = {team}": people.id[people.team == team] for team in ("red", "green", "blue")
    }
    expected["team is null"] = people.id[people.team.isna()]
    assert_removes(ablate(variants=[{"drop_groups": "TEAM"}]), people, expected)
    with refused("limit_exceeded", "more than 50 values"):
        ablate(variants=[{"drop_groups": "id"}])
    listed = ablate(variants=[{"drop_groups": {"column": "id", "values": [4, 999]}}])
    assert_removes(listed, people, {"id = 4": [4]})
    assert any("id = 999" in note for note in listed.notes)


def test_sweeps(ablate, people):
    shares = (5, 10, 20, 30, 40, 50)
    expected = {f"y: lowest {share}%": people.nsmallest(2 * share, "y").id for share in shares}
    expected["age / 2 > 40"] = people.id[people.age > 80]
    expected |= {f"c: least = {age}": people.id[people.age < age] for age in (0, 20, 30)}
    variants = [
        {"sweep_score": "y"},
        {"sweep_score": {"score": "age / 2", "worst": "high", "cutoffs": [40]}},
        {"sweep_step": {"check": "c", "param": "least", "values": [0, 20, 30]}},
    ]
    checks = {"c": {"sql": "age >= $least", "params": {"least": 0}}}
    assert_removes(ablate(checks=checks, variants=variants), people, expected)


def test_removing_much_warns(ablate):
    with pytest.warns(TrustWarning, match="'few' removes 75% of the rows"):
        ablate(checks={"few": "id < 50"})


def test_controls_are_size_matched_redrawn_and_shared(ablate, recorder):
    checks = {"head": "id >= 20", "tail": "id < 180"}
    result = ablate(
        checks=checks, variants=["drop_each"], control="size_matched", repeats=4, seed=7
    )
    controls = recorder.tables("control of 20 rows")
    assert [len(each) for each in controls] == [180] * 4
    assert len({frozenset(each.id) for each in controls}) == 4
    assert result.evaluations == len(recorder.calls) == 16
    assert [seed for _, seed, _ in recorder.calls] == [7, 8, 9, 10] * 4


def test_stratified_controls_match_each_stratum(ablate, recorder):
    ablate(checks={"c": "team is not null or y < 0"}, control="stratified", stratify="team")
    variant, control = (frame for _, _, frame in recorder.calls[1:])
    assert set(variant.id) != set(control.id)
    counts = [dict(each.team.fillna("").value_counts()) for each in (variant, control)]
    assert counts[0] == counts[1]


def test_all_but_each_adds_random_rows_to_the_others_failures(ablate, recorder, people):
    checks, sets = {name: CHECKS[name] for name in ("adult", "low")}, failing(people)
    ablate(checks=checks, variants=["drop_all_but_each"], control="size_matched")
    removed = [set(people.id) - set(frame.id) for _, _, frame in recorder.calls]
    union = sets["adult"] | sets["low"]
    controls = [each for each in removed if len(each) == len(union) and each != union]
    assert [each > sets["low"] for each in controls] == [True, False]
    assert [each > sets["adult"] for each in controls] == [False, True]


def test_a_check_that_another_covers_is_redundant(ablate):
    result = ablate(
        checks={"wide": "y > -0.5", "narrow": "y > -1"},
        variants=["drop_all_but_each"],
        control="size_matched",
        repeats=6,
    )
    assert {name: row["verdict"] for name, row in by_name(result).items()} == {
        "wide": "helps",
        "narrow": "helps",
        "drop_all_but: wide": "helps",
        "drop_all_but: narrow": "redundant",
    }


def test_shapley_values_match_the_definition_and_add_up(ablate, people):
    sets = failing(people) | {"twin": failing(people)["low"]}
    expected = dict.fromkeys(sets, 0.0)
    for order in permutations(sets):
        kept = people
        for name in order:
            before, kept = kept.y.mean(), kept[~kept.id.isin(sets[name])]
            expected[name] += (kept.y.mean() - before) / 24
    checks = CHECKS | {"twin": "not y >= 1"}
    rows = by_name(ablate(checks=checks, variants=["shapley"], control="size_matched", repeats=2))
    total = rows.pop("drop_all")
    for name, value in expected.items():
        assert rows[f"shapley: {name}"]["delta_vs_full"] == pytest.approx(value)
    for column in ("delta_vs_full", "delta_vs_control"):
        assert sum(row[column] for row in rows.values()) == pytest.approx(total[column])
        assert rows["shapley: low"][column] == rows["shapley: twin"][column]


def test_sampled_shapley_values_add_up_and_twins_share_equally(ablate):
    checks = CHECKS | {"twin": "not y >= 1"}
    exact = by_name(ablate(checks=checks, variants=["shapley"]))
    result = ablate(checks=checks, variants=[{"shapley": {"budget": 8}}])
    assert any("200 sampled orders" in note for note in result.notes)
    values = {name: row["delta_vs_full"] for name, row in by_name(result).items()}
    assert values == pytest.approx({n: row["delta_vs_full"] for n, row in exact.items()}, abs=0.002)
    assert values.pop("drop_all") == pytest.approx(sum(values.values()))
    assert values["shapley: low"] == values["shapley: twin"]


def injected(ablate, recorder, people, **options):
    """The result, and the changed rows of each repeat before and after."""
    checks = {"early": "id < 100", "known": "kind is not null", "one": {"unique": ["id"]}}
    result = ablate(checks=checks, variants=[{"inject": options | {"shares": [0.2]}}], repeats=2)
    changes = []
    for frame in recorder.tables(result.effects[0]["variant"]):
        after = frame.sort_values("id").reset_index(drop=True)
        before = people.iloc[after.id].reset_index(drop=True)
        differs = (after.astype(str).fillna("") != before.astype(str).fillna("")).any(axis=1)
        differs |= after.duplicated("id")
        assert differs.sum() == result.effects[0]["rows_changed"] == 20
        assert after.id[differs].max() < 100  # only clean rows
        changes.append((before[differs], after[differs]))
    assert set(changes[0][0].id) != set(changes[1][0].id)
    caught = {row["check_name"]: row["rows_caught"] for row in result.catches if row["rows_caught"]}
    return caught, *changes[0]


def test_inject_null(ablate, recorder, people):
    caught, _, after = injected(ablate, recorder, people, kind="null", column="kind")
    assert after.kind.isna().all()
    assert caught == {"known": 40}


def test_inject_shuffle(ablate, recorder, people):
    caught, before, after = injected(ablate, recorder, people, kind="shuffle", column="y")
    assert sorted(before.y) == sorted(after.y)
    assert caught == {}


def test_inject_truncate(ablate, recorder, people):
    _, before, after = injected(ablate, recorder, people, kind="truncate", column="kind")
    assert list(after.kind) == list(before.kind.str[:2])


def test_inject_duplicate(ablate, recorder, people):
    caught, before, after = injected(ablate, recorder, people, kind="duplicate")
    assert list(after.y) == list(before.y)
    assert caught == {"one": 40}


def test_inject_flip_label(ablate, recorder, people):
    _, before, after = injected(ablate, recorder, people, kind="flip_label", column="kind")
    assert set(after.kind) == {"cat", "dog", "eel"}
    assert len(set(zip(before.kind, after.kind, strict=True))) > 3  # not always to the next class


def test_inject_sql(ablate, recorder, people):
    _, before, after = injected(ablate, recorder, people, column="y", sql="y + 1 + $random")
    assert (after.y - before.y).between(1, 2).all()
    assert (after.y - before.y).std() > 0.1


def test_inject_is_judged_against_the_full_table(ablate):
    variants = [{"inject": {"column": "y", "sql": "-10 - y"}}]
    result = ablate(variants=variants, control="size_matched", repeats=5)
    assert [row["rows_changed"] for row in result.effects] == [2, 10, 20]
    assert {(row["verdict"], row["delta_vs_control"]) for row in result.effects} == {
        ("hurts", None)
    }


def test_repair_changes_only_the_failing_rows_and_can_help(ablate, recorder, people):
    checks = {"c": {"sql": "y >= $least", "params": {"least": -1}}}
    variants = [{"repair": {"check": "c", "set": {"y": "$least + 3", "kind": "'fixed'"}}}]
    (row,) = ablate(checks=checks, variants=variants, control="size_matched", repeats=5).effects
    low = people.y < -1
    expected = people.assign(y=np.where(low, 2, people.y), kind=people.kind.mask(low, "fixed"))
    seen = recorder.tables("repair: c")[0].sort_values("id").reset_index(drop=True)
    pd.testing.assert_frame_equal(seen[["y", "kind"]], expected[["y", "kind"]])
    assert (row["rows_removed"], row["rows_changed"], row["verdict"]) == (0, low.sum(), "helps")


@pytest.mark.parametrize(
    ("options", "code", "message"),
    [
        ({"variants": ["drop_eech"]}, "invalid_argument", "Did you mean 'drop_each'"),
        ({"variants": [3]}, "invalid_argument", "a name or a one-key mapping"),
        ({"variants": [{"drop_steps": ["adlt"]}]}, "invalid_argument", "Did you mean 'adult'"),
        ({"variants": ["drop_groups"]}, "invalid_argument", "needs `column`"),
        ({"variants": [{"sweep_score": "team"}]}, "invalid_argument", "needs a number"),
        (
            {"variants": [{"sweep_score": {"score": "y", "shares": [5]}}]},
            "invalid_argument",
            "between 0 and 1",
        ),
        (
            {"variants": [{"sweep_step": {"check": "low", "param": "x"}}]},
            "invalid_argument",
            "no parameter 'x'",
        ),
        (
            {"variants": [{"inject": {"kind": "flip_label", "column": "y"}}]},
            "unsupported",
            "is a quantity",
        ),
        (
            {"variants": [{"repair": {"check": "low", "column": "y", "sql": "avg(y)"}}]},
            "invalid_argument",
            "over",
        ),
        (
            {"variants": [{"repair": {"check": "low", "column": "y", "sql": "z"}}]},
            "sql_error",
            "cannot be run",
        ),
        (
            {"checks": {"drop_all": "y < 1", "b": "y > -1"}},
            "invalid_argument",
            "would be named 'drop_all'",
        ),
        ({"checks": {}}, "invalid_argument", "needs `checks`"),
        ({"repeats": 0}, "invalid_argument", "`repeats` must be from 1"),
        ({"repeats": 5, "max_evaluations": 9}, "limit_exceeded", "more than 9 evaluations"),
        ({"control": "stratified"}, "invalid_argument", "needs `stratify`"),
        ({"plan": True, "export": "out"}, "invalid_argument", "cannot be used together"),
        ({"source": "select *, 1 as _trust_row from people"}, "duplicate_column", "trustsql's own"),
        ({"source": "from people where false"}, "not_enough_data", "No training rows"),
    ],
)
def test_bad_options_are_refused_before_any_evaluation(ablate, recorder, options, code, message):
    with refused(code, message):
        ablate(**{"checks": CHECKS} | options)
    assert recorder.calls == []
