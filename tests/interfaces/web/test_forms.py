import json
from pathlib import Path

import pytest
from pages import Page, local_language_model
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.svm import LinearSVC
from support import frame_of

from trustsql.interfaces.web import showing
from trustsql.interfaces.web.answer import beside_threshold
from trustsql.interfaces.web.entries import for_field, from_field
from trustsql.interfaces.web.memory import Recent

OUTCOMES = {"table": "outcomes", "keys": "id", "outcome": "churned"}


def post(app, path, **data):
    return Page(app.client.post(f"/{path}?model=churn", data=data).text).text()


def stored_outcomes(app):
    return [json.loads(text) for _, text in app.sql("from trust.outcome_sources")]


def test_no_form_takes_sql_or_a_path(app):
    Path("o.csv").write_text("id,churned\n1,yes\n")
    app.sql('create table "from history" as from outcomes')
    for source in ("from outcomes", "from history", "o.csv", "trust._audit"):
        assert "is not one of" in post(app, "settings/outcomes", **OUTCOMES | {"table": source})
        assert "is not one of" in post(app, "measure", table=source)
        assert (
            app.client.get("/settings", params={"model": "churn", "table": source}).status_code
            == 400
        )
    assert "is not one of" in post(app, "settings/outcomes", **OUTCOMES, observed_when="age > 30")
    assert "is not one of" in post(app, "settings/groups", check="age + 1", favourable="no")
    assert (stored_outcomes(app), app.sql("from trust.runs")) == ([], [])


def test_saving_keeps_what_only_the_command_line_can_set(app):
    with app.open() as shop:
        shop.set_outcomes("churn", "outcomes", "id", "churned", observed_when="age > 30")
        shop.set_fairness(
            "churn", ["age"], "no", intersections=["plan*region"], bands={"age": [40]}
        )
    form = Page(app.client.get("/settings?model=churn").text).tags
    ticked = [found["value"] for _, found, _ in form if found.keys() & {"checked", "selected"}]
    assert ticked == ["outcomes", "id", "churned", "age > 30", "age", "plan * region", "no"]
    post(app, "settings/outcomes", **OUTCOMES, observed_when="age > 30", horizon="30 days")
    post(app, "settings/groups", check=["age", "plan * region", "paperless"], favourable="yes")
    assert [(row["observed_when"], row["horizon"]) for row in stored_outcomes(app)] == [
        ("age > 30", "30 days")
    ]
    assert json.loads(app.sql("select definition from trust._fairness_settings")[0][0]) == {
        "checks": [["age"], ["plan", "region"], ["paperless"]],
        "favourable": "yes",
        "bands": {"age": [40]},
    }
    assert "no fairness checks" in post(app, "settings/groups")


def test_control_groups_decisions_and_grades(app):
    app.sql(
        "create table decided as select *, if(id % 3 = 0, 'kept', 'lost') as action from customers;"
        "call trust.score('churn', 'decided', 'scored');"
        "call trust.set_outcomes('churn', 'outcomes', 'id', 'churned')"
    )
    groups = {"check": "plan", "favourable": "no", "control_of": ["age", "plan"]}
    groups |= {"control": ["", "pro"], "decision": "", "selected_as": "kept"}
    assert "needs the column" in post(app, "settings/groups", **groups)
    saved = app.client.post("/settings/groups?model=churn", data=groups | {"decision": "action"})
    shown = [(a.get("name"), a.get("value")) for _, a, _ in Page(saved.text).tags]
    assert {("control", "pro"), ("decision", "action"), ("selected_as", "kept")} <= set(shown)
    app.client.post("/measure?model=churn", data={"grades": "0.2,0.5"}, follow_redirects=False)
    assert 'name="grades" value="0.2,0.5"' in app.client.get("/measure?model=churn").text
    assert app.sql("select count(distinct grade) from trust.grades") == [(3,)]
    assert app.sql("select group_value, selection_rate from trust.fairness where is_control") == (
        app.sql(
            "select plan, avg((action = 'kept')::int) from decided where plan = 'pro' group by 1"
        )
    )


def test_diagnose_and_compare_show_what_the_commands_say(app):
    assert "only one version" in app.client.get("/compare?model=churn").text
    with app.open() as shop:
        options = {"algorithm": "linear", "parameters": {}, "calibrate": False, "keys": "id"}
        shop.train("churn", "from history limit 300", "churned", features="age", **options)
        shop.set_outcomes("churn", "outcomes", "id", "churned")
        shop.score("churn", "customers", "scored")
        finding = shop.diagnose("churn").finding
        verdict = next(shop.compare("churn", 2, 1, run=1).summary())
    assert finding in post(app, "diagnose", run=1)
    assert verdict in post(app, "compare", version=2, against=1, rows="run 1")
    assert "is not one of" in post(app, "compare", rows="table from history")


def test_a_stale_or_impossible_threshold_is_not_set(app):
    app.sql("call trust.set_threshold('churn', 0.6)")
    assert "has changed since that preview" in post(
        app, "threshold", threshold="0.3", seen="1 None"
    )
    assert "between 0 and 1" in post(app, "threshold", threshold="3", seen="1 0.6")
    assert app.sql("select threshold from trust.versions") == [(0.6,)]
    assert "more probable class" in post(app, "threshold", threshold="none", seen="1 0.6")
    assert app.sql("select threshold from trust.versions") == [(None,)]


