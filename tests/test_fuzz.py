"""Seeded damage to what trustsql parses itself. Each gives a result or a TrustError, and soon."""

import time
from contextlib import contextmanager, suppress
from pathlib import Path
from random import Random

import numpy as np
import onnx
import pandas as pd
import pytest
import yaml
from awkward import PIECES, SEEDS
from skl2onnx import to_onnx
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from trustsql import TrustError

pytestmark = [pytest.mark.filterwarnings("ignore"), pytest.mark.parametrize("seed", SEEDS)]

CALLS = [
    "call trust.models(model := 'churn')",
    "call trust.thresholds('churn', version => 1)",
    "call trust.configure(copy_rows := 5, drift_ignore := ['age'], decay_limit = 0.2)",
    "call trust.set_threshold('churn', 0.4, note := 'a', dry_run := true)",
    "call trust.schedule('churn', job := 'retrain', every := interval 1 month)",
    "call trust.what_if('churn', row := {age: 19, plan: 'pro'})",
]
VALUES = [
    *("null", "true", "-1", "1e400", "'inf'::double", "'nan'::double", "9" * 38, "''", "'['", "[]"),
    *("[null]", "[[1]]", "{a: [1]}", "map {1: 2}", "now()", "'a'::blob", "interval 10000000 year"),
    *("'" + "[" * 5_000 + "'", "(" * 3_000 + "1" + ")" * 3_000, "'\"\\ud800\"'", "'1e999'"),
]
SPEC = {
    "repeats": 2,
    "stratify": ["plan"],
    "checks": {
        "adult": "age >= 21",
        "cheap": {"sql": "spend < $most", "params": {"most": 90}, "scope": "calls > 0"},
        "once": {"unique": ["age"], "keep": "last", "order_by": ["id"]},
    },
    "variants": [
        {"drop_groups": {"column": "plan", "values": ["pro"]}},
        {"sweep_step": {"check": "cheap", "param": "most", "values": [50]}},
        {"repair": {"check": "adult", "column": "age", "sql": "21"}},
        {"inject": {"kind": "flip_label", "shares": [0.1]}},
    ],
}
NODES = [None, True, -1, 0, 10**30, float("inf"), float("nan"), "", "a", [], [[]], {}, {1: None}]


@contextmanager
def refused_or_done(given):
    started = time.process_time()
    try:
        with suppress(TrustError):
            yield
    except Exception as error:
        error.add_note(f"It was given: {given!s:.1000}")
        raise
    assert time.process_time() - started < 30, given  # no timing: a runaway takes far longer


def test_calls(shop, seed):
    random = Random(seed)
    for _ in range(100):
        words = (
            random.choice(CALLS).replace(",", " ,").replace(")", " )").replace("(", "( ").split()
        )
        at = random.randrange(len(words))
        values = [at + 1 for at, word in enumerate(words) if word in {":=", "=>", "="}]
        if random.random() < 0.5:
            words[random.choice(values)] = random.choice(VALUES)
        else:
            words[at : at + random.randrange(2)] = [random.choice([*PIECES, *words, ""])]
        with refused_or_done(script := " ".join(words)):
            shop.sql(script)


def damaged(node, random):
    """A copy of a spec with one part replaced, renamed or dropped."""
    if not isinstance(node, list | dict) or (node is not SPEC and random.random() < 0.2):
        return random.choice([*NODES, *NODES, *PIECES[:20]])
    pairs = list(node.items() if isinstance(node, dict) else enumerate(node))
    at = random.choices(range(len(pairs)), [len(str(value)) for _, value in pairs])[0]
    key, value = pairs[at]
    pairs[at : at + 1] = random.choices(
        [[(key, damaged(value, random))], [(random.choice(NODES[:9]), value)], []], [8, 1, 1]
    )[0]
    return dict(pairs) if isinstance(node, dict) else [value for _, value in pairs]


def test_specs(shop, seed):
    random, whole = Random(seed), yaml.dump(SPEC)
    texts = [yaml.dump(damaged(SPEC, random), sort_keys=False) for _ in range(6)]
    for at in random.sample(range(len(whole)), 4):
        texts.append(
            whole[:at] + random.choice([*PIECES, "&a ", "*a", "!!set ", "<<: "]) + whole[at:]
        )
    doubling = [f"- &a{at + 1} [*a{at}, *a{at}]" for at in range(60)]
    texts += ["\n".join(["variants:", "- &a0 [x]", *doubling]), "variants: &a [*a]", "[" * 9_999]
    for text in texts:
        Path("spec.yml").write_text(text, "utf-8")
        with refused_or_done(text):
            shop.ablate("churn", spec="spec.yml", plan=True)


def damage_graph(message, random):
    """Change one field, at any depth. Gives the way to it."""
    field, value = random.choice(message.ListFields())
    is_list = hasattr(value, "append")
    at = random.randrange(len(value)) if is_list else None
    part = value[at] if is_list else value
    if hasattr(part, "ListFields") and part.ListFields() and random.random() < 0.93:
        return f"{field.name}[{at}].{damage_graph(part, random)}"
    others = {int: [0, 1, 2, 7, -1, 10**6], float: [np.nan, np.inf, 0], str: ["", "X", "Add"]}
    other = random.choice(others.get(type(part), [b""]))
    with suppress(ValueError, TypeError, AttributeError):  # protobuf may not take it
        if not is_list:
            setattr(message, field.name, other)
            return f"{field.name} = {other}"
        if random.random() < 0.7:
            value[at] = other
            return f"{field.name}[{at}] = {other}"
    value.pop(at) if is_list else message.ClearField(field.name)
    return f"no {field.name}[{at}]"


def test_graphs(wh, seed):
    random, numbers = Random(seed), np.random.default_rng(0).normal(size=(60, 2))
    rows = pd.DataFrame(numbers.astype(np.float32), columns=["a", "b"])
    labels = (rows.a + rows.b > 0).astype(int)
    models = [GradientBoostingClassifier(n_estimators=2, max_depth=2), LogisticRegression()]
    graphs = [
        to_onnx(make_pipeline(StandardScaler(), model).fit(rows, labels), rows[:1].to_numpy())
        for model in models
    ]
    for _ in range(10):
        model = onnx.ModelProto()
        model.CopyFrom(random.choice(graphs))
        part = random.choice([model, model.graph, *model.graph.node, *model.graph.node[1:2] * 3])
        with refused_or_done(damage_graph(part, random)):
            wh.register("own", model, rows.assign(y=labels), "y", features=["a", "b"])
