"""Each limit in docs/limits.md is refused before any long work."""

import numpy as np
import pandas as pd
import pytest
from awkward import LINEAR
from onnx import helper
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from support import value_of

from trustsql import TrustError
from trustsql.models.conversion import builder

pytestmark = pytest.mark.filterwarnings("ignore")


def numbers(rows, columns):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(rows, columns))).add_prefix("x")
    return frame, frame.assign(y=np.arange(rows))


def test_features(wh):
    features, rows = numbers(40, 2_049)
    with pytest.raises(TrustError, match=r"2,049 features.*at most 2,048"):
        wh.train("wide", rows, "y")
    with pytest.raises(TrustError, match=r"2,049 columns.*to 2,048"):
        wh.register("wide", Ridge().fit(features, rows.y), rows, "y")


def test_classes(wh):
    features, rows = numbers(201, 1)
    with pytest.raises(TrustError, match=r"201 classes.*at most 200"):
        wh.train("many", rows, "y", task="classification")
    with pytest.raises(TrustError, match="to 200 classes, not 201"):
        wh.register("many", DecisionTreeClassifier(max_depth=1).fit(features, rows.y), rows, "y")


def test_categories(wh, monkeypatch):
    monkeypatch.setattr("trustsql.sources.features.profiling.MAX_CATEGORIES", 20)
    rows = "select 'shop ' || range % 21 as shop, range % 2 as y from range(500)"
    with pytest.raises(TrustError, match="'shop' has more than 20 different values"):
        wh.train("varied", rows, "y", **LINEAR)


def test_model_size(wh, monkeypatch):
    features, rows = numbers(200, 2)
    with open("large.onnx", "wb") as sparse:  # noqa: PTH123
        sparse.truncate(builder.LARGEST_GRAPH + 1)
    with pytest.raises(TrustError, match="over 2 GB"):
        wh.register("large", "large.onnx", rows, "y")
    monkeypatch.setattr(builder, "LARGEST_GRAPH", 2_000)
    for model in (DecisionTreeRegressor(), KNeighborsRegressor()):
        with pytest.raises(TrustError, match="would make the graph larger than"):
            wh.register("large", model.fit(features, rows.y), rows, "y")
    with pytest.raises(TrustError, match="would make the graph larger than"):
        wh.train("large", rows, "y", algorithm="forest", parameters={"n_estimators": 20})


def test_one_hot_levels_in_an_onnx_file(wh):
    encoder = helper.make_node("OneHotEncoder", ["x0"], ["y"], cats_int64s=range(10_001))
    model = helper.make_model(helper.make_graph([encoder], "wide", [], []))
    with pytest.raises(TrustError, match=r"10,001 levels.*at most 10,000"):
        wh.register("wide", model, numbers(40, 1)[1], "y")


def test_many_categories_are_coded_as_few_are(wh):
    shops = (
        "select 'Shop ''' || range % 600 as shop, range as id, range % 600 as y from range(3000)"
    )
    wh.train("varied", shops, "y", keys="id", features="shop", **LINEAR)
    spelled = "unnest(['Shop ''7', ' shop ''7 ', 'Shop ''6000', null]) as shop"
    wh.drift("varied", f"select {spelled} from range(10)")
    assert value_of(wh, "select [missing_rows, unseen_rows] from trust.drift") == [10, 10]