def test_a_probability_is_never_rounded_onto_the_threshold():
    shown = [beside_threshold(each, 0.33) for each in (0.32996, 0.33, 0.3300004, 0.5)]
    assert shown == ["0.32996", "0.330", "0.3300004", "0.500"]
    assert beside_threshold(0.3334, 0.33335) == "0.3334"


def test_any_text_survives_a_field():
    text = "a\r\nb\0\N{SYMBOL FOR LINE FEED}\N{SYMBOL FOR ESCAPE}\n"
    assert (for_field(text).isprintable(), from_field(for_field(text))) == (True, text)


def test_a_fault_in_the_outcomes_leaves_the_selection_rates(app):
    with app.open() as shop:
        shop.score("churn", "customers", "scored")
        shop.set_fairness("churn", ["plan"], "no")
        shop.set_outcomes("churn", "outcomes", "id", "churned")
        shop.sql("update outcomes set churned = 'perhaps' where id = 10001")
        rates = "select plan, avg((prediction = 'no')::int) from scored group by all order by all"
        wanted = dict(shop.sql(rates).fetchall())
        with pytest.warns(UserWarning, match="no error rates.*perhaps"):
            groups = shop.fairness("churn").groups
    assert {row["group_value"]: row["selection_rate"] for row in groups} == pytest.approx(wanted)


def test_try_it_keeps_the_form_on_bad_input(app):
    answer = app.client.post("/try?model=churn", data={"version": 1, "value": ["old", *[""] * 6]})
    assert (answer.status_code, 'value="old"' in answer.text) == (400, True)
    assert "'age' must hold numbers" in Page(answer.text).text()


def test_the_assistant_and_proxies_on_the_page(app, monkeypatch):
    monkeypatch.delenv("TRUSTSQL_ASSISTANT_URL", raising=False)
    assert "The assistant is off" in post(app, "settings/suggest")
    assert "Features tied to 'age'" in post(app, "settings/proxies", attribute="age")
    with app.open() as shop:
        shop.configure(assistant_models="small")
        shop.set_fairness("churn", ["plan"], "no")
        shop.score("churn", "customers", "scored")
    with local_language_model(monkeypatch) as model:
        suggestion = {"column": "age", "role": "sensitive", "reason": "<b>Protected</b>"}
        model.replies = [json.dumps([suggestion]), "A gap of 41.77.", "<b>Basic</b> is lowest."]
        assert "<b>Protected</b>" in post(app, "settings/suggest")
        rejected = post(app, "narrate", run=1, attribute="plan")
        assert ("not shown" in rejected, "41.77" in rejected) == (True, False)
        post(app, "narrate", run=1, attribute="plan")
        groups = Page(app.client.get("/model?model=churn").text).text("groups")
    assert "<b>Basic</b> is lowest." in groups
    assert "Explain this in words" in groups


@pytest.mark.filterwarnings("ignore::trustsql.TrustWarning")
@pytest.mark.parametrize(
    ("estimator", "target"),
    [(LogisticRegression(), "plan"), (Ridge(), "spend"), (LinearSVC(), "churned")],
    ids=["multiclass", "regression", "no probabilities"],
)
def test_every_page_of_a_model_with_no_holdout_and_no_version_in_production(app, estimator, target):
    with app.open() as shop:
        rows = frame_of(shop, "from history limit 300")
        estimator.fit(rows[["age", "calls"]], rows[target])
        shop.register("a/b?", estimator, source=rows, target=target, promote=False)
    asked = {"params": {"model": "a/b?"}}
    for path in ("/", "/model", "/try", "/threshold", "/settings", "/measure"):
        assert app.client.get(path, **asked).status_code == 200
    assert "are up to date" in app.client.post("/measure", **asked).text
    (wanted,) = estimator.predict(rows[["age", "calls"]][:1])
    values = {"version": 1, "value": [rows.age[0], rows.calls[0]]}
    shown = Page(app.client.post("/try", **asked, data=values).text).text("answer")
    assert f"{target} {wanted if isinstance(wanted, str) else f'{wanted:.3f}'}" in shown
    body = {"rows": [{"age": int(rows.age[0]), "calls": int(rows.calls[0])}], "version": 1}
    found = app.client.post("/api/models/a%2Fb%3F/predictions", json=body).json()
    assert found["predictions"][0]["prediction"] == pytest.approx(wanted)


def test_a_kept_row_stays_with_the_version_that_it_was_entered_for(app):
    with app.open() as shop:
        for features in ("age,calls", "spend,usage"):
            options = {"algorithm": "linear", "parameters": {}, "calibrate": False}
            shop.train("two", "from history limit 200", "churned", features=features, **options)
    answer = app.client.post("/try?model=two", data={"version": 2, "value": [80, 3]})
    again = app.client.get(answer.url.copy_remove_param("version"))  # as after a locked database
    assert "Version 2 answers" in again.text


def test_a_page_without_a_form_is_not_kept_in_memory(app, monkeypatch):
    monkeypatch.setattr(showing, "_pages", pages := Recent())
    for path in ("/", "/causes", "/nowhere", "/measure"):
        app.client.get(path, params={"model": "churn"})
    assert [each.template for each in pages._values.values()] == ["measure"]
