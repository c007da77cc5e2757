import json
import re

from support import customers, put, refused

import trustsql

AGE = {"column": "AGE", "role": "sensitive", "reason": "Age is protected."}
REGION = {
    "column": "region",
    "role": "proxy",
    "proxy_for": "ethnicity",
    "reason": "It is one's home.",
}


def test_unknown_names_are_dropped_and_nothing_is_enabled(shop, assistant):
    unusable = [
        AGE | {"column": "religion"},
        AGE | {"column": "churned"},
        AGE | {"column": "spend", "role": "other"},
        AGE,
        "calls",
    ]
    assistant.replies = [f"Here:\n```json\n{json.dumps([AGE, REGION, *unusable])}\n```", '["x"]']
    found = shop.sql("call trust.suggest_columns('churn')")
    kept = [
        ("age", "sensitive", None, AGE["reason"]),
        ("region", "proxy", "ethnicity", REGION["reason"]),
    ]
    assert found.fetchall() == kept
    assert "Dropped 5" in found.result.notes[0]
    with refused("assistant_failed"):
        shop.suggest_columns("churn")
    assert (
        shop.sql("select column_name, role, proxy_for, reason from trust.suggestions").fetchall()
        == kept
    )
    assert shop.sql("from trust._fairness_settings").fetchall() == []


def test_the_wording_of_a_reason_never_costs_its_column(shop, assistant):
    law = "Using it could be unfair, and is one risk under fair lending law."
    offered = [AGE | {"reason": law}, AGE | {"column": "plan", "reason": "It is 87% tied to age."}]
    assistant.replies = [f"See [note]: {json.dumps(offered)}"]
    assert [
        (row["column_name"], row["reason"]) for row in shop.suggest_columns("churn").rows()
    ] == [
        ("age", law),
        ("plan", "(The reason is not shown: it holds a number that it was not given.)"),
    ]


def test_it_sends_no_value_and_reads_no_rows(wh, assistant):
    put(wh, "raw", customers(300, 1)[["age", "plan", "churned"]])
    wh.sql(
        "create table people as select *, cast(if(age > 40, 'Quaker', 'Jain') as enum('Quaker', 'Jain')) as faith from raw"
    )
    wh.train("m", "people", "churned", exclude="faith", algorithm="linear")
    wh.configure(assistant_models="small")
    ages = wh.sql("select count(distinct age) from trust._reference_1").fetchone()[0]
    wh.sql(
        "drop table raw; drop table people; drop table trust._reference_1; drop table trust._holdout_1"
    )
    statements, assistant.replies = [], ["[]"]
    watched = trustsql.connect(wh.connection, show_sql=statements.append)
    statements.clear()
    watched.suggest_columns("m")

    (request,) = assistant.requests
    assert json.loads(request["messages"][1]["content"]) == [
        {"name": "age", "type": "BIGINT", "distinct": ages},
        {"name": "plan", "type": "VARCHAR", "distinct": 3},
        {"name": "faith", "type": "ENUM", "distinct": 2},
    ]
    assert not re.search("Quaker|Jain|basic|plus", json.dumps(request))
    statements = [each for each in statements if not each.startswith("create or replace macro")]
    read = set(re.findall(r'(?<!distinct )(?:from|join) ([\w".]+)', " ".join(statements)))
    metadata = {
        "_models",
        "_versions",
        "_features",
        "_columns",
        "_settings",
        "_staged_changes",
        "_audit",
        "_suggestions",
    }
    assert {name.replace('"', "").removeprefix("test.trust.") for name in read} == metadata
