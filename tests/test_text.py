"""Awkward names give the results of plain ones, through every interface."""

import json
import re
from pathlib import Path

import duckdb
import pytest
from awkward import LINEAR, SEEDS, Names, literal, quoted
from pages import Page

import trustsql
from trustsql import TrustError

pytestmark = pytest.mark.filterwarnings("ignore::trustsql.TrustWarning")

RAW_CONTROL = re.compile("[\x07\x1b\x9b\u202e]")


def work_of(n):
    """Each operation, and its arguments after the model."""
    history, batch, keys = quoted(n["history"]), quoted(n["batch"]), [n["id"]]
    row = {n["calls"]: 2, n["plan"]: n["pro"]}
    learning = {"keys": keys, "positive": n["yes"], "holdout": batch, **LINEAR}
    codes = {
        n[name]: {"code": n["note"] + name, "sentence": n["note"]} for name in ("calls", "plan")
    }
    return [
        ("train", {"source": history, "target": n["churned"], **learning}),
        ("set_threshold", {"threshold": 0.4, "note": n["note"]}),
        ("set_reasons", {"toward": n["yes"], "codes": codes}),
        ("set_fairness", {"attributes": [n["plan"]], "favourable": n["no"]}),
        ("score", {"source": batch, "output": quoted(n["scored"]), "reasons": 2}),
        ("drift", {"source": f"select * from {batch}", "segment": n["plan"]}),
        ("set_outcomes", {"source": batch, "keys": keys, "outcome": n["churned"]}),
        ("evaluate", {}),
        ("explain", {"row": row}),
        ("what_if", {"row": row}),
        ("schedule", {"every": "1 day", "source": batch, "output": quoted(n["scored"])}),
        ("sweep", None),
    ]


def results_in(warehouse, n):
    model, scored, batch = literal(n["model"]), quoted(n["scored"]), literal(quoted(n["batch"]))
    answers = "prediction, round(probability, 4), reason_1, round(reason_1_effect, 4)"
    queries = [
        f"select {quoted(n['id'])}, {quoted(n['plan'])}, {answers}, reason_sentence_1 from {scored}",
        f"select {quoted(n['id'])}, {answers} from trust.run_rows(1)",
        f"select {quoted(n['id'])}, {answers} from trust.predict({model}, {batch})",
        f"select feature, typical, round(effect, 4) from trust.explain({model}, {batch})",
        f"select feature, round(psi, 9) from trust.psi({model}, {batch})",
        "select model, run_id, row_count from trust.runs",
        "select segment, feature, round(psi, 9) from trust.drift_slices where not is_output",
        "select run_id, metric, round(value, 3) from trust.evaluations",
        "select attribute, group_value, selection_rate from trust.fairness",
        "select method, feature from trust.importance",
        "select model, event, details ->> 'note' from trust.audit",
    ]
    return [sorted(n.plain(warehouse.sql(query).fetchall()), key=repr) for query in queries]


def by_python(warehouse, name, arguments):
    getattr(warehouse, name)(**arguments)


def by_call(warehouse, name, arguments):
    listed = ", ".join(f"{option} := {literal(value)}" for option, value in arguments.items())
    warehouse.sql(f"call trust.{name}({listed}); select 1")


def do_work(file, names, interface):
    with trustsql.connect(file, actor="tester") as warehouse:
        names.load(warehouse.connection)
        for name, arguments in work_of(names):
            interface(
                warehouse, name, {} if arguments is None else {"model": names["model"]} | arguments
            )
        return results_in(warehouse, names)


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    return do_work(tmp_path_factory.mktemp("plain") / "plain.duckdb", Names(None), by_python)


@pytest.mark.parametrize("seed", SEEDS)
def test_through_call(expected, seed):
    assert do_work("a'b\"c.duckdb", Names(f"call {seed}"), by_call) == expected


