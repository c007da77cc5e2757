import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2_contingency
from support import customers, put

from trustsql import TrustError


def corrected_v(first, second):
    table = pd.crosstab(first, second)
    (rows, columns), total = table.shape, len(first)
    phi = chi2_contingency(table, correction=False).statistic / total
    phi -= (rows - 1) * (columns - 1) / (total - 1)
    sizes = [size - (size - 1) ** 2 / (total - 1) for size in table.shape]
    return np.sqrt(max(0, phi) / (min(sizes) - 1))


def test_a_planted_proxy_is_found_as_scipy_measures_it(wh):
    frame, random = customers(2_000, 4), np.random.default_rng(0)
    frame["sex"] = np.where(
        random.random(2_000) < np.where(frame.plan == "basic", 0.9, 0.1), "f", "m"
    )
    frame["spend"] += random.random(2_000) + 15 * (frame.sex == "f")
    put(wh, "people", frame)
    wh.train("m", "people", "churned", keys="id", exclude="sex", algorithm="linear")
    ties = wh.proxies("m", "SEX").ties
    found = {tie["feature"]: tie["cramers_v"] for tie in ties}

    rows = wh.connection.sql("from trust._reference_1").df()
    deciles = np.quantile(rows.spend, np.arange(1, 10) / 10, method="inverted_cdf")
    assert found["spend"] == pytest.approx(
        corrected_v(np.searchsorted(deciles, rows.spend), rows.sex)
    )
    for name in ("plan", "region", "paperless"):
        assert found[name] == pytest.approx(corrected_v(rows[name].fillna("missing"), rows.sex))
    assert (ties[0]["feature"], ties[0]["strength"], ties[-1]["strength"]) == (
        "plan",
        "strong",
        "negligible",
    )
    wh.proxies("m", "sex")
    assert dict(wh.sql("select feature, cramers_v from trust.proxies").fetchall()) == pytest.approx(
        found
    )
    assert wh.sql("select count(*) from trust.proxies").fetchone() == (len(found),)


def test_an_attribute_that_only_later_rows_have(shop):
    query = "select *, plan = 'pro' as is_staff, 1 as same from customers"
    with pytest.raises(TrustError, match="pass a `source` or a `run`"):
        shop.proxies("churn", "is_staff")
    run = shop.score("churn", query, "scored").run_id
    for where in ({"run": run}, {"source": query}):
        found = shop.proxies("churn", "is_staff", **where)
        assert (found.row_count, found.ties[0]["feature"]) == (600, "plan")
        assert found.ties[0]["cramers_v"] > 0.99
    few = shop.proxies("churn", "is_staff", source=query + " limit 29")
    assert {(tie["cramers_v"], tie["strength"]) for tie in few.ties} == {(None, "not enough data")}
    with pytest.raises(TrustError, match="has 1 group"):
        shop.proxies("churn", "same", source=query)
