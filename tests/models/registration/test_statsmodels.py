"""statsmodels' results on the public tables, against their own predictions."""

import numpy as np
import pandas as pd  # noqa: F401 (formulas name it)
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from registered import read_table, register, require_same, score
from support import refused

from trustsql import TrustError

families, links = sm.families, sm.families.links
LINEAR, GENERAL = "linear", "general"


def outputs_of(results, table, **arguments):
    def outputs(rows):
        given = {name: read(rows) for name, read in arguments.items()}
        found = np.asarray(results.predict(rows, **given))[:, None]
        return np.hstack([1 - found, found]) if table.y.nunique() == 2 else found

    return outputs


def complete(real_data, name):
    table = read_table(real_data, name).changed(lambda rows: rows.dropna())
    if name == "telco":
        return table.changed(lambda rows: rows.assign(Churn=(rows.Churn == "Yes") * 1))
    return table


FORMULAS = {
    "logit": (
        "telco",
        smf.logit,
        "Churn ~ C(Contract, Treatment('One year')) + np.log1p(tenure) + I(tenure > 24)"
        " + standardize(MonthlyCharges) + I(MonthlyCharges ** 2 / 1000) + C(SeniorCitizen, Sum)"
        " + I(InternetService == 'DSL') + np.minimum(Q('TotalCharges'), 3000)",
        {},
        LINEAR,
    ),
    "probit": (
        "telco",
        smf.probit,
        "Churn ~ Contract + cr(tenure, df=4) + MonthlyCharges - 1",
        {},
        LINEAR,
    ),
    "bins and splines": (
        "telco",
        smf.logit,
        "Churn ~ pd.cut(tenure, [-1, 6, 24, np.inf]) + np.where(TotalCharges > 900, 2, SeniorCitizen)"
        " + bs(MonthlyCharges, df=4, lower_bound=10, upper_bound=130)",
        {},
        GENERAL,
    ),
    "interactions": (
        "telco",
        smf.glm,
        "Churn ~ Contract * PaperlessBilling + InternetService:tenure + I(TotalCharges / (tenure + 1))",
        {"family": families.Binomial(links.CLogLog())},
        GENERAL,
    ),
    "least squares": (
        "housing",
        smf.ols,
        "median_house_value ~ median_income + ocean_proximity + households",
        {},
        LINEAR,
    ),
    "gamma": (
        "hour",
        smf.glm,
        "cnt ~ C(hr) + temp + hum",
        {"family": families.Gamma(links.Log())},
        LINEAR,
    ),
    "negative binomial": (
        "hour",
        smf.negativebinomial,
        "cnt ~ C(season) + center(hum) + temp",
        {},
        LINEAR,
    ),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", FORMULAS)
def test_a_formula(wh, real_data, name):
    table_name, make, formula, options, path = FORMULAS[name]
    table = complete(real_data, table_name)
    results = make(formula, table.fitted, **options).fit(**{} if make == smf.ols else {"disp": 0})
    result = register(wh, results, table)
    assert result.path == path, result.path_reason
    require_same(wh, outputs_of(results, table), table)


@pytest.mark.parametrize("is_frame", [True, False])
def test_a_matrix_with_a_constant_and_text_labels(wh, real_data, is_frame):
    table, names = read_table(real_data, "telco"), ["tenure", "MonthlyCharges", "SeniorCitizen"]
    design = sm.add_constant(table.x[names] if is_frame else table.x[names].to_numpy(), False)
    results = sm.Logit((table.y == "Yes").to_numpy() * 1, design).fit(disp=0)
    register(wh, results, table, features=None if is_frame else names)

    def outputs(rows):
        found = np.asarray(results.predict(sm.add_constant(rows[names], False, "add")))
        return np.column_stack([1 - found, found])

    require_same(wh, outputs, table)


@pytest.fixture(scope="module")
def claims(real_data):
    random = np.random.default_rng(0)

    def with_claims(rows):
        years = random.uniform(0.05, 2, len(rows))
        return rows.assign(years=years, logged=np.log(years), cnt=random.poisson(years * rows.cnt))

    table = read_table(real_data, "hour").changed(with_claims)
    options = {"family": families.Poisson(), "exposure": table.fitted.years}
    return table, smf.glm("cnt ~ C(season) + temp", table.fitted, **options).fit()


@pytest.mark.parametrize("option", [{"exposure": "years"}, {"offset": "logged"}])
def test_an_exposure_is_a_column(wh, claims, option):
    table, results = claims
    assert register(wh, results, table, **option).path == LINEAR
    name, column = option.copy().popitem()
    require_same(wh, outputs_of(results, table, **{name: lambda rows: rows[column]}), table)
    with refused("invalid_value", column):
        score(wh, table.batch.assign(years=0.0, logged=np.nan))


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({}, "fitted with an exposure"),
        ({"offset": "years"}, "'years' does not hold"),
        ({"exposure": "hum"}, "'hum' does not hold"),
        ({"exposure": "years", "iterations": 3}, "`iterations`"),
    ],
)
def test_a_missing_or_wrong_exposure_is_refused(wh, claims, options, named):
    with refused("invalid_argument", named):
        register(wh, claims[1], claims[0], **options)


def test_rows_that_a_formula_cannot_score_are_refused(wh, real_data, tmp_path):
    table = complete(real_data, "telco")
    smf.logit("Churn ~ Contract + np.log(MonthlyCharges)", table.fitted).fit(disp=0).save(
        tmp_path / "results.pkl"
    )
    register(wh, tmp_path / "results.pkl", table, allow_pickle=True)
    for change in ({"Contract": "new"}, {"MonthlyCharges": np.nan}, {"MonthlyCharges": 0.0}):
        with refused("invalid_value", *change):
            score(wh, table.batch.assign(**change))


@pytest.mark.parametrize("term", ["bs(tenure, df=3)", "pd.cut(tenure, [-1, 12, 72])"])
def test_a_number_beyond_a_terms_range_is_never_scored(wh, real_data, term):
    table = complete(real_data, "telco")
    results = smf.logit(f"Churn ~ {term} + Contract + MonthlyCharges", table.fitted).fit(disp=0)
    assert register(wh, results, table).path == LINEAR
    require_same(wh, outputs_of(results, table), table)
    with pytest.raises(TrustError, match="not a finite number"):
        score(wh, table.batch.assign(tenure=73))


@pytest.mark.parametrize("term", ["np.sin(temp)", "I(temp - temp.mean())", "cc(temp, df=4)"])
def test_a_term_that_cannot_be_converted_is_named(wh, real_data, term):
    table = read_table(real_data, "hour")
    with refused("unsupported_model", "term .*temp.*`derived`.*`monitor`"):
        register(wh, smf.ols(f"cnt ~ {term}", table.fitted).fit(), table)


def test_other_models_are_refused(wh, real_data):
    table = read_table(real_data, "hour")
    with refused("unsupported_model", "not fitted"):
        register(wh, smf.ols("cnt ~ temp", table.fitted), table)
    with refused("unsupported_model", "MNLogit.*`monitor`"):
        register(wh, smf.mnlogit("season ~ temp", table.fitted).fit(disp=0), table)
    with refused("invalid_argument", "Leave out `offset`"):
        register(wh, smf.ols("cnt ~ temp", table.fitted).fit(), table, offset="hum")
