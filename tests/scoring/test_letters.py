import pandas as pd
import pytest
from support import frame_of, refused, value_of

from trustsql import TrustWarning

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


def letters_from(effects, gaps):
    """Each declined row's codes, from every feature's effect on its answer."""
    effects = effects[effects.prediction == "yes"]
    codes = effects.feature.map(CODE_OF)
    codes = codes.where(effects.feature_value.notna(), effects.feature.map(gaps))
    sums = effects.effect.groupby([effects.id, codes.rename("code")]).sum()
    ranked = sums[sums > 1e-9].sort_values(ascending=False).reset_index()
    return {key: list(rows.code) for key, rows in ranked.groupby("id")}


@pytest.mark.parametrize("method", ["shap", "average", "typical"])
def test_codes_are_ranked_by_their_sums_and_missing_values_have_their_own(shop, method):
    effects = frame_of(shop, f"from trust.explain('churn', 'customers', method := '{method}')")
    expected = letters_from(effects, {"usage": "M", "region": "R-missing"})
    usage = CODES["usage"] | {"missing": {"code": "M", "sentence": "Sentence M."}}
    shop.set_reasons("churn", codes=CODES | {"usage": usage}, toward="yes", method=method)

    shop.score("churn", "customers", "scored")
    rows = shop.sql(
        "select id, [reason_code_1, reason_code_2, reason_code_3], reason_sentence_1 from scored"
    )
    for key, codes, sentence in rows:
        wanted = [*expected.get(key, []), None, None, None][:3]
        assert codes == wanted
        assert wanted[0] == "R-missing" or sentence == (wanted[0] and f"Sentence {wanted[0]}.")
    assert value_of(shop, "select count(reason_code_3) from scored") > 20
    assert value_of(shop, "select count_if(reason_code_1 = 'M') from scored") > 5
    assert not shop.sql(
        "select * exclude (run_id) from scored except from trust.predict('churn', 'customers')"
    ).fetchall()

    in_sql = frame_of(shop, "from trust.explain('churn', 'customers')")
    explained = pd.DataFrame(shop.explain("churn", source="customers").effects)
    for found in (in_sql, explained):
        letters = found.dropna(subset="reason_code").sort_values("reason_code_rank")
        assert {key: list(rows.reason_code) for key, rows in letters.groupby("id")} == expected


def test_a_missing_value_never_gets_the_sentence_of_a_value(shop):
    shop.set_reasons("churn", toward="yes", codes={n: [n, f"Bad {n}."] for n in CODE_OF})
    shop.score("churn", "from customers where usage is null", "scored")
    sentences = "unnest([reason_sentence_1, reason_sentence_2, reason_sentence_3])"
    given = {sentence for (sentence,) in shop.sql(f"select {sentences} from scored")}
    assert "Information on usage is missing." in given
    assert "Bad usage." not in given


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (CODES["age"] | {"mising": ["M", "None."]}, "'mising'.*'missing'"),
        (CODES["age"] | {"missing": {"code": "M", "sentence": "None.", "x": 1}}, "'x'"),
        (CODES["age"] | {"text": "Another."}, "'text'"),
        (CODES["age"] | {"missing": "None."}, "a missing 'age' must be like"),
        (CODES["age"] | {"missing": ["A", "None."]}, "'A' has two"),
        (["U", "Not the sentence of calls."], "'U' has two"),
    ],
)
def test_a_bad_wording_is_refused(coded, entry, message):
    with refused("invalid_argument", message):
        coded.set_reasons("churn", codes={"age": entry})


def test_missing_can_be_set_from_sql(coded):
    wording = (
        "{'code': 'A', 'sentence': 'Sentence A.', 'missing': {'code': 'M', 'sentence': 'No age.'}}"
    )
    coded.sql(f"call trust.set_reasons('churn', codes := {{'age': {wording}}})")
    assert coded.set_reasons("churn").codes["age"]["missing"] == {
        "code": "M",
        "sentence": "No age.",
    }


def test_a_past_letter_keeps_its_wording(coded):
    coded.score("churn", "customers", "scored", reasons=2)
    key, *given = coded.sql(
        "select id, reason_sentence_1, reason_sentence_2 from scored where reason_code_2 is not null"
    ).fetchone()
    coded.set_reasons("churn", codes={name: [code, "New words."] for name, code in CODE_OF.items()})
    effects = coded.explain("churn", run=1, key=key, top=1).effects
    letter = {
        row["reason_code_rank"]: row["reason_sentence"] for row in effects if row["reason_code"]
    }
    assert letter == dict(enumerate(given, 1))


def test_an_unmapped_feature_is_refused(shop):
    with refused("not_configured", "no reason code for 'age'"):
        shop.set_reasons(
            "churn", codes={name: CODES[name] for name in list(CODES)[1:]}, toward="yes"
        )
    with refused("invalid_argument", "needs `toward`"):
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
    with refused("not_configured", "no reason code for 'twice'"):
        coded.score("churn", source, "scored")
    coded.set_reasons("churn", codes={"twice": CODES["age"]})
    coded.score("churn", source, "scored")
    assert value_of(coded, "select count(reason_code_1) from scored") > 50


def test_a_fairness_attribute_among_the_features_is_pointed_out(shop):
    shop.set_fairness("churn", "age", "no")
    with pytest.warns(TrustWarning, match="'age' both as a feature and as a fairness attribute"):
        shop.set_reasons("churn", codes=CODES, toward="yes")
