import json

import pytest
from support import refused, snapshot

from trustsql import TrustWarning


def flagged(lab, check="c"):
    rows = lab.sql(
        f"select row_values from trust.ablation_flags where check_name = '{check}'"
        " and ablation_id = (select max(ablation_id) from trust.ablations)"
    )
    return {json.loads(values)["id"] for (values,) in rows}


@pytest.mark.parametrize(
    ("check", "fails"),
    [
        ("age >= 18 -- adults", lambda p: p.age < 18),
        ("age is not null", lambda p: p.age.isna()),
        ({"sql": "age <= $top and '$top' <> ''", "params": {"top": 70}}, lambda p: p.age > 70),
        ({"sql": "team <> $bad or y > 0", "params": {"bad": "red"}},
         lambda p: (p.team == "red") & (p.y <= 0)),
        ({"sql": "y > 0", "scope": "team = 'red'"}, lambda p: (p.team == "red") & (p.y <= 0)),
        ("y < avg(y) over () + 1", lambda p: p.y >= p.y.mean() + 1),
        ("y < (select avg(y) + 1 from people)", lambda p: p.y >= p.y.mean() + 1),
        ("exists (select 1 from range(190) r(n) where n = people.id)", lambda p: p.id >= 190),
        ("nullif(list_sum([age]), 0) >= 18", lambda p: p.age < 18),
        ({"unique": ["age"]}, lambda p: p.age.notna() & p.duplicated("age")),
        ({"unique": "age", "keep": "last"},
         lambda p: p.age.notna() & p.duplicated("age", keep="last")),
        ({"unique": ["age", "kind"], "keep": "none"},
         lambda p: p.age.notna() & p.duplicated(["age", "kind"], keep=False)),
        ({"unique": ["age"], "order_by": ["y desc"]},
         lambda p: p.age.notna() & (p.y != p.groupby("age").y.transform("max"))),
        ({"unique": ["age"], "order_by": "y", "keep": "last"},
         lambda p: p.age.notna() & (p.y != p.groupby("age").y.transform("max"))),
        ({"unique": ["age"], "scope": "kind = 'cat'"},
         lambda p: p.age.notna() & (p.kind == "cat") & p.duplicated(["age", "kind"])),
    ],
)  # fmt: skip
def test_flags_and_removed_rows_match_pandas(lab, ablate, recorder, people, check, fails):
    ablate(checks={"c": check}, max_removed=1)
    expected = set(people.id[fails(people)])
    assert expected
    assert flagged(lab) == recorder.removed("c") == expected


def test_whole_row_copies_count_even_with_nulls(ablate):
    source = "from people union all from people where age is null"
    assert ablate(source=source, checks={"c": {"unique": "*"}}).effects[0]["rows_removed"] == 8


def test_idle_and_whole_table_checks_are_left_out_with_a_note(ablate):
    result = ablate(checks={"a": "id >= 0", "b": "count(*) > 500", "c": "y < 1", "d": "1 = 2"})
    assert [row["variant"] for row in result.effects] == ["c"]
    assert [row["left_out_because"] for row in result.checks] == [
        "no row fails it",
        "it is about the whole table, not about single rows",
        None,
        "every row fails it",
    ]
    assert sum("Left out the check" in note for note in result.notes) == 3
    with pytest.warns(TrustWarning, match="No variant is left"):
        ablate(checks={"a": "id >= 0"})


def test_ids_and_controls_do_not_depend_on_the_order_of_rows(lab, ablate):
    asked = {"checks": {"c": "y < 1"}, "control": "size_matched", "repeats": 3}
    first = ablate(**asked)
    second = ablate(**asked, source="from people order by y", evaluate_version=2)
    assert second.reused == 0
    assert first.effects[0] | {"ablation_id": 2} == second.effects[0]
    ablate(**asked, source="from people where id >= 100")
    ids = [
        set(lab.sql(f"select row_id, row_values from trust.ablation_flags where ablation_id = {n}"))
        for n in (1, 2, 3)
    ]
    assert ids[0] == ids[1] > ids[2]


@pytest.mark.parametrize(
    ("check", "code", "message"),
    [
        ("agee > 1", "sql_error", "'c' cannot be run.*agee"),
        ("age >", "invalid_argument", "single SQL expression"),
        ("true; drop table people", "invalid_argument", "single SQL expression"),
        ("true) or (false", "invalid_argument", "single SQL expression"),
        ("true from people", "invalid_argument", "single SQL expression"),
        ("age > 1, age < 9", "invalid_argument", "single SQL expression"),
        ("age + 1", "invalid_argument", "DOUBLE, not true or false"),
        ("cast(team as integer) > 1", "sql_error", "'c' cannot be run"),
        ("nextval('counter') > 0", "invalid_argument", "calls 'nextval'"),
        ("counted() > 0", "invalid_argument", "calls 'counted'"),
        ("random() < 0.9", "invalid_argument", "calls 'random'"),
        ("exists (from checkpoint())", "invalid_argument", "calls 'checkpoint'"),
        ("age > $least", "invalid_argument", r"\$least, which is not among"),
        ({"uniqe": ["id"]}, "invalid_argument", "Did you mean 'unique'"),
        ({"unique": ["idd"]}, "missing_column", "Did you mean 'id'"),
        ({"unique": ["id"], "keep": "any"}, "invalid_argument", "one of first, last, none"),
        (
            {"unique": ["id"], "sql": "true"},
            "invalid_argument",
            "either a SQL predicate or `unique`",
        ),
        (5, "invalid_argument", "to be text"),
    ],
)
def test_a_bad_check_is_refused_and_changes_nothing(lab, ablate, check, code, message):
    lab.sql("create sequence counter; create macro counted() as nextval('counter')")
    before = snapshot(lab)
    with refused(code, f"(?s){message}"):
        ablate(checks={"c": check})
    assert snapshot(lab) == before
    assert lab.sql("select nextval('counter')").fetchall() == [(1,)]


def test_awkward_names_stay_names(lab, ablate):
    source = 'select *, y as "it\'s ""odd""", id as "order", 1 as passes, 2 as score from people'
    result = ablate(
        source=source,
        checks={"o'k <b>": '"it\'s ""odd""" < passes', "u": {"unique": ["kind", "order"]}},
        variants=["drop_each", {"sweep_score": {"score": 'it\'s "odd"', "shares": [0.1]}}],
    )
    assert [row["variant"] for row in result.effects] == ["o'k <b>", 'it\'s "odd": lowest 10%']
