import pytest
from pages import Page


def test_the_form_and_the_api_take_the_raw_columns(app):
    options = {"algorithm": "linear", "parameters": {}, "calibrate": False}
    with app.open() as shop:
        derived = {"per_year": "spend / age"}
        shop.train(
            "m", "from history limit 200", "churned", features="age", derived=derived, **options
        )
        shop.sql("create table one as select 40 as age, 90.5 as spend")
        (expected,) = shop.sql("select probability from trust.predict('m', 'one')").fetchone()
    form = app.client.get("/try?model=m").text
    assert ("<span>spend</span>" in form, "<span>per_year</span>" in form) == (True, False)
    answer = app.client.post("/try?model=m", data={"version": 1, "value": ["40", "90.5"]})
    page = Page(answer.text)
    assert f"{expected:.1%}" in page.text("answer")
    assert ["per_year", "2.2625"] in [row[:2] for row in page.rows("answer")]
    body = {"rows": [{"age": 40, "spend": 90.5}]}
    (found,) = app.client.post("/api/models/m/predictions", json=body).json()["predictions"]
    assert found["probability"] == pytest.approx(expected)
