"""A version goes from one database to another in a `.trust` file."""

import hashlib
import io
import json
import shutil
import zipfile
from pathlib import Path

import onnx
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import customers, put, refused, snapshot, value_of

import trustsql
from trustsql.catalog.version_tables import COPIED, DESCRIPTIONS, LEFT_BEHIND, ROW_TABLES
from trustsql.models import version_file

FEATURES = ["age", "spend", "calls", "usage", "plan", "region"]
BATCH = customers(400, seed=2, first_id=10_000)
# Columns that are kept with the rows, in types that Parquet does not have.
AWKWARD = """
    170141183460469231731687303715884105727::hugeint - id as "big ""one"" 'x'",
    (['a', 'b'][id % 2 + 1])::enum('b', 'a') as grade, interval 1 microsecond * id as waited,
    {'n': id::hugeint, 'tags': ['x, y', null]} as nested, 'fiat' as model, id as version_id
"""


@pytest.fixture(scope="module")
def dev(tmp_path_factory, _empty_template):
    """A folder with dev.duckdb, and its version 2 of `churn` as churn.trust."""
    folder = tmp_path_factory.mktemp("dev")
    with trustsql.connect(shutil.copy(_empty_template, folder / "dev.duckdb")) as wh:
        put(wh, "plain", customers(1_200, seed=1))
        put(wh, "batch", BATCH)
        wh.sql(f"create table history as select *, {AWKWARD} from plain")
        wh.sql("create table outside as select *, 300 - 20 * calls + age as points from plain")
        wh.register("points", None, "outside", "churned", score="points", lower_is_positive=True)
        wh.register("churn", None, "outside", "churned", score="points", lower_is_positive=True)
        wh.train(
            "churn",
            "history",
            "churned",
            keys="id",
            features=FEATURES,
            derived={"per_call": "spend / (calls + 1)"},
            algorithm="boosted",
            parameters={"max_iter": 15, "max_leaf_nodes": 6},
            promote=True,
        )
        wh.set_threshold("churn", 0.37)
        codes = {name: [f"R{name}", f"About {name}."] for name in [*FEATURES, "per_call"]}
        wh.set_reasons("churn", toward="yes", codes=codes, background="from plain where age > 50")
        wh.set_description("churn", purpose="Offers.", limitations="Any version.")
        wh.set_description("churn", version=2, limitations="This version.")
        wh.export("churn", folder / "churn.trust")
    return folder


@pytest.fixture
def origin(dev, tmp_path):
    with trustsql.connect(shutil.copy(dev / "dev.duckdb", tmp_path)) as wh:
        yield wh


def rows_of(wh, view, model, left_out=()):
    found = wh.sql(f"from trust.{view} where model = '{model}' order by all").records()
    assert found, view
    own = {"model", "version", "run_id", "evaluation_id", "measured_at", *left_out}
    return [{name: value for name, value in row.items() if name not in own} for row in found]


def closely(rows):
    """Threads add up in any order."""
    return [
        {
            name: pytest.approx(v, rel=1e-12) if isinstance(v, float) else v
            for name, v in row.items()
        }
        for row in rows
    ]


def test_the_same_file_registered_again_is_pointed_out(dev, wh):
    assert not wh.register("churn", dev / "churn.trust").warnings
    with pytest.warns(trustsql.TrustWarning, match="Version 1 already has the same graph"):
        assert not wh.register("churn", dev / "churn.trust").is_production


