"""A small job imports none of the slow libraries. If this fails, import inside the function."""

import subprocess
import sys

import pytest
from support import frame_of

import trustsql

SLOW = {
    *("numba", "onnx", "ml_dtypes", "sqlglot", "yaml", "fastapi", "pyspark", "httpx2"),
    *("sklearn", "scipy", "pandas", "lightgbm", "xgboost", "skl2onnx", "joblib", "matplotlib"),
    *("trustsql.models.train", "trustsql.monitoring.sweep", "trustsql.reporting.report"),
}


def slow_imports(*arguments):
    """Each slow library that the process imports, with the module of trustsql that did it."""
    command = [sys.executable, "-X", "importtime", *arguments]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    names = [line.rpartition("|")[2] for line in lines]
    assert " trustsql" in "".join(names)

    def importer(at):
        depth = len(names[at]) - len(names[at].lstrip())
        outer = (name for name in names[at:] if len(name) - len(name.lstrip()) < depth)
        return next(outer, "a function").strip()

    return {name.strip(): importer(at) for at, name in enumerate(names) if name.strip() in SLOW}


def score(file, model, *options):
    command = ["score", model, "--source=customers", "--output=small", f"--db={file}", *options]
    return slow_imports("-m", "trustsql", *command)


@pytest.mark.parametrize("method", ["typical", "average"])
def test_a_small_score_starts_without_the_slow_libraries(shop_file, method):
    assert score(shop_file, "churn", f"--method={method}") == {}


@pytest.mark.parametrize(
    ("algorithm", "parameters"),
    [("boosted", {"max_iter": 9}), ("linear", {}), ("forest", {"n_estimators": 2})],
)
def test_so_does_shap_and_it_gives_what_the_kernels_do(shop_file, algorithm, parameters):
    with trustsql.connect(shop_file) as shop:
        options = {"algorithm": algorithm, "parameters": parameters, "calibrate": False}
        shop.train("m", "history", "churned", keys="id", **options)
        shop.score("m", "customers", "tuned")
    assert score(shop_file, "m") == {}
    with trustsql.connect(shop_file) as shop:
        small, tuned = (frame_of(shop, f"from {name} order by id") for name in ("small", "tuned"))
    assert small.reason_1.notna().all()
    assert small.reason_1_effect.equals(tuned.reason_1_effect)
    assert (small.probability - tuned.probability).abs().max() < 1e-14


def test_so_does_a_small_score_from_python(shop_file):
    script = (
        f"import trustsql; trustsql.connect({str(shop_file)!r}).score('churn', 'customers', 'o')"
    )
    assert slow_imports("-c", script) == {}
