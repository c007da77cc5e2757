import pytest
from support import frame_of, value_of

from trustsql import TrustError, TrustWarning

CODE_OF = {
    "age": "A",
    "spend": "S",
    "calls": "U",
    "usage": "U",
    "plan": "P",
    "region": "R",
    "paperless": "P",
}
CODES = {name: {"code": code, "sentence": f"Sentence {code}."} for name, code in CODE_OF.items()}


@pytest.fixture
def coded(shop):
    shop.set_reasons("churn", codes=CODES, toward="yes")
    return shop


def test_codes_are_on_declined_rows_only_for_effects_toward_it_and_never_twice(coded):
    coded.score("churn", "customers", "scored")
    effects = frame_of(
        coded,
        "from trust.explain('churn', 'customers', toward := 'yes') where effect > 0 order by effect_rank",
    )
    expected = {
        key: list(dict.fromkeys(rows.feature.map(CODE_OF)))[:3]
        for key, rows in effects.groupby("id")
    }
    rows = coded.sql(
        "select id, prediction, [reason_code_1, reason_code_2, reason_code_3], reason_sentence_1 from scored"
    )
    for key, prediction, codes, sentence in rows:
        wanted = expected.get(key, []) if prediction == "yes" else []
        assert codes == wanted + [None] * (3 - len(wanted))
        assert sentence == (f"Sentence {wanted[0]}." if wanted else None)
    assert value_of(coded, "select count(reason_code_3) from scored") > 20
    assert not coded.sql(
        "select * exclude (run_id) from scored except from trust.predict('churn', 'customers')"
    ).fetchall()


def test_a_past_letter_keeps_its_wording(coded):
    coded.score("churn", "customers", "scored", reasons=2)
    key, *given = coded.sql(
        "select id, reason_sentence_1, reason_sentence_2 from scored where reason_code_2 is not null"
    ).fetchone()
    coded.set_reasons("churn", codes={name: [code, "New words."] for name, code in CODE_OF.items()})
    effects = coded.explain("churn", run=1, key=key, top=1).effects
    assert [row["reason_sentence"] for row in effects if row["reason_code"]] == given


def test_an_unmapped_feature_is_refused(shop):
    with pytest.raises(TrustError, match="no reason code for 'age'"):
        shop.set_reasons(
            "churn", codes={name: CODES[name] for name in list(CODES)[1:]}, toward="yes"
        )
    with pytest.raises(TrustError, match="needs `toward`"):
        shop.set_reasons("churn", codes=CODES)


def test_the_mapping_carries_to_new_versions(coded):
    with pytest.warns(TrustWarning, match="none for 'twice'"):
        coded.train(
            "churn",
            "select *, age * 2 as twice from history",
            "churned",
            algorithm="linear",
            parameters={},
            promote=True,
        )
    source = "select *, age * 2 as twice from customers"
    with pytest.raises(TrustError, match="no reason code for 'twice'"):
        coded.score("churn", source, "scored")
    coded.set_reasons("churn", codes={"twice": CODES["age"]})
    coded.score("churn", source, "scored")
    assert value_of(coded, "select count(reason_code_1) from scored") > 50


def test_a_fairness_attribute_among_the_features_is_pointed_out(shop):
    shop.set_fairness("churn", "age", "no")
    with pytest.warns(TrustWarning, match="'age' both as a feature and as a fairness attribute"):
        shop.set_reasons("churn", codes=CODES, toward="yes")