def test_prod_gives_the_numbers_of_dev(dev, origin, wh):
    put(wh, "batch", BATCH)
    result = wh.register("retention", dev / "churn.trust")
    assert (result.version, result.is_production) == (1, True)
    scored = []
    for each, model in ((origin, "churn"), (wh, "retention")):
        each.score(model, "select * exclude (churned) from batch", "scored")
        each.set_outcomes(model, "batch", keys="id", outcome="churned")
        each.evaluate(model)
        query = "select * exclude (model_version) from scored order by id"
        scored.append(each.sql(query).fetchall())
    assert scored[0] == scored[1]
    assert value_of(wh, "select any_value(threshold_applied) from scored") == 0.37
    assert value_of(wh, "select count(reason_code_1) from scored") > 100
    assert value_of(wh, "select method from trust.runs") == "shap"
    for view in ("evaluations", "drift"):
        assert rows_of(wh, view, "retention") == closely(rows_of(origin, view, "churn"))
    assert value_of(wh, "select baseline from trust.health") == pytest.approx(
        value_of(origin, "select baseline from trust.health where model = 'churn'")
    )
    details = json.loads(
        value_of(wh, "select details from trust.audit where event = 'ml.register'")
    )
    file_hash = hashlib.sha256((dev / "churn.trust").read_bytes()).hexdigest()
    assert details["origin"] == {"model": "churn", "version": 2, "file": file_hash}

    recipe = "select recipe from trust.versions where algorithm = 'boosted'"
    added = {"origin": details["origin"]}
    assert json.loads(value_of(wh, recipe)) == json.loads(value_of(origin, recipe)) | added

    words = wh.sql("select version, text from trust.descriptions order by part").fetchall()
    assert words == [(1, "This version."), (1, "Offers.")]
    for table in COPIED:
        columns = "* exclude (version_id, model, version, created_by, created_at, recipe)"
        query = f"select {columns if table == '_versions' else '* exclude (version_id)'} from trust.{table}"
        there = origin.sql(f"{query} where version_id = 3").fetchall()
        assert repr(wh.sql(query).fetchall()) == repr(there), table
    for part in ROW_TABLES:
        for query in ("from trust._{}_{}", "describe trust._{}_{}"):
            there = origin.sql(query.format(part, 3)).fetchall()
            assert repr(wh.sql(query.format(part, 1)).fetchall()) == repr(there), part
    person = value_of(wh, "select min(id) from trust._holdout_1")
    assert "holdout" in [place["place"] for place in wh.forget("id", [person]).places]


def test_a_version_with_no_predictor_travels(origin, wh):
    origin.export("points", "points.trust")
    wh.register("points", "points.trust")
    for each in (origin, wh):
        put(each, "later", BATCH.assign(points=300 - 20 * BATCH.calls + BATCH.age))
        each.monitor("points", "later")
        each.set_outcomes("points", "later", keys="id", outcome="churned")
        each.evaluate("points")
    for view in ("evaluations", "drift"):
        assert rows_of(wh, view, "points") == closely(rows_of(origin, view, "points"))


def test_every_table_of_a_version_is_classified(origin):
    def tables_with(*columns):
        found = origin.sql(
            "select table_name from duckdb_columns() where schema_name = 'trust'"
            f" and regexp_full_match(table_name, '_[a-z_]+') and column_name in {[*columns]}"
        )
        return {name for (name,) in found}

    unclassified = tables_with("version_id", "version") - {*COPIED, DESCRIPTIONS, *LEFT_BEHIND}
    assert not unclassified, "Add these to a list in catalog/version_tables.py."
    assert set(COPIED) <= tables_with("version_id")
    own = origin.sql("select table_name from duckdb_tables() where ends_with(table_name, '_3')")
    assert {name for (name,) in own} == {f"_{part}_3" for part in ROW_TABLES}


def test_the_commands_say_which_rows_the_file_holds(dev, cli):
    for _ in range(2):  # the second file is equal, so it needs no `replace`
        exported = cli("export", "churn", "--path", "c.trust", "--db", dev / "dev.duckdb", "--json")
        assert exported.code == 0, exported
    with zipfile.ZipFile("c.trust") as archive:
        held = {
            each["part"]: each for each in json.loads(archive.read("manifest.json"))["held_rows"]
        }
        for part in ROW_TABLES:
            stored = pq.read_table(io.BytesIO(archive.read(f"{part}.parquet")))
            assert held[part]["row_count"] == len(stored) > 0
    assert held.keys() == {*ROW_TABLES, "background 1", "background 2"}
    assert "id" in held["fitted"]["columns"]
    assert f"holdout {held['holdout']['row_count']}," in exported.out
    registered = cli("register", "churn", "c.trust", "--db", "new.duckdb")
    assert registered.code == 0, registered
    assert "It is in production." in registered.out


