import pytest
from support import refused

from trustsql import TrustWarning
from trustsql.reporting.assistant.vetting import hides_flags, objection, sentence_count

FIGURES = (
    "Group '25 to under 35': 1,204 rows, 62.5% selected, ratio 0.780. Group 'two kids': 4 rows."
)


@pytest.mark.parametrize(
    "text",
    [
        "Of 1204 rows, 62.5 percent are selected, a ratio of .78.",
        "Ages 25-35 reach 78% of the highest rate, in 1,204 rows.",
        "The fairness check has too few rows for 'two kids'.",
        "One group is flagged, and no one else is.",
        "The three groups are fairly similar. Under fair lending rules, double-check the third group.",
        "The rate is just as high.",
        "Ages 25 to under 35: 1,204 rows.",
    ],
)
def test_given_numbers_pass_however_they_are_written(text):
    assert objection(text, FIGURES, {1, 2, 3}) is None


@pytest.mark.parametrize(
    "text",
    [
        *("About 63%.", "A gap of 22%.", "It has 62.5 rows.", "It is 0.78%.", "It is -0.78."),
        *("It has 204 rows.", "Half.", "Twice as often.", "Four-fifths.", "Sixty percent."),
        *(
            "4/25 of them.",
            "4 in 25.",
            "4 times as many.",
            "25k rows.",
            "4e4 rows.",
            "About \u00be.",
        ),
        *("\u0667 rows.", "\u4e03 rows.", "The model is fair.", "It is Unfair."),
        *("One in four.", "One percent.", "One third.", "Five groups.", "7 groups.", "Six points."),
        *("They are treated fairly here.", "Twenty-two groups.", "The model is just, as it shows."),
    ],
)
def test_other_numbers_and_verdicts_do_not(text):
    assert objection(text, FIGURES, {1, 2, 3})


def test_a_text_may_not_mention_only_the_groups_that_pass():
    text = "Group 'north' is not flagged."
    assert hides_flags(text, ["south"])
    assert hides_flags("Group 'M' is not flagged.", ["F"])  # though "f" is in other words
    assert hides_flags("The rate of 'female' is not flagged.", ["male"])
    assert hides_flags("The rate of 'male' is not flagged.", ["female"])
    assert not hides_flags("'F' has the lowest rate, and 'M' is not flagged.", ["F"])
    assert not hides_flags(text, [])
    assert not hides_flags(f"One group is flagged. {text}", ["south"])


def test_a_stop_within_a_name_ends_no_sentence():
    text = "St. Louis vs. Ft. Worth differ. The U.S. Navy is next. 'Prof. Services' is lowest."
    assert sentence_count(text, ["Prof. Services"]) == 3


@pytest.fixture
def checked(shop):
    shop.set_fairness("churn", ["plan", "paperless"], "no")
    shop.score("churn", "customers", "scored")
    return shop


def test_words_are_stored_beside_their_figures_until_those_are_replaced(checked, assistant):
    rate, rows = checked.sql(
        "select avg((prediction = 'no')::int), count(*) from scored where plan = 'basic'"
    ).fetchone()
    text = f"Of {rows} rows on basic, {rate:.1%} are selected. That is the lowest rate."
    assistant.replies = [text, "The gap is 41.77 points."]
    with pytest.warns(TrustWarning, match="no narrative for 'paperless'.*not given"):
        checked.narrate_fairness("churn")
    stored = "select attribute, narrative, language_model from trust.fairness_narratives"
    assert checked.sql(stored).fetchall() == [("plan", text, "small")]
    assert "41.77" not in str(checked.sql("from trust.audit").fetchall())
    outcomes = "select details ->> 'outcome' from trust.audit where event = 'ml.fairness.narrate' order by logged_at"
    assert checked.sql(outcomes).fetchall() == [("accepted",), ("rejected",)]
    checked.fairness("churn")
    assert checked.sql(stored).fetchall() == []


@pytest.mark.parametrize(
    "reply", ["It is 41.77% lower.", "", "It is. It was. It will. It may.", 500]
)
def test_a_failure_costs_no_measurement(checked, assistant, reply):
    before, assistant.replies = checked.sql("from trust.fairness").fetchall(), [reply]
    with refused("assistant_failed") as raised:
        checked.narrate_fairness("churn", attribute="Plan")
    assert "41.77" not in str(raised.value)
    assert checked.sql("from trust.fairness").fetchall() == before
    assert checked.sql("from trust._narratives").fetchall() == []


def test_it_needs_a_check(shop, assistant):
    shop.score("churn", "customers", "scored")
    with refused("not_configured"):
        shop.narrate_fairness("churn")


def test_flags_that_a_new_limit_has_overturned_are_not_put_into_words(checked, assistant):
    checked.configure(fairness_ratio=0.1)
    assistant.replies = ["The groups are alike."] * 2
    with refused("source_changed"):
        checked.narrate_fairness("churn", attribute="plan")
    assert assistant.requests == []
    checked.fairness("churn")
    assert len(checked.narrate_fairness("churn", attribute="plan").narratives) == 1
