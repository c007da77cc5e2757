from urllib.parse import quote

import pytest
from awkward import LINEAR, SEEDS, Names, quoted
from pages import Page


@pytest.mark.filterwarnings("ignore::trustsql.TrustWarning")
@pytest.mark.parametrize("seed", SEEDS)
def test_awkward_names_pass_through_the_forms_and_the_api(app, seed):
    n = Names(f"web {seed}")
    model, batch = {"model": n["model"]}, quoted(n["batch"])
    with app.open() as shop:
        n.load(shop.connection)
        shop.train(n["model"], quoted(n["history"]), n["churned"], keys=[n["id"]], **LINEAR)
        shop.score(n["model"], batch, "scored")
        (first,) = shop.sql("select * from scored limit 1").records()

    row = {name: first[name] for name in (n["calls"], n["plan"])}
    answered = app.client.post(
        f"/api/models/{quote(n['model'], safe='')}/predictions", json={"rows": [row]}
    ).json()["predictions"][0]
    assert answered["prediction"] == first["prediction"]
    assert answered["probability"] == pytest.approx(first["probability"])

    outcomes = {"table": n["batch"], "keys": n["id"], "outcome": n["churned"]}
    groups = {"check": n["plan"], "favourable": n["no"]}
    for response, word in [
        (app.client.get("/"), "model"),
        (
            app.client.post("/try", params=model, data={"version": 1, "value": [*row.values()]}),
            "plan",
        ),
        (app.client.post("/settings/outcomes", params=model, data=outcomes), "batch"),
        (app.client.post("/settings/groups", params=model, data=groups), "no"),
    ]:
        page = Page(response.text)
        assert response.status_code == 200, page.text()
        assert "script" not in {tag for tag, _, _ in page.tags}
        assert " ".join(n[word].split()) in page.text()
    with app.open() as shop:
        assert shop.evaluate(n["model"]).matched_rows == 150
        assert {row["group_value"] for row in shop.fairness(n["model"]).rows()} == {
            n[plan] for plan in ("basic", "plus", "pro")
        }
