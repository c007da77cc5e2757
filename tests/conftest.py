import os

# Set before the libraries load: test processes already fill the cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ["DO_NOT_TRACK"] = "1"

import shutil
from pathlib import Path

import postgres_server
import pytest
from hypothesis import HealthCheck, settings
from pages import PATIENCE
from support import Cli, customers

import trustsql

settings.register_profile(
    "quick",
    max_examples=25,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")

# Small tables gain nothing from threads. Tests that open a file themselves keep the defaults.
QUICK = "set threads = 1; set async_threads = 0; set fsync_mode = 'none'"
REAL_DATA = Path(
    os.environ.get("TRUSTSQL_TEST_DATA") or Path(__file__).parents[2] / "shared" / "data"
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One process runs all of Spark's tests, first, on one cluster. Others go a file at a time."""
    items.sort(key=lambda item: item.path.parent.name != "spark")
    for item in items:
        group = "spark" if item.path.parent.name == "spark" else item.path.stem
        item.add_marker(pytest.mark.xdist_group(f"{item.path.parent.name}.{group}"))


@pytest.fixture(autouse=True)
def _apart_from_the_user(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("TRUSTSQL_ACTOR", "tester")
    for name in ("TRUSTSQL_DB", "TRUSTSQL_SPARK", "TRUSTSQL_NOTIFY", "DBT_PROFILES_DIR"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="session")
def real_data():
    """The folder of public tables."""
    if not REAL_DATA.is_dir():
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop("The public tables are not here. Name their folder in TRUSTSQL_TEST_DATA.")
    return REAL_DATA


@pytest.fixture(scope="session")
def postgres():
    """The connection string of a PostgreSQL server, which the session's tests share."""
    with postgres_server.running() as address:
        yield address


@pytest.fixture(scope="session")
def _empty_template(tmp_path_factory):
    path = tmp_path_factory.mktemp("template") / "empty.duckdb"
    trustsql.connect(path, actor="tester").close()
    return path


@pytest.fixture
def wh(_empty_template, tmp_path):
    """An empty warehouse."""
    with trustsql.connect(shutil.copy(_empty_template, tmp_path / "test.duckdb")) as warehouse:
        warehouse.connection.execute(QUICK)
        yield warehouse


@pytest.fixture(scope="session")
def _shop_template(tmp_path_factory):
    path = tmp_path_factory.mktemp("template") / "shop.duckdb"
    with trustsql.connect(path, actor="tester") as warehouse:
        warehouse.connection.from_df(customers(3_000, seed=1)).create("history")
        batch = customers(600, seed=2, first_id=10_000)
        warehouse.connection.from_df(batch.drop(columns="churned")).create("customers")
        warehouse.connection.from_df(batch[["id", "churned"]]).create("outcomes")
        parameters = {"max_iter": 30, "max_leaf_nodes": 8}
        warehouse.train(
            "churn", "history", "churned", keys="id", algorithm="boosted", parameters=parameters
        )
    return path


@pytest.fixture
def shop_file(_shop_template, tmp_path):
    """A closed database with the model `churn`, and tables `history`, `customers`, `outcomes`."""
    return Path(shutil.copy(_shop_template, tmp_path / "shop.duckdb"))


@pytest.fixture
def shop(shop_file):
    """`shop_file`, open."""
    with trustsql.connect(shop_file) as warehouse:
        warehouse.connection.execute(QUICK)
        yield warehouse


@pytest.fixture
def cli(capsys, monkeypatch):
    """Runs the command line in this process."""
    return Cli(capsys, monkeypatch)


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import expect, sync_playwright  # slow to import

    program = next(
        filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
    )
    if program is None:
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop("Chromium is not on the PATH, so the app is not tested in a browser.")
    with sync_playwright() as playwright:
        flags = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
        expect.set_options(timeout=PATIENCE)
        yield playwright.chromium.launch(executable_path=program, args=flags)
