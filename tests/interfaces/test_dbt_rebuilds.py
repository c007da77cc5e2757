"""What a second build does to a bad day, and to rows that it replaces."""

import shutil

from forked_dbt import Project

# Day 1's calls are wrong. The second build adds enough clean rows to hide that, if they are pooled.
DAYS = """
select * replace (calls + {shift} as calls), current_date - 3 as day from main.customers
where id < 10200 {kept}
{{% if var('build') == 2 %}}
union all
select customers.* replace (id + 1000 * copy as id), current_date - 2
from main.customers, range(1, 9) as copies (copy)
{{% endif %}}
"""
BAD = DAYS.format(shift=3, kept="")
TWO_DAYS = """
select * replace (calls + {{ 3 if var('build') == 1 else 0 }} * (id % 2) as calls),
    current_date - 2 - (id % 2)::integer as day
from main.customers {% if is_incremental() %}where id % 2 = 1{% endif %}
"""
SHIFTED = "select * replace (calls + 3 as calls) from main.customers"
TRAIN = (
    "{{ trustsql.train('churned', keys=['id'], algorithm='linear', parameters={}, promote=true) }}"
)
SCORE = "{{ trustsql.score('churn') }}"
GROUPED = (
    "select *, if(id < 11000, calls > 4, id % 2 = 0) as team from ("
    + DAYS.format(shift="6 * (id % 2) - calls", kept="")
    + ")"
)
RATIO = {"name": "grouped_gate", "arguments": {"min_ratio": 0.6}}
KEPT = "{{ config(full_refresh=false) }}"


def gated(name, **arguments):
    test = {"trustsql.no_drift": {"name": f"{name}_gate", "arguments": arguments}}
    return {"name": name, "data_tests": [test]}


def test_a_full_refresh_keeps_a_bad_day_and_a_correction_clears_it(shop_file, tmp_path):
    project = Project(tmp_path / "project")
    shutil.copy(shop_file, project.database)
    project.use_models(
        risk=TRAIN + "from main.history",
        adapted=TRAIN + "select * replace (calls + 3 * {{ var('build') - 1 }} as calls)"
        " from main.history",
        suited="{{ trustsql.score(ref('adapted')) }}" + SHIFTED,
        retrained="{{ trustsql.score(ref('risk')) }}" + BAD,
        limited=SCORE + BAD,
        grouped="{{ trustsql.score(ref('risk'), fairness={'attributes': ['team'], 'favourable': 'no'}) }}"
        + GROUPED,
        thinned=SCORE + DAYS.format(shift=3, kept="and id <> 10003 + {{ var('build') }}"),
        mended=SCORE + DAYS.format(shift="{{ 3 if var('build') == 1 else 0 }}", kept=""),
        looked_back=KEPT + "{{ config(unique_key='id') }}"
        "{{ trustsql.score('churn', incremental=true, as_of='day') }}" + TWO_DAYS,
        by_version=KEPT + "{{ config(unique_key=['id', 'model_version']) }}"
        "{{ trustsql.score(ref('risk'), incremental=true) }} from main.customers where id < 10010",
        commented=KEPT + "{# config(materialized='incremental') #}" + SCORE + "from main.customers"
        " where id = 10000 + {{ var('build') }}",
        mapped=KEPT
        + "{{ config({'materialized': 'incremental'}) }}"
        + SCORE
        + "from main.customers"
        " where id = 10000 + {{ var('build') }}",
        gates={
            "models": [
                *map(gated, ["retrained", "thinned", "mended", "suited"]),
                *(gated(name, max_psi=0.5) for name in ("limited", "looked_back")),
                {"name": "grouped", "data_tests": [{"trustsql.selection_ratio": RATIO}]},
            ]
        },
    )

    def failing(*command, build):
        statuses = project.dbt("build", *command, fails=True, build=build)
        return {name: each for name, each in statuses.items() if each not in {"pass", "success"}}

    still_bad = dict.fromkeys(["retrained_gate", "limited_gate", "thinned_gate"], "fail")
    still_bad |= {"grouped_gate": "fail", "by_version": "error"}
    cured = dict.fromkeys(["mended_gate", "looked_back_gate", "suited_gate"], "fail")
    assert failing(build=1) == still_bad | cured, project.printed
    assert "`unique_key` cannot use 'model_version'" in project.printed
    assert failing("--full-refresh", build=2) == still_bad, project.printed
    assert project.rows("select id from commented") == [(10_002,)]
    assert project.rows("select id from mapped order by id") == [(10_001,), (10_002,)]

    project.use_models(viewed="{{ config(materialized='ephemeral') }}" + SCORE + "from customers")
    project.dbt("parse", fails=True)
    assert "Remove materialized='ephemeral'" in project.printed
