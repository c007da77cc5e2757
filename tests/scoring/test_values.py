"""The same value means the same, however it is spelled or typed."""

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support import customers, put, refused

import trustsql

ANSWERS = "select prediction, probability, reason_1, reason_1_effect from"


@pytest.mark.parametrize(
    "source",
    [
        'select paperless, region, plan as "PLAN", usage, calls, spend, age as "Age" from customers',
        "select * replace ('  ' || upper(plan) || chr(9) as plan, coalesce(region, ' ') as"
        " region) from customers",
        "select * replace (paperless = 'Yes' as paperless) from customers",
        "select * replace (if(paperless = 'Yes', 1.0, 0.0) as paperless) from customers",
        "select * replace (coalesce(usage::varchar, ['NA', '?', '', 'null'][id % 4 + 1]) as"
        " usage) from customers",
        "select * replace (coalesce(usage, 'nan') as usage, ' ' || age || ' ' as age) from"
        " customers",
        "select * replace (spend::float as spend, usage::decimal(9, 3) as usage) from customers",
    ],
)
def test_other_spellings_give_the_same_answers_and_drift(shop, source):
    clean, other = shop.score("churn", "customers", "clean"), shop.score("churn", source, "other")
    expected = shop.sql(f"{ANSWERS} clean").fetchall()
    assert shop.sql(f"{ANSWERS} other").fetchall() == expected
    assert (
        shop.sql(f"with rows as ({source}) {ANSWERS} trust.predict('churn', 'rows')").fetchall()
        == expected
    )
    assert other.features == clean.features


def test_yes_is_a_value_of_a_flag_but_not_of_a_quantity(wh):
    put(wh, "rows", customers(300, 1).assign(senior=lambda frame: (frame.age > 60).astype(int)))
    wh.train("m", "rows", "churned", algorithm="linear", parameters={})
    wh.score("m", "rows", "clean")
    wh.score("m", "select * replace (if(senior = 1, 'Yes', 'no') as senior) from rows", "other")
    assert wh.sql(f"{ANSWERS} other").fetchall() == wh.sql(f"{ANSWERS} clean").fetchall()
    with refused("invalid_value", "'age'"):
        wh.score("m", "select * replace ('yes' as age) from rows", "other")


def test_an_unseen_category_is_scored_and_counted(shop):
    run = shop.score(
        "churn", "select * replace (if(id < 10005, 'gold', plan) as plan) from customers", "scored"
    )
    assert shop.sql("select count(prediction) from scored").fetchone() == (600,)
    assert shop.sql("select unseen_rows from trust.drift where feature = 'plan'").fetchone() == (5,)
    assert any("'plan'" in note and "5 rows" in note for note in run.notes)


@settings(max_examples=6)
@given(st.text("'\"\\;{}%$<>&?.-/* é漢\n", min_size=1, max_size=8))
@example("'); drop table rows; -- {{ 1 }} <b> ?")
def test_users_text_stays_text(odd):
    frame = customers(200, 1).rename(
        columns={"age": "a b", "spend": "a_b", "calls": "select", "plan": f"p{odd}x"}
    )
    frame["churned"] = frame.churned + odd + "x"
    frame[f"p{odd}x"] += odd
    table = '"' + f"t{odd}".replace('"', '""') + '"'
    with trustsql.connect(":memory:") as wh:
        wh.configure(copy_rows=0)
        wh.train(f"m{odd}", frame, "churned", keys="id", algorithm="linear", parameters={})
        run = wh.score(f"m{odd}", frame, table, reasons=7)
        assert set(wh.sql(f"select prediction from {table}")) == {(f"yes{odd}x",), (f"no{odd}x",)}
        assert {row["feature"] for row in run.features} == set(frame) - {"id", "churned"}
        assert not any(row["unseen_rows"] for row in run.features)
        assert len(wh.sql("from trust.run_rows(1)").fetchall()) == 200
        name, source = (text.replace("'", "''") for text in (f"m{odd}", table))
        assert len(wh.sql(f"from trust.explain('{name}', '{source}')").fetchall()) == 200 * 7
        assert wh.sql(f"call trust.drift('{name}', source := '{source}')").result.row_count == 200
