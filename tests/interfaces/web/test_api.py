import json

import pytest
from support import frame_of, snapshot

URL = "/api/models/churn/predictions"


@pytest.fixture
def rows(app):
    with app.open() as shop:
        return json.loads(frame_of(shop, "from customers order by id").to_json(orient="records"))


def test_predictions_equal_a_scored_table_and_write_nothing(app, rows):
    with app.open() as shop:
        shop.set_threshold("churn", 0.3)
        drift = shop.score("churn", "customers", "scored").features
        scored, before = frame_of(shop, "from scored order by id"), snapshot(shop)
    found = app.client.post(URL, json={"rows": rows}).json()
    answers = found["predictions"]
    assert [each["prediction"] for each in answers] == list(scored.prediction)
    assert [each["positive_probability"] for each in answers] == pytest.approx(
        list(scored.positive_probability)
    )
    assert [each["reasons"][0]["feature"] for each in answers] == list(scored.reason_1)
    assert {each["feature"]: each["psi"] for each in found["drift"]} == pytest.approx(
        {each["feature"]: each["psi"] for each in drift}
    )
    assert (found["version"], found["positive"], answers[0]["threshold_applied"]) == (1, "yes", 0.3)
    with app.open() as shop:
        assert snapshot(shop) == before


def test_reason_codes_are_those_of_a_scored_table_and_other_fields_are_ignored(app, rows):
    names = ("age", "spend", "calls", "usage", "plan", "region", "paperless")
    with app.open() as shop:
        shop.set_reasons("churn", toward="yes", codes={n: [n.upper(), f"See {n}."] for n in names})
        shop.score("churn", "from customers order by id limit 20", "scored")
        scored = shop.sql("from scored order by id").records()
    extra = {"address": {"city": "Leeds"}, "tags": ["new"]}
    found = app.client.post(URL, json={"rows": [row | extra for row in rows[:20]]}).json()
    wanted = [
        [
            {"code": row[f"reason_code_{rank}"], "sentence": row[f"reason_sentence_{rank}"]}
            for rank in (1, 2, 3)
            if row[f"reason_code_{rank}"]
        ]
        for row in scored
    ]
    assert any(wanted)
    assert [each["reason_codes"] for each in found["predictions"]] == wanted


def test_drift_starts_at_ten_rows(app, rows):
    nine, ten = (
        app.client.post(URL, json={"rows": rows[:count], "reasons": 0}).json() for count in (9, 10)
    )
    assert {(each["psi"], each["status"]) for each in nine["drift"]} == {(None, "not measured")}
    assert all(each["psi"] >= 0 for each in ten["drift"])


def test_bad_requests_say_what_is_wrong(app, rows):
    row = rows[0]
    for url, body, status, message in [
        (URL, {"rows": [row, {"age": 1}]}, 400, "Row 2 lacks 'spend'"),
        (URL, {"rows": [row, row, row | {"age": "old"}, row]}, 400, "Row 3: The column 'age' must"),
        (URL, {"rows": [row | {"age": "old"}, row | {"age": "a"}]}, 400, "Row 1: The column 'age'"),
        (URL, {"rows": [row, row | {"age": [1]}]}, 422, "Row 2: 'age' must be"),
        (URL, {"rows": [row, 7]}, 422, "Row 2: "),
        (URL, {"rows": [row], "version": 9}, 400, "no version 9"),
        (URL, {"rows": [row], "toward": "maybe"}, 400, "maybe"),
        (URL, {"rows": [row], "source": "from customers"}, 422, "source"),
        (URL, {"rows": []}, 422, "at least 1"),
        (URL, {"rows": [row] * 1_001}, 422, "at most 1000"),
        ("/api/models/a/b/predictions", {"rows": [row]}, 404, "no model named 'a/b'"),
    ]:
        answer = app.client.post(url, json=body)
        assert (answer.status_code, message in answer.json()["detail"]) == (status, True), (
            answer.text
        )


def test_a_runs_status(app):
    assert app.client.get("/api/runs/1").status_code == 404
    app.sql("call trust.score('churn', 'customers', 'scored')")
    status = app.client.get("/api/runs/1").json()
    shown = ("status", "row_count", "drift_status", "accuracy_status")
    assert [status[name] for name in shown] == ["succeeded", 600, "stable", "not measured"]
    app.sql(
        "call trust.set_outcomes('churn', 'outcomes', 'id', 'churned'); call trust.evaluate('churn')"
    )
    status = app.client.get("/api/runs/1").json()
    assert (status["accuracy_status"], status["metrics"][0]["matched_rows"]) == ("stable", 600)


def test_the_schema_describes_the_api_alone(app):
    schema = app.client.get("/api/openapi.json").json()
    assert set(schema["paths"]) == {"/api/models/{model}/predictions", "/api/runs/{run_id}"}
    assert schema["components"]["securitySchemes"]["HTTPBearer"]["scheme"] == "bearer"
