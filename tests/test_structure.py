"""The rules of docs/architecture.md that import-linter cannot check."""

import ast
import re
from functools import cache
from typing import get_args

from support import ROOT

from trustsql.errors import Code
from trustsql.interfaces.cli import build_app
from trustsql.interfaces.warehouse import OPERATIONS

PACKAGE = ROOT / "trustsql"
ARCHITECTURE = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")


@cache
def sources():
    """The text of each file that is shipped, by its path in the repository."""
    return {
        file.relative_to(ROOT).as_posix(): file.read_text(encoding="utf-8")
        for folder in ("trustsql", "udfs", "sql", "macros")
        for file in (ROOT / folder).rglob("*")
        if file.suffix in {".py", ".sql", ".html"}
    }


@cache
def nodes():
    return [
        (path, node)
        for path, text in sources().items()
        if path.endswith(".py")
        for node in ast.walk(ast.parse(text))
    ]


def is_in_catalog(path):
    return path.startswith(("trustsql/catalog/", "sql/catalog/"))


def subfolders(folder):
    files = [*folder.glob("*/**/*.py"), *folder.glob("*/**/*.sql")]
    return {file.relative_to(folder).parts[0] for file in files}


def test_only_the_catalog_names_its_private_tables():
    migrations = "".join(text for path, text in sources().items() if "/migrations/" in path)
    tables = set(re.findall(r"create table {{ trust }}\.(_\w+)", migrations))
    assert {"_runs", "_versions"} <= tables
    in_text = [
        path for path, text in sources().items() if re.search(r"""\btrust"?( ?}})?\."?_""", text)
    ]
    in_code = [
        path
        for path, node in nodes()
        if (isinstance(node, ast.Constant) and node.value in tables)
        or (
            isinstance(node, ast.Call)
            and getattr(node.func, "attr", None) in {"insert", "update", "delete"}
            and ast.unparse(node.func.value).endswith("engine")
        )
    ]
    assert {path for path in in_text + in_code if not is_in_catalog(path)} == set()


def test_every_error_is_given_its_code():
    without_code = [
        f"{path}:{node.lineno}"
        for path, node in nodes()
        if isinstance(node, ast.Call)
        and ast.unparse(node.func) == "TrustError"
        and "code" not in [each.arg for each in node.keywords]
    ]
    assert without_code == []


def test_every_error_code_is_documented():
    page = (ROOT / "docs" / "interfaces.md").read_text(encoding="utf-8")
    section = page.partition("\n## Errors\n")[2].partition("\n## ")[0]
    assert re.findall(r"^\| `(\w+)` \|", section, re.MULTILINE) == sorted(get_args(Code))


def test_the_architecture_page_gives_the_file_of_every_command():
    section = ARCHITECTURE.partition("\n## Commands\n")[2].partition("\n## ")[0]
    files = {
        command: re.findall(r"`([\w/]+\.py)`", rest)
        for command, rest in re.findall(r"^\| `(\w+)` \|(.*)$", section, re.MULTILINE)
    }
    assert files.keys() == {each.name.replace("-", "_") for each in build_app().registered_commands}
    for name, operation in OPERATIONS.items():
        module = operation.function.__module__.removeprefix("trustsql.")
        assert module.replace(".", "/") + ".py" in files[name]
        assert files[name][0].endswith(f"/{name}.py")


def test_the_paths_on_the_architecture_page_exist():
    paths = re.findall(r"`([\w/]+(?:/|\.py|\.sql|\.toml))`", ARCHITECTURE)
    assert paths
    assert [
        each for each in paths if not ((PACKAGE / each).exists() or (ROOT / each).exists())
    ] == []


def test_sql_and_tests_mirror_the_packages():
    packages = subfolders(PACKAGE) | {"udfs"}
    assert subfolders(ROOT / "tests") == packages
    assert subfolders(ROOT / "sql") == packages - {"display", "udfs"}
