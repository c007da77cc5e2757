import numpy as np
import pandas as pd
import pytest
from support import frame_of, put, refused, version_of

from trustsql.coded_rows import Input
from trustsql.models.training.recipes import Recipe


def wavy(rows=300):
    """The outcome rises with `x` overall, but not everywhere. The category comes between."""
    random = np.random.default_rng(0)
    x, z = random.uniform(0, 10, (2, rows))
    y = x + 3 * np.sin(2 * x) - z + random.normal(size=rows)
    frame = pd.DataFrame({"x": x, "kind": random.choice(["a", "b"], rows), "z": z})
    return frame.assign(y=y, high=np.where(y > 0, "yes", "no"), band=np.digitize(y, [-2, 2]))


def steps(wh, output, varied):
    """The changes in the output along a grid of one feature, at several values of the others."""
    grid = "select a / 10 as x, b / 10 as z, kind from range(100) r(a), range(100) s(b), unnest(['a', 'b']) t(kind)"
    other = {"x": "z", "z": "x"}[varied]
    query = f"with grid as ({grid} where {other} in (2, 5, 8)) select {output} from trust.predict('m', 'grid', reasons := 0) order by kind, {other}, {varied}"
    return np.diff(frame_of(wh, query)[output].to_numpy().reshape(6, 100))


def test_the_search_keeps_the_constraints(wh):
    put(wh, "rows", wavy()[["x", "kind", "z", "y"]])
    wh.train("m", "rows", "y", algorithm="boosted", parameters={"max_iter": 30})
    assert steps(wh, "prediction", "x").min() < -0.1
    wh.train("m", "rows", "y", monotone={"X": "increasing", "z": -1}, promote=True)
    assert 0 <= steps(wh, "prediction", "x").min() < steps(wh, "prediction", "x").max()
    assert steps(wh, "prediction", "z").max() <= 0
    tried = version_of(wh, "m").recipe["search"]
    assert [each["parameters"]["monotonic_cst"] for each in tried] == [{"x": 1, "z": -1}] * 2


@pytest.mark.parametrize(("positive", "sign"), [("yes", 1), ("no", -1)])
def test_they_are_of_the_positive_class_after_calibration(wh, positive, sign):
    put(wh, "rows", wavy(600)[["x", "kind", "z", "high"]])
    timid = {"algorithm": "boosted", "parameters": {"max_iter": 8, "learning_rate": 0.05}}
    wh.train("m", "rows", "high", positive=positive, monotone={"x": sign}, **timid)
    assert version_of(wh, "m").calibration == "platt"
    changes = sign * steps(wh, "positive_probability", "x")
    assert -1e-12 < changes.min() < changes.max() - 0.01


def test_a_constraint_follows_its_feature_when_others_are_dropped():
    recipe = Recipe("boosted", {"monotonic_cst": {"x": 1, "z": -1}})
    assert recipe.build([Input("w", None), Input("z", None)], 0)[-1].monotonic_cst == [0, -1]


def test_what_cannot_be_kept_is_refused(wh):
    put(wh, "rows", wavy(100))
    for named, options in {
        "'linear' cannot": {"monotone": {"x": 1}, "algorithm": "linear"},
        "'forest' cannot": {"monotone": {"x": 1}, "algorithm": "forest"},
        "'xx', which is not a feature": {"monotone": {"xx": 1}},
        "categories": {"monotone": {"kind": 1}},
        "not 2": {"monotone": {"x": 2}},
        "monotonic_cst": {"algorithm": "boosted", "parameters": {"monotonic_cst": {"x": 1}}},
    }.items():
        with refused("invalid_argument", named):
            wh.train("m", "rows", "y", **options)
    with refused("unsupported", "3 classes"):
        wh.train("m", "rows", "band", task="classification", monotone={"x": 1})
