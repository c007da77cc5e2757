import pytest
from support import frame_of, refused, value_of


def test_a_row_is_explained_as_it_was_scored(shop):
    shop.score("churn", "customers", "scored")
    row = frame_of(shop, "from customers where usage is null").iloc[0]
    explained = shop.explain("churn", row, top=2).effects
    scored = shop.sql(
        f"select reason_1, reason_1_effect, reason_2, reason_2_effect from scored where id = {row.id}"
    )
    assert (
        tuple(each[name] for each in explained for name in ("feature", "effect"))
        == scored.fetchone()
    )


@pytest.mark.parametrize("method", ["shap", "average", "typical"])
def test_a_past_decision_is_explained_as_it_was_given(shop, method):
    shop.score("churn", "customers", "scored", toward="yes", method=method)
    key, *given = shop.sql(
        "select id, prediction, reason_1, reason_1_effect from scored where reason_1 = 'calls'"
    ).fetchone()
    shop.set_reasons("churn", typical={"calls": 4})
    shop.train(
        "churn", "history", "churned", keys="id", algorithm="linear", parameters={}, promote=True
    )
    shop.score("churn", "select * replace (0 as calls) from customers", "scored")
    first = shop.explain("churn", run=1, key=key).effects[0]
    assert [first["prediction"], first["feature"], first["effect"]] == given
    with refused("not_found", "no row with the key"):
        shop.explain("churn", run=1, key={"id": -1})


def test_explain_has_a_row_limit(shop):
    shop.configure(explain_rows=10)
    with refused("limit_exceeded", r"600 rows.*at most 10"):
        shop.explain("churn", source="customers")


def test_a_driver_at_its_typical_value_is_pointed_out_and_can_be_shown(wh, real_data):
    telco = real_data / "Telco-Customer-Churn.csv"
    wh.train(
        "churn",
        telco,
        "Churn",
        algorithm="boosted",
        parameters={"max_iter": 40, "max_leaf_nodes": 6},
    )
    assert any(
        "'Contract'" in note and "hidden" in note
        for note in wh.score("churn", telco, "scored", method="typical").notes
    )
    wh.set_reasons("churn", typical={"contract": "two year"}, toward="Yes")
    assert not any("'Contract'" in note for note in wh.score("churn", telco, "scored").notes)
    assert value_of(wh, "select mode(reason_1) from scored where prediction = 'Yes'") == "Contract"
    assert (
        value_of(wh, "select typical from trust.features where feature = 'Contract'") == "Two year"
    )


@pytest.mark.parametrize("column", ["_trust_slots", "_trust_rank", "_trust_feature", "_trust_row"])
def test_a_source_column_cannot_stand_in_for_a_working_one(shop, column):
    shop.sql(f"create view clashing as select *, 1 as {column} from customers")
    effects = "select source_row, feature, effect from trust.explain('churn', '{}') order by all"
    ours, usual = (shop.sql(effects.format(name)).fetchall() for name in ("clashing", "customers"))
    assert ours == usual
