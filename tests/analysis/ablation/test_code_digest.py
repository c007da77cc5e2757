import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest
from support import customers, put

from trustsql.analysis.ablation.code_digest import code_digest

HELPERS = """
import functools
LIMITS = {"top": 10}
def cap(rows): return rows.clip(max=LIMITS["top"])
def unused(): return 20
@functools.lru_cache
def cached(): return 30
def by_text(): return 40
"""
LATE = "def shift(): return 50"
MODEL = """
import dataclasses, functools
import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
import my_helpers

CALLS, STEPS = [], [lambda rows: rows + 61]
SCALER = StandardScaler().fit([[0], [62]])

@dataclasses.dataclass
class Settings:
    power: float
    @property
    def scale(self): return 63
SETTINGS = Settings(1.64)

class Base(TransformerMixin, BaseEstimator):
    def fit(self, rows, y=None): return self
    @staticmethod
    def offset(): return 65

class Shift(Base):
    def transform(self, rows): return rows + self.offset() * 66

def tidy(rows, by, floor=-67):
    from my_late import shift
    CALLS.append(len(rows))
    rows = my_helpers.cap(STEPS[0](np.maximum(np.asarray(rows), floor)) - 119) + SCALER.mean_
    return np.vectorize(inner)(rows) * by + shift() + my_helpers.cached() + SETTINGS.power

def inner(value): return value + 68
def unrelated(): return 69

model = make_pipeline(FunctionTransformer(functools.partial(tidy, by=70)), Shift(), Ridge(71))
"""
FILES = {"my_helpers": HELPERS, "my_late": LATE, "my_model": MODEL}


@pytest.fixture
def load(monkeypatch, tmp_path):
    """Imports the user's modules afresh, with one number in them changed."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def forget():
        for name in FILES:
            sys.modules.pop(name, None)

    def run(changed=None, more=""):
        forget()
        for name, text in FILES.items():
            text += more if name == "my_model" else ""
            edited = text.replace(str(changed), "3") if changed else text
            (tmp_path / f"{name}.py").write_text(edited)
        return import_module("my_model")

    yield run
    forget()


@pytest.mark.parametrize("changed", [10, 30, 50, *range(61, 69), 70, 71])
def test_an_edit_to_anything_that_the_pipeline_uses_changes_the_digest(load, changed):
    assert code_digest(load().model) != code_digest(load(changed).model)


@pytest.mark.parametrize("changed", [None, 20, 69])
def test_other_edits_and_logs_of_calls_do_not(load, changed):
    before = code_digest(load().model)
    edited = load(changed)
    edited.model[0].transform([[1.0]])
    assert edited.CALLS == [1]
    assert code_digest(edited.model) == before


def test_a_function_that_is_looked_up_by_text_is_followed(load):
    more = "def lookup(name): return getattr(my_helpers, name)()"
    assert code_digest(load(more=more).lookup) != code_digest(load(40, more).lookup)


def test_another_process_gives_the_same_digest(load):
    expected = code_digest(load().model)
    script = f"import my_model, {code_digest.__module__} as d; print(d.code_digest(my_model.model))"
    folder = Path(sys.modules["my_model"].__file__).parent
    found = subprocess.run([sys.executable, "-c", script], cwd=folder, capture_output=True)
    assert found.stdout.decode().strip() == expected


def test_an_edited_pipeline_is_retrained_and_an_unchanged_one_is_not(wh, load):
    put(wh, "train", customers(300, seed=1))
    asked = {"source": "train", "target": "spend", "features": ["age", "calls"], "repeats": 1}
    asked["checks"] = {"known": "usage is not null"}
    first, same, edited = (
        wh.ablate("m", **asked, estimator=load(changed).model) for changed in (None, None, 10)
    )
    assert (first.reused, same.reused, edited.reused) == (0, 3, 0)
    assert first.full_mean == same.full_mean != edited.full_mean

    # Worker processes must run the code that was imported, not what its file holds by now.
    model = load().model
    Path(sys.modules["my_helpers"].__file__).write_text(HELPERS.replace("10", "3"))
    in_parallel = wh.ablate("m", **asked, estimator=model, jobs=2, evaluate_version=2)
    assert figures(in_parallel) == figures(first)


def figures(result):
    return [row | {"ablation_id": None} for row in result.effects]