def test_a_later_file_is_a_challenger_and_keeps_its_own_settings(dev, wh):
    wh.register("churn", dev / "churn.trust")
    wh.set_threshold("churn", 0.6)
    with pytest.warns(trustsql.TrustWarning, match="The file.s threshold is 0.37"):
        second = wh.register("churn", dev / "churn.trust", promote="if-better")
    assert (second.version, second.is_production) == (2, False)
    assert second.comparison["difference"] == 0
    with refused("invalid_argument", "leave out 'threshold', 'keys'"):
        wh.register("churn", dev / "churn.trust", threshold=0.5, keys="id")


class Edited:
    """A copy of the file that is changed, and whose hashes are then put right."""

    def __init__(self, file):
        with zipfile.ZipFile(file) as archive:
            self.entries = {name: archive.read(name) for name in archive.namelist()}
        self.manifest = json.loads(self.entries["manifest.json"])

    def column(self, part, name):
        at = list(self.manifest["parts"][part]["columns"]).index(name)
        table = pq.read_table(io.BytesIO(self.entries[f"{part}.parquet"]))
        return table, at, table.column(at).to_pylist()

    def change(self, part, name, change):
        table, at, values = self.column(part, name)
        table = table.set_column(at, f"c{at + 1}", pa.array(map(change, values)))
        pq.write_table(table, content := io.BytesIO())
        self.entries[f"{part}.parquet"] = content.getvalue()
        self.manifest["parts"][part]["sha256"] = hashlib.sha256(content.getvalue()).hexdigest()

    def change_details(self, part, change):
        self.change(part, "details", change)
        texts = self.column("versions", "details")[2] + self.column("features", "details")[2]
        digest = hashlib.sha256("".join(texts).encode()).hexdigest()
        self.change("versions", "details_hash", lambda _: digest)

    def change_graph(self, change):
        graph = onnx.load_from_string(self.column("graphs", "graph")[2][0])
        change(graph)
        content = graph.SerializeToString()
        self.change("graphs", "graph", lambda _: content)
        self.change("versions", "model_hash", lambda _: hashlib.sha256(content).hexdigest())

    def save(self):
        with zipfile.ZipFile("edited.trust", "w") as archive:
            for name, content in (
                self.entries | {"manifest.json": json.dumps(self.manifest)}
            ).items():
                archive.writestr(name, content)
        return "edited.trust"


def other_outputs(text):
    details = json.loads(text)
    details["check"]["outputs"][0][0] += 0.01
    return json.dumps(details)


def derived_target(text):
    details = json.loads(text)
    details["target"]["column"]["derivation"] = {
        "expression": "x",
        "template": "error('ran')",
        "inputs": [],
        "sql_type": "VARCHAR",
        "is_infinity_missing": True,
    }
    return json.dumps(details)


def outside_data(graph):
    graph.graph.initializer[0].data_location = onnx.TensorProto.EXTERNAL


def replacing(part, old, new):
    return lambda file: file.change_details(part, lambda text: text.replace(old, new))


EDITS = [
    ("catalog_format", "newer trustsql", lambda file: file.manifest.update(format=2)),
    ("catalog_format", "newer trustsql", lambda file: file.manifest.update(catalog_format=99)),
    ("damaged", "list of contents", lambda file: file.manifest.pop("parts")),
    ("damaged", "lacks 'holdout'", lambda file: file.manifest["parts"].pop("holdout")),
    ("damaged", "lacks 'thresholds'", lambda file: file.manifest["parts"].pop("thresholds")),
    ("damaged", "threshold of 7", lambda file: file.change("versions", "threshold", lambda _: 7.0)),
    (
        "damaged",
        "lacks the background",
        lambda file: file.change("backgrounds", "background", lambda number: number + 2),
    ),
    ("damaged", "is an expression", lambda file: file.change_details("versions", derived_target)),
    ("damaged", "unknown parts", lambda file: file.manifest["parts"].update({"../runs": {}})),
    (
        "damaged",
        "'holdout' does not match",
        lambda file: file.entries.update({"holdout.parquet": b"x"}),
    ),
    (
        "damaged",
        "does not match its hash",
        lambda file: file.change("graphs", "graph", lambda g: g[1:]),
    ),
    (
        "damaged",
        "own types",
        lambda file: file.manifest["parts"]["holdout"]["columns"].update(id="BIGINT) + (1"),
    ),
    ("damaged", "own types", replacing("versions", '"VARCHAR"', '"VARCHAR -- "')),
    ("damaged", "cannot be loaded", replacing("versions", '"target"', '"aim"')),
    ("damaged", "uses 'random'", replacing("features", "+ 1)", "+ random())")),
    ("damaged", "not what its expression says", replacing("features", "_trust_input_1_ ", "2 * ")),
    ("parity_failed", "holdout differ", replacing("features", "+ 1)", "+ 9)")),
    ("parity_failed", "check rows", lambda file: file.change_details("versions", other_outputs)),
    (
        "parity_failed",
        "effects",
        lambda file: file.change(
            "backgrounds", "check_effects", lambda values: [v + 1 for v in values]
        ),
    ),
    ("unsupported_model", "outside data", lambda file: file.change_graph(outside_data)),
]


