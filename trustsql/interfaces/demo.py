"""What `trustsql demo` runs."""

import re
from importlib.resources import files
from pathlib import Path

from trustsql.engines.database_file import open_database
from trustsql.engines.duckdb_engine import DuckDBEngine
from trustsql.engines.names import find_table
from trustsql.errors import TrustError

DEMO_DATABASE = "demo.duckdb"
NEXT_STEPS = """\
export TRUSTSQL_DB={database}
trustsql explain default_risk --key L-029007
trustsql sql "select * from trust.drift_bins where feature = 'debt_ratio' and run_id = 2"
trustsql train default_risk --source loans --target defaulted --keys loan_id --algorithm forest
trustsql serve
trustsql --help"""


def make_way(database: str) -> None:
    """Remove an earlier demo's database, and refuse any other."""
    file = Path(database).expanduser()
    if not file.exists():
        return
    with open_database(database, read_only=False) as connection:
        engine = DuckDBEngine(connection)
        is_demo = find_table(engine, "about_this_demo") is not None
        is_untouched = is_demo and engine.value("interfaces/demo/untouched.sql")
    if not is_untouched:
        holds = "has tables or models that the demo did not make" if is_demo else "is not a demo's"
        raise TrustError(
            f"The database '{database}' {holds}. Remove it, or name a new file with --db.",
            code="already_exists",
        )
    file.unlink()


def demo_script() -> list[tuple[str, str]]:
    """Each step's heading and SQL."""
    folder = files("trustsql.sql") / "interfaces" / "demo"
    script = "".join(
        (folder / name).read_text(encoding="utf-8") for name in ("lending.sql", "job.sql")
    )
    _, *parts = re.split(r"^-- == (.*)$", script, flags=re.MULTILINE)
    return list(zip(parts[::2], parts[1::2], strict=True))


def report_of(database: str) -> Path:
    """Where the demo's report goes: beside its database."""
    file = Path(database).expanduser()
    return file.with_name(f"{file.stem}-report.html")