@pytest.mark.parametrize("seed", SEEDS)
def test_through_the_command_line(cli, expected, seed):
    def by_command(name, arguments):
        model = ["--", arguments.pop("model")] if name not in {"sweep", "schedule"} else []
        options = [
            f"--no-{option}"
            if value is False
            else f"--{option}={json.dumps(value) if isinstance(value, list | dict) else value}"
            for option, value in arguments.items()
        ]
        finished = cli(name.replace("_", "-"), "--db=a.duckdb", "--show-sql", *options, *model)
        assert finished.code == 0, finished.err[-2_000:]
        printed.append(finished.out + finished.err)

    names, printed = Names(f"command {seed}"), []
    with trustsql.connect("a.duckdb") as warehouse:
        names.load(warehouse.connection)
    for name, arguments in work_of(names):
        by_command(name, {} if arguments is None else {"model": names["model"]} | arguments)
    with trustsql.connect("a.duckdb") as warehouse:
        assert results_in(warehouse, names) == expected
    as_json = cli("models", "--json", "--db=a.duckdb")
    assert as_json.json["records"][0]["model"] == names["model"]
    scored = cli("sql", f"from {quoted(names['scored'])} limit 20", "--db=a.duckdb").out
    everything = "".join([*printed, as_json.out, scored])
    assert not RAW_CONTROL.search(everything)
    for piece in ("[bold red]", ":smile:", "{{ 7 * 7 }}"):
        assert piece in everything


@pytest.mark.parametrize("seed", SEEDS)
def test_through_python_and_out_to_files(expected, seed):
    names = Names(f"python {seed}")
    assert do_work("a.duckdb", names, by_python) == expected
    model, scored = names["model"], quoted(names["scored"])
    with trustsql.connect("a.duckdb") as warehouse:
        check = {names["note"]: f"{quoted(names['plan'])} <> {literal(names['pro'])}"}
        ablated = warehouse.ablate(model, checks=check, repeats=2, jobs=1)
        assert ablated.checks[0]["check_name"] == names["note"]
        warehouse.ablate(
            model,
            checks=check,
            repeats=2,
            variants=[{"drop_all": {"name": "=1+1"}}],
            export="exported",
        )
        warehouse.report("report.html")
        warehouse.publish("copy.duckdb", outputs=[scored])
        warehouse.publish("folder", outputs=[scored])
        rows = warehouse.sql(f"from {scored} order by all").fetchall()

    page = Page(Path("report.html").read_text("utf-8"))
    assert "script" not in {tag for tag, _, _ in page.tags}
    for word in ("model", "calls", "plan", "pro", "yes", "note"):
        assert " ".join(names[word].split()) in " ".join(page.text().split())
    with duckdb.connect("copy.duckdb", read_only=True) as plain:
        assert plain.execute(f"from {scored} order by all").fetchall() == rows
    (file,) = Path("folder").glob("*scored*")
    assert duckdb.execute("from read_parquet(?) order by all", [str(file)]).fetchall() == rows
    assert ",'=1+1," in Path("exported/results.csv").read_text("utf-8")


@pytest.mark.parametrize("text", ["nul\0byte", "half \udce9 a letter", "x" * 10_000], ids=len)
def test_text_that_no_database_holds_is_refused(shop, text):
    for attempt in [
        lambda: shop.score(text, "customers", "scored"),
        lambda: shop.score("churn", text, "scored"),
        lambda: shop.score("churn", f"from customers where plan = '{text}", "scored"),
        lambda: shop.train(text, "history", "churned", features=[text]),
        lambda: shop.explain("churn", row={"age": text}),
        lambda: shop.register("own", text, "history", "churned"),
        lambda: shop.export("churn", f"absent/{text}"),
        lambda: shop.sql(f"call trust.models(model := '{text}')"),
        lambda: trustsql.connect(f"absent/{text}"),
    ]:
        with pytest.raises(TrustError):
            attempt()