def test_a_file_that_fails_a_check_stores_nothing(dev, wh, monkeypatch):
    before = snapshot(wh)
    for code, message, edit in EDITS:
        edit(file := Edited(dev / "churn.trust"))
        with refused(code, message):
            wh.register("churn", file.save())
    whole = (dev / "churn.trust").read_bytes()
    middle = len(whole) // 2
    flipped = whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :]
    for content in (b"", whole[:middle], whole[middle:], flipped):
        Path("broken.trust").write_bytes(content)
        with refused("damaged", "broken.trust"):
            wh.register("churn", "broken.trust")
    with refused("not_found"):
        wh.register("churn", "absent.trust")
    for limit in ("MOST_BYTES", "MOST_ROWS"):
        with monkeypatch.context() as patch, refused("limit_exceeded"):
            patch.setattr(version_file, limit, 100)
            wh.register("churn", dev / "churn.trust")
    with monkeypatch.context() as patch, refused("damaged", "more rows than any version"):
        patch.setattr(version_file, "MOST_SHARED_ROWS", 5)
        wh.register("churn", dev / "churn.trust")
    assert snapshot(wh) == before
    assert wh.register("churn", Edited(dev / "churn.trust").save()).version == 1


def test_what_does_not_carry_over_from_dev_is_named(dev, wh):
    put(wh, "batch", BATCH)
    wh.train("churn", "batch", "churned", features=FEATURES, algorithm="linear")
    wh.score("churn", "batch", "log", as_of="2025-01-01", append=True)
    wh.register("churn", dev / "churn.trust", promote=True)
    with refused("missing_column", "reason codes of `set_reasons`"):
        wh.score("churn", "batch", "log", as_of="2025-02-01", append=True)
    with refused("not_found", "source of 'churn' version 2.*'history'.*Give the schedule"):
        wh.schedule("churn", job="retrain", every="1 day")


def test_a_query_that_comes_in_a_file_is_never_run(dev, wh):
    put(wh, "history", BATCH)
    wh.register("churn", dev / "churn.trust")
    wh.schedule("churn", job="retrain", every="1 day")  # its source is only a table's name
    file = Edited(dev / "churn.trust")
    file.change("versions", "source", lambda _: "select error('ran')")
    wh.register("churn", file.save(), promote=True)
    with pytest.warns(trustsql.TrustWarning, match="runs no query"):
        assert "failure" in wh.sweep().alerts
    with refused("unsupported", "Give the schedule a `source`"):
        wh.schedule("churn", job="retrain", every="1 day")
    with refused("unsupported", "Pass `source`"):
        wh.ablate("churn", variants=["full"])
    wh.schedule("churn", job="retrain", every="1 day", source="from history")

    held = {"holdout": "select error('ran')"}
    file.change("versions", "recipe", lambda text: json.dumps(json.loads(text) | held))
    wh.register("churn", file.save(), promote=True)
    with refused("unsupported", "its `holdout`"):
        wh.schedule("churn", job="retrain", every="1 day", source="history")


def test_a_credential_that_format_1_recorded_does_not_go_into_a_file(origin):
    source = "from read_csv(''https://example.com/a.csv?key=hunter2'')"
    origin.sql(f"update trust._versions set source = '{source}'")
    with refused("credential"):
        origin.export("churn", "churn.trust")
    origin.sql("update trust._versions set source = 'from read_csv(''<hidden-credential>'')'")
    assert origin.export("churn", "churn.trust").version == 2
